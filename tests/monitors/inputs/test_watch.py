"""The watch on the inputs, from batches to alarms, with no store."""

import re

import numpy as np
import pytest

from dogvane.monitors.inputs.sums import WINDOW_ROWS
from dogvane.monitors.inputs.tally import MOST_FEATURES, Tally
from dogvane.monitors.inputs.watch import Watch
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from dogvane.settings import Settings
from tests.support.feeds import FAULTS, Feed, payments, wandering
from tests.support.models import as_cells

NEXT_WEEK = "2026-01-08T00:00:00.000Z"


@pytest.mark.parametrize(("feature", "fault", "cause"), FAULTS)
def test_a_fault_names_its_feature_alone_and_clears_when_mended(feature, fault, cause):
    rng, feed = np.random.default_rng(1), Feed()
    assert not feed.send(payments(rng, 4000))
    assert feed.send(payments(rng, 2000, **{feature: fault})) == {(feature, cause)}
    assert feature in feed.watch.alarms[0].message
    assert not feed.send(payments(rng, 2000))
    assert {name for name, _ in feed.raised} == {feature}


@pytest.mark.parametrize("memory", [0, 0.99, 0.9995])
@pytest.mark.slow
def test_200_healthy_features_raise_nothing_and_one_that_breaks_is_found(memory):
    values, feed = wandering(np.random.default_rng(2), 22_000, 200, memory), Feed()
    values[20_000:, 17] *= 100
    feed.send(batch_of_arrays(values[:20_000]))
    assert not feed.raised
    assert feed.send(batch_of_arrays(values[20_000:])) == {("x17", "scale")}


def test_clocks_counters_and_rare_flags_are_healthy():
    rng, feed, row = np.random.default_rng(3), Feed(), np.arange(30_000)
    seconds = 1.7e9 + rng.exponential(size=len(row)).cumsum() + 40_000 * (row // 9000)
    flags = rng.random((len(row), 20)) < np.geomspace(1e-4, 0.1, 20)
    feed.send(batch_of_arrays(np.column_stack([seconds, row, row // 2500 % 24, flags])))
    assert not feed.raised


def test_a_few_rows_at_each_of_many_replicas_add_up():
    rng, feed = np.random.default_rng(4), Feed(replicas=9)
    assert not feed.send(payments(rng, 2000), step=25)
    assert feed.send(payments(rng, 1500, amount=lambda _: 5), step=25) == {("amount", "stuck")}
    assert feed.watch.predictions == 3500


def test_single_rows_count_as_their_batch_does():
    batch, feed, whole, single = payments(np.random.default_rng(5), 300), Feed(), Tally(), Tally()
    feed.send(batch)
    whole.add(feed.schema, batch, [0] * 300)
    for row in range(300):
        single.add(feed.schema, rows_of(batch, row, row + 1), [0])
    found = [np.concatenate([one.sums for one in tally.take()]) for tally in (whole, single)]
    assert np.array_equal(*found)


def test_dense_numbers_count_as_the_same_in_cells_do():
    rng, feed, dense, cells = np.random.default_rng(5), Feed(ignore=["x1"]), Tally(), Tally()
    batch = batch_of_arrays(rng.choice([np.nan, 0, 0, -2.5, 1e30, 7], (300, 11)))
    feed.send(batch)
    for tally, rows in (dense, batch), (cells, as_cells(batch)):
        for start, stop in (0, 3), (3, 200), (200, 300):
            tally.add(feed.schema, rows_of(rows, start, stop), [0] * (stop - start))
    found = [np.concatenate([one.sums for one in tally.take()]) for tally in (dense, cells)]
    assert np.allclose(*found, rtol=1e-12)


def test_the_labels_raise_an_alarm_only_if_no_feature_explains_them():
    for faults, alarm in ({}, (None, "shift")), ({"amount": lambda _: None}, ("amount", "missing")):
        rng, feed = np.random.default_rng(6), Feed()
        feed.send(payments(rng, 3000), rng.random(3000) < 0.01)
        feed.send(payments(rng, 2000, **faults), rng.random(2000) < 0.6)
        assert feed.raised == {alarm}


def test_a_moved_threshold_raises_nothing():
    rng, feed = np.random.default_rng(7), Feed()
    feed.send(payments(rng, 3000), rng.random(3000) < 0.01)
    feed.schema.settings = Settings(threshold=0.01)
    assert not feed.send(payments(rng, 2000), rng.random(2000) < 0.6)


def test_a_shift_becomes_usual_in_time_and_a_fault_never():
    rng, feed = np.random.default_rng(8), Feed()
    faults = {"amount": lambda _: None, "age": lambda value: value and value + 30}
    feed.send(payments(rng, 3000))
    assert len(feed.send(payments(rng, 2000, **faults))) == 2
    assert feed.send(payments(rng, 2000, **faults), time=NEXT_WEEK) == {("amount", "missing")}


def test_ignoring_a_feature_clears_its_alarm_and_keeps_the_others():
    rng, feed = np.random.default_rng(9), Feed()
    faults = {"amount": lambda _: None, "country": str.lower}
    feed.send(payments(rng, 2000))
    feed.send(payments(rng, 1000, **faults))
    feed.schema.settings = Settings(ignore=["amount"])
    assert feed.send(payments(rng, 100, **faults)) == {("country", "case")}


def test_memory_is_bounded_when_nobody_takes_the_windows():
    batch, feed, tally = batch_of_arrays(np.ones((WINDOW_ROWS, 1500))), Feed(), Tally()
    feed.send(batch)
    for _ in range(100):
        tally.add(feed.schema, batch, [0] * WINDOW_ROWS)
    assert tally.bytes < 9 << 20
    assert len(feed.watch.report().features) == MOST_FEATURES


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-9] + bytes(9)])
def test_a_damaged_watch_starts_afresh(damage):
    feed = Feed()
    feed.send(payments(np.random.default_rng(10), 200))
    assert Watch.unpack(damage(feed.watch.pack())).predictions == 0


@pytest.mark.parametrize("start", [2000, 2040, 2080, 2120])
def test_a_constant_that_is_scaled_in_the_middle_of_a_window_is_found(start):
    values, feed = np.full((start + 1500, 1), 0.0035), Feed()
    values[start:] *= 100
    assert feed.send(batch_of_arrays(values), step=WINDOW_ROWS) == {("x0", "scale")}


def test_a_message_gives_its_numbers_as_people_write_them():
    values, feed = np.full((3500, 1), 20.48), Feed()
    values[2000:] *= 100
    feed.send(batch_of_arrays(values))
    assert re.search(r"about 2,\d\d0, where 2\d(\.\d)? is usual", feed.watch.alarms[0].message)


@pytest.mark.parametrize("restarted", [False, True])
def test_a_feature_that_was_learned_and_never_comes_is_missing_until_that_is_accepted(restarted):
    rng, feed = np.random.default_rng(8), Feed()
    feed.schema.extend(feed.schema.check(payments(rng, 10)))
    feed.learned, feed.watch = {"amount": 1.0, "age": 0.7}, Watch(restarted)
    standing = feed.send(payments(rng, 2000, amount=lambda _: None))
    assert standing == (set() if restarted else {("amount", "missing")})
    report = feed.watch.report()
    assert report.predictions == 2000
    assert WINDOW_ROWS <= report.rows < 2 * WINDOW_ROWS
