"""How long a warm `serve` takes to be ready, and `--help` to answer."""

import time

from tests.benchmarks.harness import commands, data
from tests.benchmarks.harness.checks import require, require_learned
from tests.benchmarks.harness.figures import at_most, figure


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


def _help():
    done = commands.dogvane("--help")
    require("serve" in done.output, "--help lists no commands")
    return done.seconds
