"""What 1,000 subscribers to a model cost its ingest."""

from functools import partial
from statistics import median

from benchmarks.harness import data
from benchmarks.harness.audience import watched
from benchmarks.harness.figures import at_least, figure, rates
from tests.support.waiting import eventually

_SUBSCRIBERS = 1000


def run(bench):
    workloads = {"float32 blocks": data.blocks(32, "<f4"), "One sample a request": data.singles(32)}
    seconds = 2 * bench.seconds  # So many subscribers are told only every half second.
    with bench.service() as service:
        for what, workload in workloads.items():
            crowded, alone = bench.interleave(
                partial(_crowded, service, workload, seconds),
                partial(service.ingest_anew, workload, seconds=seconds),
                rounds=3,
            )
            runs, states_a_second = zip(*crowded, strict=True)
            yield figure(
                f"{what}, with {_SUBSCRIBERS:,} subscribers to the model",
                "samples/s",
                rates(runs),
                "the same with none",
                rates(alone),
                target=at_least(0.8),
                note=f"each got {median(states_a_second):.1f} states a second",
            )


def _crowded(service, workload, seconds):
    with service.models() as models, watched(service, models * _SUBSCRIBERS) as states:
        done = service.ingest(workload, models, seconds=seconds)
    eventually(lambda: "\ndogvane_subscribers 0.0\n" in service.http.get("/metrics").text)
    # The state on connecting and the one after the last sample come outside the timed stretch.
    return done, max(0, median(states) - 2) / done.seconds
