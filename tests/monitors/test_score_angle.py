"""The score angle: low on steady traffic, high after a turn, and true to the scores."""

import math

import numpy as np
import pytest

from benchmarks.drift import TEXT_AND_SHOPS, Case, score_angles
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import RULES, make, patch
from tests.support.turning import Gaussian, labels_of


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def degrees(model):
    return math.degrees(model.report().score_angle)


def test_rare_weights_that_wander_do_not_move_it_and_a_turn_does(rng):
    largest, last, turned = score_angles(TEXT_AND_SHOPS, rng, 40_000)
    assert largest <= 20
    assert turned >= last + 15


def test_it_is_null_until_measured_and_then_goes_into_the_history(rng):
    model = make()
    model.learn(Gaussian().batch(rng, 100))
    assert model.report().score_angle is None
    model.learn(Gaussian().batch(rng, 1948))
    first, *_, last = model.history().points
    assert (first.score_angle, last.score_angle) == (None, model.report().score_angle)


@pytest.mark.parametrize("rule", RULES)
def test_it_is_the_angle_between_the_scores_of_the_reference_and_of_the_model(rule, rng):
    """One feature hardly varies, so its weight says little about the scores."""

    def batch(rows, turn):
        made = Gaussian(3, radius=1.5).batch(rng, rows, turn)
        return batch_of_arrays(made.features.values * [1, 1, 0.01], labels_of(made))

    def scores():
        return [made.score for made in model.predict(probe)]

    model = make(rule=rule, **({"eta": 0.002} if rule == "normalized" else {}))
    model.learn(batch(20_000, 0))
    patch(model, reference="current")
    assert degrees(model) == pytest.approx(0, abs=1e-3)
    probe = batch(2000, 50)
    before = scores()
    model.learn(batch(20_000, 50))
    true = []
    for _ in range(20):
        model.learn(batch(100, 50))
        true.append(np.corrcoef(before, scores())[0, 1])
    assert degrees(model) == pytest.approx(math.degrees(math.acos(np.mean(true))), abs=10)


def test_a_given_reference_counts_only_where_the_traffic_varies(rng):
    made = Gaussian().batch(rng, 5000)
    values = np.c_[made.features.values, np.zeros(5000)]
    model = make(rule="normalized", eta=0.005, reference=[1, 0, 9])
    model.learn(batch_of_arrays(values, labels_of(made)))
    assert degrees(model) < 15 < 75 < math.degrees(model.report().angle)


@pytest.mark.parametrize("rows", [3000, 12_000, 30_000])
@pytest.mark.parametrize("stream", [Gaussian(8), Gaussian(8, 3, classes=4)], ids=["two", "many"])
def test_the_reference_stays_behind_once_the_world_has_changed(stream, rows, rng):
    model = Case(stream).model()
    model.learn(stream.batch(rng, rows))
    model.learn(stream.batch(rng, 60_000, 90))
    assert degrees(model) == pytest.approx(90, abs=20)
