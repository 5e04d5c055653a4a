"""A hundred million samples flat out: memory and the data directory must stop growing."""

from benchmarks.harness import data
from benchmarks.harness.figures import at_most, figure
from benchmarks.harness.gauges import sampled
from benchmarks.harness.service import MB

# Growth in step with the samples would give 2. The store's peaks depend on when its log is
# rewritten, so they get more room than the server, whose libraries would hide a slow leak.
_GAUGES = [("the server's memory", 1.1), ("Valkey's memory", 1.5), ("the data directory", 1.5)]


def run(bench):
    samples, workload = bench.size(100_000_000, 20_000_000), data.blocks(8, "<f4")
    with bench.service() as service:
        model = service.create()
        gauges = service.memory_mb, service.redis_memory_mb, service.directory_mb
        with sampled(lambda: [read() for read in gauges]) as readings:
            done = service.ingest(workload, [model], samples=samples)
    what = f"{samples // 10**6} million samples"
    note = f"{done.redis_bytes / MB:,.0f} MB went to Redis"
    yield figure(f"{what} in blocks; `auto`, 8 features", "samples/s", [done.rate], note=note)
    half = len(readings) // 2
    for (name, bound), series in zip(_GAUGES, zip(*readings, strict=True), strict=True):
        yield figure(
            f"{what}: peak of {name}, second half",
            "MB",
            [max(series[half:])],
            "first half",
            [max(series[:half])],
            target=at_most(bound),
        )
