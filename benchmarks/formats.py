"""For sizing: what each way of sending samples costs a replica and its Redis."""

from functools import partial

from benchmarks.harness import data, shop
from benchmarks.harness.figures import cost


def run(bench):
    events = shop.flat(16 * data.BATCH_ROWS)
    loads = {
        "JSON batches of events": data.batches(*events),
        "CSV batches of events": data.tables(*events),
        "JSON batches of numbers": data.json_batches(32),
        "float32 blocks": data.blocks(32, "<f4"),
        "One sample a request": data.singles(32),
    }
    with bench.service() as service:
        for workload in loads.values():
            service.warm(workload)
        sides = [partial(service.ingest_anew, one, seconds=bench.seconds) for one in loads.values()]
        yield from map(cost, loads, bench.interleave(*sides, rounds=3))
