"""For sizing: what each way of sending samples costs a replica and its Redis."""

from functools import partial

from tests.benchmarks.harness import data
from tests.benchmarks.harness.figures import cost


def run(bench):
    loads = {
        "float64 blocks; `normalized`, 2 features": (data.blocks(2), "normalized"),
        "float32 blocks; `normalized`, 32 features": (data.blocks(32, "<f4"), "normalized"),
        "float32 blocks": (data.blocks(32, "<f4"), "auto"),
        "JSON batches of lists": (data.json_batches(32), "auto"),
        "JSON batches of objects": (data.json_batches(32, named=True), "auto"),
        "CSV batches": (data.csv_batches(32), "auto"),
        "JSON batches of texts of 20 words": (data.text_batches(), "auto"),
        "One sample a request": (data.singles(32), "auto"),
    }
    with bench.service() as service:
        ingest = partial(service.ingest_anew, seconds=0.75 * bench.seconds)
        sides = [partial(ingest, workload, rule=rule) for workload, rule in loads.values()]
        yield from map(cost, loads, bench.interleave(*sides, rounds=3))
