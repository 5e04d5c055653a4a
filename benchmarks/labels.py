"""For sizing: payments that are kept under an id, and the labels that come for them later."""

import random
import time
import uuid
from functools import partial

import msgspec

from benchmarks.harness.checks import require
from benchmarks.harness.figures import at_most, cost, figure
from benchmarks.harness.load import flat_out
from benchmarks.harness.wire import post
from tests.support.api import Remote
from tests.support.labelling import expire, payment


def run(bench):
    usual = bench.size(20_000, 5000)
    shapes = {"one a request": (bench.size(3000, 500), 1, 64), "1,000 a request": (usual, 1000, 4)}
    with bench.service() as service:
        found = bench.interleave(*[partial(_both, service, *s) for s in shapes.values()], rounds=3)
    for how, outcomes in zip(shapes, found, strict=True):
        predictions, labels = zip(*outcomes, strict=True)
        yield cost(f"Predictions with an id, {how}", predictions)
        yield cost(f"Late labels, {how}", labels)
    for count in (usual, 10 * usual):
        with bench.service() as service:
            yield from _room(service, Remote(service.server, "waiting"), count)


def _queries(count):
    luck = random.Random(0)
    return [{"id": str(uuid.UUID(int=n)), "features": payment(luck)} for n in range(count)]


def _load(service, model, route, items, a_request, connections):
    parts = [items[at : at + a_request] for at in range(0, len(items), a_request)]
    requests = [post(model, route, msgspec.json.encode(part), len(part)) for part in parts]
    return partial(flat_out, service.port, requests, connections)


def _teach(model):
    samples = [{"features": q["features"], "label": n % 2} for n, q in enumerate(_queries(1000))]
    return model.learn(samples)["samples"]


def _both(service, count, a_request, connections):
    queries = _queries(count)
    labels = [{"id": query["id"], "label": n % 2} for n, query in enumerate(queries)]
    with service.models() as (model,):
        service.sent[model] += _teach(Remote(service.server, model))
        load = partial(_load, service, model, a_request=a_request, connections=connections)
        predicted = service.measure(load("predict", queries))
        require(service.state(model)["pending"] == count, "not every prediction was kept")
        labelled = service.learn(load("labels", labels), queries[0]["features"])
        require(service.state(model)["pending"] == 0, "a labelled prediction still waits")
    return predicted, labelled


def _room(service, model, count):
    """All that Redis's allocator gains, with UUIDs for ids."""
    taught = _teach(model.create(default_label=0))
    before = service.redis.info("memory")["used_memory"]
    kept = service.measure(_load(service, model.name, "predict", _queries(count), 200, 2))
    each_bytes = (service.redis.info("memory")["used_memory"] - before) / count
    require(model.get()["pending"] == count, "not every prediction was kept")
    started = time.perf_counter()
    require(expire(model, 300)["samples"] == taught + count, "not every one was learned once")
    expiry_us = (time.perf_counter() - started) * 1e6 / count
    among = f"a waiting payment, among {count:,}"
    yield figure(f"Redis's memory for {among}", "bytes", [each_bytes], target=at_most(400))
    yield figure(f"Predicting and keeping {among}", "µs", [1e6 / kept.rate])
    yield figure(f"Expiring and learning {among}", "µs", [expiry_us])
