"""The turns that only the frozen copies see, and what must not be taken for one."""

import math

import numpy as np
import pytest

from benchmarks.drift import HARD_CASES, RARE, Case, false_alarms, hard_runs
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import assert_same, batch, make, patch
from tests.support.turning import Fraud, Gaussian, Messages


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.mark.parametrize("title", HARD_CASES)
@pytest.mark.slow
def test_a_small_rare_or_slow_turn_is_caught_once(title, rng):
    case, *turn = HARD_CASES[title]
    runs = 20 if isinstance(case.stream, Fraud) else 2
    caught, _, extra = hard_runs(case, rng, runs, *turn)
    assert caught >= 0.8 * runs
    assert extra <= 1


@pytest.mark.parametrize(("weight", "threshold"), [(1, 0.5), (100, 0.5), (1, 0.01)])
def test_a_rare_class_raises_nothing_however_it_is_favoured(weight, threshold, rng):
    case = Case(Fraud(weight=weight), {"threshold": threshold})
    assert false_alarms(case, rng, 300_000)["dogvane"] == 0


def test_a_rare_class_of_two_kinds_raises_nothing(rng):
    labels, values = rng.random(500_000) < 0.01, rng.standard_normal((500_000, 4))
    values[:, 0] += 5 * labels * (rng.random(500_000) < 0.6)
    model = make()
    model.learn(batch_of_arrays(values, labels))
    assert model.alarms == []


def test_moving_the_threshold_and_back_raises_nothing(rng):
    model = make()
    for threshold in (0.5, 0.05, 0.5):
        patch(model, threshold=threshold)
        model.learn(Gaussian().batch(rng, 20_000))
    assert model.alarms == []


def test_classes_that_blur_are_seen_under_a_moved_threshold(rng):
    model = make(threshold=0.2)
    model.learn(Gaussian().batch(rng, 20_000))
    model.learn(Gaussian(radius=0.5).batch(rng, 5000))
    assert [alarm.sample // 2000 for alarm in model.alarms] == [10]


def test_a_rare_class_that_changes_twice_raises_two_alarms(rng):
    model = RARE.model()
    for degrees in (0, 60, 120):
        model.learn(RARE.stream.batch(rng, 30_000, degrees))
    assert [alarm.sample // 30_000 for alarm in model.alarms] == [1, 2]


@pytest.mark.parametrize("radius", [1.5, 2, 3, 5])
def test_a_scaler_that_goes_on_following_a_turn_raises_no_second_alarm(radius, rng):
    model, stream = make(), Gaussian(4, radius)
    for degrees in (0, 90, 90):
        model.learn(stream.batch(rng, 20_000, degrees))
    assert [alarm.sample // 2000 for alarm in model.alarms] == [10]


def test_each_of_a_series_of_turns_in_text_has_its_alarm(rng):
    model = make(types={"text": "text"})
    for degrees in (0, 45, 90):
        model.learn(Messages().batch(rng, 12_000, degrees))
    assert [alarm.sample // 12_000 for alarm in model.alarms] == [1, 2]


def test_an_alarm_names_the_class_that_moved(rng):
    model = make(classes=list("01234"))
    for moved in (False, True):
        codes = rng.integers(5, size=20_000)
        centres = np.where(moved & (codes == 3), 5, codes)
        model.learn(batch_of_arrays(rng.normal(size=(20_000, 6)) + 3 * np.eye(6)[centres], codes))
    assert [(alarm.class_, alarm.sample // 2000) for alarm in model.alarms] == [("3", 10)]


def test_an_alarm_names_a_word_that_moved(rng):
    model = make(types={"text": "text"})
    for rows, degrees in (12_000, 0), (2000, 90):
        model.learn(Messages().batch(rng, rows, degrees))
    (alarm,) = model.alarms
    assert any(move.feature.startswith("text:topic") for move in alarm.features)


def test_the_moves_of_an_alarm_are_those_of_its_turn(rng):
    model = make()
    for rows, degrees in (20_000, 0), (2000, 60):
        model.learn(Gaussian().batch(rng, rows, degrees))
    (alarm,) = model.alarms
    moves = [move for move in alarm.features if move.feature != "(bias)"]
    assert math.acos(sum(move.before * move.after for move in moves)) == pytest.approx(alarm.turn)


def test_a_removed_class_leaves_nothing_for_the_next(rng):
    def rows(names, count):
        codes = rng.integers(len(names), size=count).tolist()
        return batch(*(([rng.normal(code), rng.normal()], names[code]) for code in codes))

    model = make(classes="open")
    model.learn(rows(["a", "b", "typo"], 1500))
    patch(model, remove_classes=["typo"])
    twin, more = unpack_model(pack_model(model)), rows("abc", 200)
    model.learn(more)
    twin.learn(more)
    assert_same(model, twin)
