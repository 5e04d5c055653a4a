"""The tail of /predict while another model takes packed blocks flat out."""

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


def run(bench):
    floods = {"normalized": data.blocks(32), "auto": data.blocks(32, "<f4")}
    with bench.service() as service:
        model = service.create()
        service.ingest(data.json_batches(32), [model], samples=10_000)
        queries = data.singles(32, labelled=False).requests(model, route="predict")
        flat_out(service.port, queries[:200], 1)
        probe = partial(paced, service.port, queries[: bench.size(1000, 500)], _A_SECOND)
        idle, *flooded = bench.interleave(
            partial(_idle, service, probe),
            *[partial(_flooded, service, probe, *flood) for flood in floods.items()],
            rounds=3,
        )
    idle = _pooled_ms(idle)
    for rule, outcomes in zip(floods, flooded, strict=True):
        latencies, runs = zip(*outcomes, strict=True)
        busy = _pooled_ms(latencies)
        yield figure(
            f"`/predict` p99 while another model takes blocks flat out; `{rule}`",
            "ms",
            [percentile(busy, 99)],
            "the same on an idle server",
            [percentile(idle, 99)],
            target=at_most(5),
            note=f"{len(busy):,} requests each; medians {percentile(busy, 50):.2f} and"
            f" {percentile(idle, 50):.2f} ms; {rounded(percentile(rates(runs), 50))} samples/s",
        )


def _pooled_ms(rounds):
    return [seconds * 1000 for latencies in rounds for seconds in latencies]


def _idle(service, probe):
    service.settle()
    return probe()


def _flooded(service, probe, rule, workload):
    latencies = []

    def flood(pipe):
        requests = itertools.cycle(workload.requests(*models))
        pipe.send("flooding")
        until_told = itertools.takewhile(lambda _: not pipe.poll(), requests)
        return flat_out(service.port, until_told, workload.connections)

    def load():
        with aside(flood) as finish:
            time.sleep(_RAMP_SECONDS)
            latencies.extend(probe())
            return finish()

    with service.models(rule=rule) as models:
        return latencies, service.learn(load, workload.features)
