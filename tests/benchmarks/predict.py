"""The tail of /predict while samples come flat out."""

import itertools
import time
from functools import partial

from tests.benchmarks.harness import data
from tests.benchmarks.harness.aside import aside
from tests.benchmarks.harness.figures import at_most, figure, percentile, rates
from tests.benchmarks.harness.load import flat_out, paced
from tests.benchmarks.harness.tables import rounded

_A_SECOND = 500
_RAMP_SECONDS = 0.2
_QUIET_SECONDS = 1.1
"""Until the server has forgotten that predictions were asked for."""


def run(bench):
    blocks, batches = data.blocks(32, "<f4"), data.json_batches(32)
    with bench.service() as service:
        model, other = service.create(), service.create()
        for one in (model, other):
            service.ingest(batches, [one], samples=10_000)
        floods = {
            "another model takes blocks": (other, blocks),
            "the same model takes blocks": (model, blocks),
            "the same model takes JSON batches": (model, batches),
        }
        queries = data.singles(32, labelled=False).requests(model, route="predict")
        flat_out(service.port, queries[:200], 1)
        probe = partial(paced, service.port, queries[: bench.size(1000, 300)], _A_SECOND)
        idle, *flooded = bench.interleave(
            partial(_idle, service, probe),
            *[partial(_flooded, service, probe, *flood) for flood in floods.values()],
            rounds=3,
        )
        time.sleep(_QUIET_SECONDS)
        alone = [service.ingest(load, [to], seconds=bench.seconds) for to, load in floods.values()]
    idle = _pooled_ms(idle)
    for what, outcomes, unhindered in zip(floods, flooded, alone, strict=True):
        latencies, runs = zip(*outcomes, strict=True)
        busy = _pooled_ms(latencies)
        yield figure(
            f"`/predict` p99 while {what} flat out",
            "ms",
            [percentile(busy, 99)],
            "the same on an idle server",
            [percentile(idle, 99)],
            target=at_most(3),
            note=f"{len(busy):,} requests each; medians {percentile(busy, 50):.2f} and"
            f" {percentile(idle, 50):.2f} ms; {rounded(percentile(rates(runs), 50))} samples/s,"
            f" and {rounded(unhindered.rate)} with no predictions",
        )


def _pooled_ms(rounds):
    return [seconds * 1000 for latencies in rounds for seconds in latencies]


def _idle(service, probe):
    service.settle()
    return probe()


def _flooded(service, probe, model, workload):
    latencies = []

    def flood(pipe):
        requests = itertools.cycle(workload.requests(model))
        pipe.send("flooding")
        until_told = itertools.takewhile(lambda _: not pipe.poll(), requests)
        return flat_out(service.port, until_told, workload.connections)

    def load():
        with aside(flood) as finish:
            time.sleep(_RAMP_SECONDS)
            latencies.extend(probe())
            return finish()

    return latencies, service.learn(load, workload.features)
