"""`auto` behind HTTP and a durable store, against Vowpal Wabbit with neither."""

from functools import partial

from tests.benchmarks.harness import data
from tests.benchmarks.harness.figures import at_least, figure, rates
from tests.benchmarks.peers import vowpal


def run(bench):
    files = vowpal.Files(bench.directory, *data.gaussians(16_000, 32), bench.size(20, 5))
    with bench.service() as service:
        for what, workload, peer, source, least in [
            ("float32 blocks", data.blocks(32, "<f4"), files.from_cache, "its cache file", 3),
            ("JSON batches", data.json_batches(32), files.from_text, "text", 1),
        ]:
            ours, default, plain = bench.interleave(
                partial(service.ingest_anew, workload, seconds=bench.seconds),
                partial(_alone, service, peer),
                partial(_alone, service, peer, "--sgd"),
            )
            what = f"{what}, HTTP to learned; `auto`, 32 features"
            mine = partial(figure, what, "samples/s", rates(ours))
            yield mine(f"Vowpal Wabbit, from {source}", default, target=at_least(least))
            yield mine("the same with `--sgd`, which needs tuning", plain)


def _alone(service, peer, *flags):
    service.settle()
    return peer(*flags)
