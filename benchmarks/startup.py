"""How long `serve` takes to be ready, warm and cold, and `--help` to answer."""

import tempfile
import time

from benchmarks.harness import commands, data
from benchmarks.harness.checks import require, require_learned
from benchmarks.harness.figures import at_most, figure
from tests.support.api import Remote


def run(bench):
    with bench.service() as service:
        model, server = service.create(), service.server
        service.ingest(data.json_batches(32), [model], samples=10_000)

        def restart():
            server.stop()
            started = time.perf_counter()
            server.start()
            server.http.get("/readyz").raise_for_status()
            seconds = time.perf_counter() - started
            require_learned(service.state(model), service.sent[model])
            return seconds

        serves, helps = bench.interleave(restart, _help, rounds=3)
    yield figure("A warm `dogvane serve`, until it is ready", "s", serves, target=at_most(2))
    yield figure("`dogvane --help`", "s", helps, target=at_most(0.3))
    yield from _cold(bench)


def _cold(bench):
    with bench.server() as server, tempfile.TemporaryDirectory() as empty:
        server.stop()
        server.env = {"NUMBA_CACHE_DIR": empty, "NUMBA_CACHE_LOCATOR_CLASSES": ""}
        server.http.timeout = 600
        started = time.perf_counter()
        server.start()
        ready_seconds = time.perf_counter() - started
        sample = {"features": {"amount": 1.5, "note": "a few words of text"}, "label": 1}
        require_learned(Remote(server, "first").learn(sample, timeout=600), 1)
        learned_seconds = time.perf_counter() - started
    what = "A first `dogvane serve`, with no kernel cached, until"
    yield figure(f"{what} it is ready", "s", [ready_seconds], target=at_most(20))
    yield figure(f"{what} `auto` has learned a sample", "s", [learned_seconds], target=at_most(20))


def _help():
    done = commands.dogvane("--help")
    require("serve" in done.output, "--help lists no commands")
    return done.seconds
