"""How the load of many models adds up, on one replica and on two."""

import contextlib
import re
from functools import partial

from tests.benchmarks.harness import data
from tests.benchmarks.harness.figures import at_least, cost, figure, rates
from tests.benchmarks.harness.service import Service
from tests.support.waiting import eventually

_COUNTS = (1, 10, 100)


def run(bench):
    workloads = {"float32 blocks": data.blocks(32, "<f4"), "One sample a request": data.singles(32)}
    seconds = 0.75 * bench.seconds
    with bench.service() as service:
        loads = {
            f"{what}, over {count} model{'s' * (count > 1)}": partial(
                service.ingest_anew, workload, seconds=seconds, count=count
            )
            for what, workload in workloads.items()
            for count in _COUNTS
        }
        yield from map(cost, loads, bench.interleave(*loads.values(), rounds=3))
        yield _spread_against_one(bench, service)
        with _with_second_replica(bench, service) as (pair, second), pair.models(10) as models:
            eventually(lambda: _owned(second) >= 4)
            sides = [
                partial(pair.ingest, one, models, seconds=seconds) for one in workloads.values()
            ]
            for what, runs in zip(workloads, bench.interleave(*sides, rounds=3), strict=True):
                yield cost(f"{what}, over 10 models that two replicas share", runs)


def _spread_against_one(bench, service):
    """For long enough that each model takes several turns."""
    load = partial(service.ingest_anew, data.singles(32), seconds=4 * bench.seconds)
    spread, one = bench.interleave(partial(load, count=100), load, rounds=3)
    return figure(
        "One sample a request, 64 connections, over 100 models",
        "samples/s",
        rates(spread),
        "into one model",
        rates(one),
        target=at_least(0.6),
    )


@contextlib.contextmanager
def _with_second_replica(bench, service):
    """All requests still go to the first, so the second reads its models' samples from Redis."""
    first = service.server
    with bench.server(f"--redis-url=unix://{first.socket_path}") as second:
        yield Service(first, others=[second]), second


def _owned(server):
    return len(re.findall(r"^dogvane_samples_total\{", server.http.get("/metrics").text, re.M))
