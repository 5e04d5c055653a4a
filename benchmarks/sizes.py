"""Time and memory at the usual size and at ten times it: classes, words, models, predictions."""

import time
from functools import partial

import msgspec
import numpy as np

from benchmarks.harness import data
from benchmarks.harness.checks import require, require_learned
from benchmarks.harness.figures import at_most, figure
from benchmarks.harness.gauges import sampled
from benchmarks.harness.load import flat_out
from benchmarks.harness.service import Service
from benchmarks.harness.wire import post

_WORDS_A_TEXT = 20


def run(bench):
    texts, words = bench.size(7000, 700), bench.size(10_000, 1000)
    many = f"{texts:,} texts of {_WORDS_A_TEXT} words"
    cases = [
        (f"{many} from {10 * words:,}", "classes", 5, partial(_texts, texts, 10 * words)),
        (f"{many} in 5 classes", "words", words, partial(_texts, texts, classes=5)),
        ("One sample to each model", "models", bench.size(1000, 30), _models),
        ("Predictions that wait", "predictions", bench.size(20_000, 2000), _waiting),
    ]
    for what, unit, usual, job in cases:
        small, large = (_measure(bench, job, size) for size in (usual, 10 * usual))
        what, against = f"{what}, {10 * usual:,} {unit}", f"{usual:,} {unit}"
        for key, text, symbol in [
            ("seconds", "time", "s"),
            ("restart_seconds", "a restart, until ready", "s"),
            ("peak_mb", "peak memory of the server and its Valkey", "MB"),
        ]:
            yield figure(
                f"{what}: {text}", symbol, [large[key]], against, [small[key]], target=at_most(11)
            )


def _measure(bench, job, size):
    """On a server of its own, since a process does not give all its memory back."""
    with bench.service() as service:
        service.ingest_anew(data.singles(2), samples=1)
        with sampled(lambda: service.memory_mb() + service.redis_memory_mb()) as readings:
            started = time.perf_counter()
            check = job(size, service=service)
            seconds = time.perf_counter() - started
        service.server.stop()
        started = time.perf_counter()
        service.server.start()
        restart_seconds = time.perf_counter() - started
        again = Service(service.server)
        with again.redis:
            readings.append(again.memory_mb() + again.redis_memory_mb())
            check(again)
    return {"seconds": seconds, "restart_seconds": restart_seconds, "peak_mb": max(readings)}


def _texts(count, words, classes, *, service):
    chosen = np.random.default_rng(1).integers(0, words, (count, _WORDS_A_TEXT)).tolist()
    samples = [
        {"features": {"text": " ".join(f"w{word}" for word in row)}, "label": f"c{n % classes}"}
        for n, row in enumerate(chosen)
    ]
    model = service.create(classes="open")
    flat_out(service.port, _requests(model, "samples?wait=true&timeout=100", samples), 1)

    def check(restarted):
        require_learned(restarted.state(model), count)
        query = {"features": samples[0]["features"]}
        restarted.http.post(f"/v1/models/{model}/predict", json=query).raise_for_status()

    return check


def _models(count, *, service):
    body = data.singles(32).bodies[0]
    flat_out(service.port, [post(f"n{n}", "samples?wait=true", body, 1) for n in range(count)], 16)

    def check(restarted):
        for model in ("n0", f"n{count - 1}"):
            require_learned(restarted.state(model), 1)

    return check


def _waiting(count, *, service):
    model = service.create()
    service.ingest(data.singles(32), [model], samples=100)
    rows = data.gaussians(count, 32)[0].tolist()
    queries = [{"id": f"order-{n:08}", "features": row} for n, row in enumerate(rows)]
    flat_out(service.port, _requests(model, "predict", queries), 2)

    def check(restarted):
        require(restarted.state(model)["pending"] == count, "not every prediction was kept")

    return check


def _requests(model, route, items):
    parts = [items[at : at + data.BATCH_ROWS] for at in range(0, len(items), data.BATCH_ROWS)]
    return [post(model, route, msgspec.json.encode(part), len(part)) for part in parts]
