"""Each number of `auto` has a curve beside its line."""

from bisect import bisect

import numpy as np
import pytest

from dogvane.evaluation.ranking import Budget, backtest
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import ask, make, rare_labels, scores_of


def bent(seed=0):
    """Positive where the first number is far from 100, on either side."""
    values = np.random.default_rng(seed).normal([100, 0], [20, 1], (5000, 2))
    model = make()
    model.learn(batch_of_arrays(values, abs(values[:, 0] - 100) > 22))
    return model


def test_it_learns_a_bend_that_no_line_can():
    assert bent().report().error.rolling < 0.05


def test_curves_are_listed_in_the_users_units_and_apart_from_the_weights():
    shown = (model := bent()).weights()
    curve = shown.curves["x0"]
    low, middle, high = (curve.weights[bisect(curve.edges, x)] for x in (60, 100, 140))
    assert low > 0 > middle
    assert high > 0
    assert list(shown.weights) == model.report().feature_names == ["x0", "x1"]


def test_an_explanation_holds_line_and_curve_together():
    model = bent()
    made = [ask(model, [x, 0.0], explain=True) for x in (60.0, 100.0, 140.0)]
    shares = [{c.feature: c.contribution for c in one.contributions}["x0"] for one in made]
    assert np.sign(shares).tolist() == [1, -1, 1]


def test_a_curve_is_level_beyond_what_it_has_met():
    model = bent()
    assert ask(model, [1e4, 0.0]).score == ask(model, [1e20, 0.0]).score > 0


@pytest.mark.parametrize("filled", [0.1, 0.02])
def test_risk_in_the_tail_of_a_mostly_zero_column_is_found(filled):
    random = np.random.default_rng(0)
    values = random.normal(size=(130_000, 4))
    values[:, 0] = np.where(random.random(130_000) < filled, random.lognormal(3, 1, 130_000), 0)
    odds = 5 * values[:, 0] / np.quantile(values[:, 0], 0.992) + 0.5 * values[:, 1]
    labels, model = rare_labels(random, odds), make()
    model.learn(batch_of_arrays(values[:100_000], labels[:100_000]))
    ours, best = (
        backtest(scores, labels[100_000:], None, Budget()).average_precision
        for scores in (scores_of(model, values[100_000:]), odds[100_000:])
    )
    assert ours > 0.9 * best
