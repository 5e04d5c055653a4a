"""`auto` behind HTTP and a durable store, against Vowpal Wabbit with neither."""

from functools import partial
from statistics import median

from benchmarks.harness import data
from benchmarks.harness.figures import at_least, figure, rates
from benchmarks.harness.tables import rounded
from benchmarks.peers import vowpal


def run(bench):
    files = vowpal.Files(bench.directory, *data.gaussians(16_000, 32), bench.size(20, 5))
    with bench.service() as service:
        for what, workload, peer, least in [
            ("float32 blocks", data.blocks(32, "<f4"), files.from_cache, 2),
            ("JSON batches of numbers", data.json_batches(32), files.from_text, 1),
        ]:
            service.warm(workload)
            ours, default, plain = bench.interleave(
                partial(service.ingest_anew, workload, seconds=bench.seconds),
                partial(_alone, service, peer),
                partial(_alone, service, peer, "--sgd"),
            )
            against = f"Vowpal Wabbit ({rounded(median(plain))} with `--sgd`)"
            yield figure(what, "samples/s", rates(ours), against, default, target=at_least(least))


def _alone(service, peer, *flags):
    service.settle()
    return peer(*flags)
