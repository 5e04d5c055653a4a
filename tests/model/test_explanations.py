"""Explanations, curves and the figures of a rare class agree with the model's own answers."""

import numpy as np
import pytest

from dogvane.samples.sample import batch_of_arrays
from tests.support.models import (
    RULES,
    ask,
    batch,
    gaussian_batch,
    make,
    payments,
    rare_labels,
    scores_of,
    taught,
)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("classes", [(0, 1), "abc"])
def test_an_explanation_adds_up_to_the_score_even_when_it_is_cut_short(rule, classes):
    pairs = payments(400, classes=classes)
    model = taught(pairs, rule=rule, classes="open" if len(classes) > 2 else None)
    made = [ask(model, features, explain=True) for features, *_ in pairs[-20:]]
    assert max(len(one.contributions) for one in made) == 10
    for one in made:
        listed = sum(share.contribution for share in one.contributions)
        assert one.baseline + listed == pytest.approx(one.score)


def test_the_baseline_of_a_rare_class_holds_its_rarity():
    random = np.random.default_rng(0)
    values, shops = random.normal(size=20_000), random.integers(5, size=20_000)
    labels = rare_labels(random, values).astype(int).tolist()
    rows = [{"x": x, "shop": f"s{shop}"} for x, shop in zip(values.tolist(), shops, strict=True)]
    made = ask(taught(zip(rows, labels, strict=True)), {"x": 2.5, "shop": "s1"}, explain=True)
    shares = {one.feature: one.contribution for one in made.contributions}
    assert -6 < made.baseline < -4
    assert shares["x"] > 1.5
    assert abs(shares["shop=s1"]) < 0.5


def test_a_curve_traces_the_whole_effect_in_the_users_units():
    random = np.random.default_rng(1)
    amounts, other = 500 + 100 * random.normal(size=(2, 30_000))
    odds = (amounts - 500) / 100 - 2 * (amounts > 650)
    model = make()
    model.learn(batch_of_arrays(np.c_[amounts, other], rare_labels(random, odds, 0.02).astype(int)))
    curve, asked = model.weights().curves["x0"], np.arange(303.0, 750, 20)
    assert 0 < curve.values[0] < 250 < 750 < curve.values[-1] <= 1000
    assert not set(curve.values) & set(amounts)
    scores = scores_of(model, np.c_[asked, np.full(len(asked), 500.0)])
    drawn = np.interp(asked, curve.values, curve.effects)
    assert np.ptp(scores) > 2
    assert np.ptp(scores - drawn) < 0.15 * np.ptp(scores)


@pytest.mark.parametrize("rate", [0.5, 0.02])
def test_a_curve_follows_the_mean_score_into_its_tails(rate):
    random, model = np.random.default_rng(0), make()
    values = random.normal(size=(12_000, 2))
    model.learn(batch_of_arrays(values, rare_labels(random, -2 * values[:, 0], rate).astype(int)))
    curve, asked = model.weights().curves["x0"], [-3.5, -2.5, -1.03, 0.05, 1.03, 2.5, 3.5]
    scores = [np.mean(scores_of(model, np.c_[np.full(400, x), values[:400, 1]])) for x in asked]
    assert np.ptp(scores - np.interp(asked, curve.values, curve.effects)) < 0.06 * np.ptp(scores)


def test_the_angle_is_null_until_there_is_a_reference():
    model = make()
    model.learn(gaussian_batch(300, width=3))
    assert (model.report().angle, model.report().score_angle) == (None, None)
    assert {point.angle for point in model.history().points} == {None}
    model.learn(gaussian_batch(1000, width=3, seed=1))
    assert model.report().angle > 0


def test_the_score_angle_sees_a_change_that_only_the_curves_show():
    values, model = np.random.default_rng(2).normal(size=(60_000, 2)), make(drift_sensitivity=0)
    model.learn(batch_of_arrays(values[:30_000], (abs(values[:30_000, 0]) > 0.7).astype(int)))
    assert np.degrees(model.report().score_angle) < 20
    model.learn(batch_of_arrays(values[30_000:], (abs(values[30_000:, 1]) > 0.7).astype(int)))
    assert np.degrees(model.report().score_angle) > 60


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_the_history_has_the_figures_of_the_positive_class(rate):
    random, model = np.random.default_rng(3), make(threshold=0.2)
    values = random.normal(size=(16_384, 2))
    model.learn(batch_of_arrays(values, rare_labels(random, 3 * values[:, 0], rate).astype(int)))
    last, metrics = model.history().points[-1], model.report().metrics
    assert metrics.base_rate == pytest.approx(rate, rel=0.25)
    assert metrics.flagged * metrics.precision == pytest.approx(rate * metrics.recall, rel=0.6)
    assert last.average_precision == pytest.approx(metrics.average_precision, abs=0.02)
    for name in ("base_rate", "precision", "recall", "flagged"):
        assert getattr(last, name) == pytest.approx(getattr(metrics, name))


@pytest.mark.parametrize("rule", ["auto", "standard"])
def test_the_usual_features_are_those_of_most_of_the_latest_samples(rule):
    def rows(count, *names):
        return batch(
            *(
                ({"shop": "a", f"rare{n % 5}": 1} | dict.fromkeys(names, n), n % 2)
                for n in range(count)
            )
        )

    model = make(rule=rule)
    model.learn(rows(200, "old"))
    assert model.usual_features() == {"old": 1.0, "shop": 1.0}
    model.learn(rows(3000, "new"))
    assert model.usual_features().keys() == {"new", "shop"}
