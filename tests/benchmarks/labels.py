"""For sizing: predictions that are kept under an id, and the labels that come for them later."""

from functools import partial

import msgspec

from dogvane.store.keys import keys_of
from tests.benchmarks.harness import data
from tests.benchmarks.harness.checks import require
from tests.benchmarks.harness.figures import cost, figure
from tests.benchmarks.harness.load import flat_out
from tests.benchmarks.harness.wire import post


def run(bench):
    shapes = {
        "one a request": (bench.size(3000, 500), 1, 64),
        "1,000 a request": (bench.size(30_000, 5000), 1000, 4),
    }
    with bench.service() as service:
        found = bench.interleave(*[partial(_both, service, *s) for s in shapes.values()], rounds=3)
    for how, outcomes in zip(shapes, found, strict=True):
        predictions, labels, held_bytes = zip(*outcomes, strict=True)
        yield cost(f"Predictions with an id, {how}", predictions)
        yield cost(f"Late labels, {how}", labels)
    yield figure("Redis's memory for a waiting prediction, 32 features", "bytes", list(held_bytes))


def _both(service, count, a_request, connections):
    values, labels = data.gaussians(count, 32)
    queries = [{"id": f"order-{n:08}", "features": row} for n, row in enumerate(values.tolist())]
    answers = [{"id": q["id"], "label": y} for q, y in zip(queries, labels.tolist(), strict=True)]
    with service.models() as (model,):

        def load(route, items):
            parts = [items[at : at + a_request] for at in range(0, count, a_request)]
            requests = [post(model, route, msgspec.json.encode(part), len(part)) for part in parts]
            return partial(flat_out, service.port, requests, connections)

        service.ingest(data.json_batches(32), [model], samples=data.BATCH_ROWS)
        before = _stored_bytes(service, model)
        predicted = service.measure(load("predict", queries))
        require(service.state(model)["pending"] == count, "not every prediction was kept")
        held_bytes = (_stored_bytes(service, model) - before) / count
        labelled = service.learn(load("labels", answers), values[0].tolist())
        require(service.state(model)["pending"] == 0, "a labelled prediction still waits")
    return predicted, labelled, held_bytes


def _stored_bytes(service, model):
    """Without the stream and its payloads, which a checkpoint may trim at any time."""
    keys = keys_of(model)
    kept = set(keys) - {keys.samples, keys.blobs, keys.checkpoint}
    return sum(service.redis.memory_usage(key, samples=0) or 0 for key in kept)
