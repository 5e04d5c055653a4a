"""The tail of /predict while samples come flat out, and while its model is refitted."""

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
_ids = itertools.count()


def run(bench):
    events, labels = shop.flat(16 * data.BATCH_ROWS)
    blocks, batches = data.blocks(32, "<f4"), data.batches(events, labels)
    count = bench.size(1000, 300)
    with bench.service() as service:
        dense, other, real, kept = (service.create() for _ in range(4))
        service.ingest(blocks, [dense, other], samples=20_000)
        service.ingest(batches, [real, kept], samples=40_000)
        numbers = _probe(service, dense, data.gaussians(count, 32)[0].tolist())
        plain = _probe(service, real, events[:count])
        with_ids = _probe(service, kept, events[:count], with_ids=True)
        flooded, figures = partial(_flooded, service), []
        # A load leaves checkpoints and refits behind, so the idle rounds all come first.
        probes = (numbers, plain, with_ids)
        found = bench.interleave(*[partial(_idle, service, probe) for probe in probes], rounds=3)
        idle = dict(zip(probes, found, strict=True))

        def measure(what, load, probe, *given):
            (outcomes,) = bench.interleave(partial(load, probe, *given), rounds=3)
            figures.append(_figure(what, outcomes, idle[probe]))

        measure("`/predict` p99 while another model takes blocks", flooded, numbers, other, blocks)
        measure("While its own takes blocks", flooded, numbers, dense, blocks)
        measure("While its own takes JSON events", flooded, plain, real, batches)
        measure("The same with an id", flooded, with_ids, kept, batches)
        what = "With an id, while its own is refitted again and again"
        measure(what, partial(_refitted, service), with_ids, kept)
    yield from figures


def _figure(what, outcomes, idle):
    latencies, runs = zip(*outcomes, strict=True)
    note = f"{rounded(percentile(rates(runs), 50))} samples/s" if all(runs) else ""
    ours, without = ([percentile(_pooled_ms(one), 99)] for one in (latencies, idle))
    return figure(what, "ms", ours, "idle", without, target=at_most(3), note=note)


def _probe(service, model, rows, with_ids=False):
    def queries():
        asked = ({"features": row} | ({"id": next(_ids)} if with_ids else {}) for row in rows)
        return [post(model, "predict", msgspec.json.encode(one), 1) for one in asked]

    flat_out(service.port, queries()[:200], 1)
    return lambda: paced(service.port, queries(), _A_SECOND)


def _pooled_ms(rounds):
    return [seconds * 1000 for latencies in rounds for seconds in latencies]


def _idle(service, probe):
    service.settle()
    return probe()


def _flooded(service, probe, model, workload):
    latencies, requests = [], workload.requests(model)
    load = partial(_probed_during, service, probe, requests, workload.connections, latencies)
    return latencies, service.learn(load, workload.features)


def _refitted(service, probe, model):
    latencies = []
    service.settle()
    _probed_during(service, probe, [post(model, "refit", b"", 0)], 1, latencies)
    return latencies, None


def _probed_during(service, probe, requests, connections, latencies):
    """Send the requests over and over from another process, and add the probe's latencies."""

    def flood(pipe):
        pipe.send("flooding")
        until_told = itertools.takewhile(lambda _: not pipe.poll(), itertools.cycle(requests))
        return flat_out(service.port, until_told, connections)

    with aside(flood) as finish:
        time.sleep(_RAMP_SECONDS)
        latencies.extend(probe())
        return finish()
