"""One server with 1,000 models and 1,000 subscribers: memory, connections and idle CPU."""

import time

from benchmarks.harness import data
from benchmarks.harness.audience import watched
from benchmarks.harness.figures import at_most, figure
from benchmarks.harness.gauges import sampled
from dogvane.store.keys import keys_of
from tests.support.waiting import eventually


def run(bench):
    count = bench.size(1000, 200)
    with bench.service() as service:

        def read():
            # Ours are counted too: one or two.
            connections = service.redis.info("clients")["connected_clients"]
            return service.memory_mb(), service.redis_memory_mb(), connections

        models = [service.create() for _ in range(count)]
        with watched(service, models):
            with sampled(read) as readings:
                # Enough to fill every model's window.
                service.ingest(data.json_batches(32), models, samples=count * data.BATCH_ROWS)
                for model in models:
                    _await_checkpoint(service, model)
            idle = _idle_percent(service, bench.size(10, 2))
            readings.append(read())
    server_mb, redis_mb, _ = max(readings, key=lambda reading: reading[0] + reading[1])
    yield figure(
        f"{count:,} models with a subscriber each: peak memory",
        "MB",
        [server_mb + redis_mb],
        target=at_most(600),
        note=f"Valkey's {redis_mb:.0f} MB included",
    )
    most = max(connections for *_, connections in readings)
    yield figure("Connections to Redis", "", [most], target=at_most(100))
    yield figure("Idle CPU", "% of a core", [idle], target=at_most(5))


def _await_checkpoint(service, model):
    """It trims all but the last entry from the stream."""
    eventually(lambda: service.redis.xlen(keys_of(model).samples) == 1, 60)


def _idle_percent(service, seconds):
    """Ten seconds hold one heartbeat to each subscriber."""
    service.settle()
    before, started = sum(service.spent()[:2]), time.perf_counter()
    time.sleep(seconds)
    return 100 * (sum(service.spent()[:2]) - before) / (time.perf_counter() - started)
