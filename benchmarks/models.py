"""How the load of many models adds up, on one replica and on two."""

import contextlib
import re
from functools import partial

from benchmarks.harness import data
from benchmarks.harness.figures import at_least, cost, figure, rates
from benchmarks.harness.service import Service
from tests.support.waiting import eventually


def run(bench):
    singles, blocks = data.singles(32), data.blocks(32, "<f4")
    with bench.service() as service:
        # Longer than --checkpoint-seconds, as a steady load is.
        load = partial(service.ingest_anew, singles, seconds=8 * bench.seconds)
        spread_blocks = partial(service.ingest_anew, blocks, seconds=bench.seconds, count=100)
        spread, one, in_blocks = bench.interleave(
            partial(load, count=100), load, spread_blocks, rounds=3
        )
        what = "One sample a request, over 100 models"
        yield figure(what, "samples/s", rates(spread), "into one", rates(one), target=at_least(0.6))
        yield cost(what, spread)
        yield cost("float32 blocks, over 100 models", in_blocks)
        with _with_second_replica(bench, service) as (pair, second), pair.models(10) as models:
            eventually(lambda: _owned(second) >= 4)
            shared = partial(pair.ingest, blocks, models, seconds=bench.seconds)
            (runs,) = bench.interleave(shared, rounds=3)
            yield cost("float32 blocks, over 10 models on two replicas", runs)


@contextlib.contextmanager
def _with_second_replica(bench, service):
    """All requests still go to the first, so the second reads its models' samples from Redis."""
    first = service.server
    with bench.server(f"--redis-url=unix://{first.socket_path}") as second:
        yield Service(first, others=[second]), second


def _owned(server):
    return len(re.findall(r"^dogvane_samples_total\{", server.http.get("/metrics").text, re.M))
