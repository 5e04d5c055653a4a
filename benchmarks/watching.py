"""What the monitors see, and what they leave alone: turns, a broken feed, a healthy model."""

import time

import numpy as np

from benchmarks import drift
from benchmarks.harness.figures import at_least, at_most, figure
from dogvane.monitors.inputs.tally import Tally
from dogvane.monitors.inputs.watch import Watch
from dogvane.samples.batch import Batch, Labels
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.feeds import FAULTS, NOW, Feed, payments, wandering
from tests.support.models import make
from tests.support.turning import Fraud

_HEALTHY_ROWS = 20_000
_NEVER = at_most(0)


def run(bench):
    rng, runs = np.random.default_rng(2718), bench.size(20, 3)
    yield from _turns(rng, runs)
    yield from _score_angle(rng, bench.size(150_000, 30_000))
    yield from _inputs(rng, bench.size(5, 1))
    yield from _cost(bench, rng)
    yield _warnings(rng, bench.size(100, 20))


def _turns(rng, fewest):
    rows = false = 0
    for title, (case, *turn) in drift.HARD_CASES.items():
        runs = fewest * (5 if isinstance(case.stream, Fraud) else 1)
        caught, delay, extra = drift.hard_runs(case, rng, runs, *turn)
        what = f"{title}, caught within {turn[-1]:,} rows"
        note = f"median delay {delay:,.0f}; {extra} extra alarms in {runs} runs"
        yield figure(what, "%", [100 * caught / runs], target=at_least(90), note=note)
        false += drift.false_alarms(case, rng, runs * drift.STEADY_ROWS)["dogvane"]
        rows += runs * drift.STEADY_ROWS
    yield figure(f"Drift alarms in {rows:,} steady rows of these", "alarms", [false], target=_NEVER)


def _score_angle(rng, rows):
    largest, last, turned = drift.score_angles(drift.TEXT_AND_SHOPS, rng, rows)
    what = f"Largest score angle in {rows:,} steady rows of text and 8,000 shops"
    yield figure(what, "degrees", [largest], target=at_most(20))
    what = "Its rise, 8,000 rows after a turn of 60°"
    yield figure(what, "degrees", [turned - last], target=at_least(15))


def _inputs(rng, runs):
    delays, false = [], 0
    for feature, fault, _ in FAULTS * runs:
        feed = Feed()
        feed.send(payments(rng, 3000))
        feed.send(payments(rng, 2000, **{feature: fault}))
        if {name for name, _ in feed.raised} == {feature} and feed.standing:
            delays.append(feed.watch.alarms[0].prediction - 3000)
    faults = len(FAULTS) * runs
    what = f"Of {faults} broken features, those named alone within 2,000 predictions"
    note = f"median delay {np.median(delays):,.0f}, longest {max(delays):,}"
    yield figure(what, "%", [100 * len(delays) / faults], target=at_least(100), note=note)
    for _ in range(runs):
        wide = (wandering(rng, _HEALTHY_ROWS, 200, memory) for memory in (0, 0.99, 0.9995))
        for batch in (payments(rng, _HEALTHY_ROWS), *map(batch_of_arrays, wide)):
            (feed := Feed()).send(batch)
            false += len(feed.raised)
    what = f"Input alarms in {4 * runs} healthy feeds of 20,000: payments, 200 wandering numbers"
    yield figure(what, "alarms", [false], target=_NEVER)


def _cost(bench, rng):
    rows, model = payments(rng, 2000), make()
    model.learn(Batch(rows.features, Labels(rng.integers(2, size=len(rows), dtype=np.uint8), None)))
    for size in (1, 1000):
        parts = [rows_of(rows, start, start + size) for start in range(0, len(rows), size)]
        made, tally, stored = list(map(model.predict, parts)), Tally(), Watch().pack()

        def watch(parts=parts, made=made, tally=tally, stored=stored):
            for part, predictions in zip(parts, made, strict=True):
                tally.add(model.schema, part, [prediction.label for prediction in predictions])
            (shared := Watch.unpack(stored)).take(tally.take(), NOW)
            shared.pack()

        sides = _timed(watch), _timed(lambda parts=parts: list(map(model.predict, parts)))
        ours, scoring = bench.interleave(*sides, rounds=9)
        what = f"Watching 2,000 inputs, {size:,} a request"
        yield figure(what, "ms", ours, "scoring them", scoring, target=at_most(0.5))


def _timed(work):
    def milliseconds():
        start = time.thread_time()
        work()
        return 1000 * (time.thread_time() - start)

    work()
    return milliseconds


def _warnings(rng, days):
    warned = []
    for weight, threshold in (1, 0.5), (1, 0.02), (50, 0.5):
        model = make(threshold=threshold)
        for _ in range(days):
            model.learn(Fraud(weight=weight).batch(rng, 2500))
            warned.append(bool(model.report().warnings))
    what = "Healthy days with a warning, at 1% positives: as is, threshold 0.02, weight 50"
    return figure(what, "%", [100 * float(np.mean(warned))], target=at_most(1))
