"""The tail of /predict while samples come flat out."""

import itertools
import time
from functools import partial

import msgspec

from benchmarks.harness import data, shop
from benchmarks.harness.aside import aside
from benchmarks.harness.figures import at_most, figure, percentile, rates
from benchmarks.harness.load import flat_out, paced
from benchmarks.harness.tables import rounded
from benchmarks.harness.wire import post

_A_SECOND = 500
_RAMP_SECONDS = 0.2


def run(bench):
    events, labels = shop.flat(16 * data.BATCH_ROWS)
    blocks, batches = data.blocks(32, "<f4"), data.batches(events, labels)
    count = bench.size(1000, 300)
    with bench.service() as service:
        dense, other, real = (service.create() for _ in range(3))
        service.ingest(blocks, [dense, other], samples=20_000)
        service.ingest(batches, [real], samples=20_000)
        numbers, asked_events = (
            _probe(service, model, rows[:count])
            for model, rows in ((dense, data.gaussians(count, 32)[0].tolist()), (real, events))
        )
        floods = {
            "`/predict` p99 while another model takes blocks": (numbers, other, blocks),
            "While its own takes blocks": (numbers, dense, blocks),
            "While its own takes JSON events": (asked_events, real, batches),
        }
        idle_numbers, idle_events, *flooded = bench.interleave(
            *[partial(_idle, service, probe) for probe in (numbers, asked_events)],
            *[partial(_flooded, service, *flood) for flood in floods.values()],
            rounds=3,
        )
    idles = (idle_numbers, idle_numbers, idle_events)
    for what, outcomes, idle in zip(floods, flooded, idles, strict=True):
        latencies, runs = zip(*outcomes, strict=True)
        yield figure(
            what,
            "ms",
            [percentile(_pooled_ms(latencies), 99)],
            "idle",
            [percentile(_pooled_ms(idle), 99)],
            target=at_most(3),
            note=f"{rounded(percentile(rates(runs), 50))} samples/s",
        )


def _probe(service, model, rows):
    queries = [post(model, "predict", msgspec.json.encode({"features": row}), 1) for row in rows]
    flat_out(service.port, queries[:200], 1)
    return partial(paced, service.port, queries, _A_SECOND)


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
