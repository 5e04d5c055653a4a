"""The plain rules against their formulas, and one suite of checks for every rule."""

import math
import tracemalloc

import msgspec
import numpy as np
import pytest

from dogvane.errors import InvalidSample, InvalidSettings
from dogvane.samples.building import batch_of_arrays, rows_of
from dogvane.stored.models import export_model, import_model, pack_model
from tests.support.models import (
    RULES,
    ask,
    assert_same,
    batch,
    gaussian_batch,
    gaussians,
    make,
    query,
    taught,
)

every_rule = pytest.mark.parametrize("rule", RULES)


def as_written(w, rows, labels, rates, normalized=True):
    mistakes = 0
    for x, t, eta in zip(rows, labels, rates, strict=False):
        score = 0.0
        for weight, value in zip(w, x, strict=True):
            score += weight * value
        y = int(score >= 0)
        if y != t:
            mistakes += 1
            w = [weight + eta * (t - y) * value for weight, value in zip(w, x, strict=True)]
            squared = 0.0
            for weight in w:
                squared += weight * weight
            w = [weight / math.sqrt(squared) for weight in w] if normalized else w
    return w, mistakes


@pytest.mark.parametrize("rule", ["normalized", "standard"])
@pytest.mark.parametrize(("width", "bias", "rows"), [(2, 0, 100_000), (2, 1, 9000), (8, 1, 9000)])
def test_a_plain_rule_equals_its_transcription_to_the_bit(rule, width, bias, rows):
    values, labels = gaussians(rows, width)
    model = make(rule=rule, eta=0.1, bias=bool(bias))
    model.learn(batch_of_arrays(values, labels))
    inputs = [[*row, float(bias)] for row in values.tolist()]
    start = [1.0] + [0.0] * width
    w, mistakes = as_written(start, inputs, labels.tolist(), [0.1] * rows, rule == "normalized")
    report = model.report()
    assert ([*report.weights, report.bias], report.mistakes) == (w, mistakes)


@pytest.mark.parametrize(("width", "filled"), [(32, 1.0), (1000, 1.0), (1000, 0.01)])
def test_each_step_of_a_wide_model_agrees_with_the_rule(width, filled):
    values, labels = gaussians(300, width)
    values[np.random.default_rng(1).random(values.shape) > filled] = 0
    model, w = make(rule="normalized", eta=0.1), [1.0] + [0.0] * width
    for x, t in zip(values, labels.tolist(), strict=True):
        expected, _ = as_written(w, [[*x, 1.0]], [t], [0.1])
        model.learn(batch_of_arrays(x[None], [t]))
        w = [*model.report().weights, model.report().bias]
        np.testing.assert_allclose(w, expected, rtol=0, atol=1e-12)


def test_the_error_is_that_of_the_stationary_law():
    model = make(rule="normalized", eta=0.1, bias=False)
    model.learn(gaussian_batch(1_000_000))
    assert model.report().error.total == pytest.approx(0.165, abs=0.002)


@pytest.mark.parametrize("rule", ["normalized", "standard"])
def test_annealing_and_weights_scale_the_rate(rule):
    values, labels = gaussians(3000)
    weights = np.random.default_rng(0).choice([0.5, 1, 4], 3000)
    model = make(rule=rule, eta=0.5, bias=False, anneal={"after": 50, "power": 0.7, "floor": 0.05})
    model.learn(batch_of_arrays(values, labels, weights))
    rates = [max(0.05, 0.5 * (1 + n / 50) ** -0.7) * weights[n] for n in range(3000)]
    w, _ = as_written([1.0, 0.0], values.tolist(), labels.tolist(), rates, rule == "normalized")
    assert model.report().weights == w


def test_a_step_to_the_zero_vector_is_skipped():
    report = taught([([-1, 0], 1)], rule="normalized", eta=1, bias=False).report()
    assert (report.weights, report.mistakes) == ([1, 0], 1)


def test_initial_weights_are_used_before_any_sample():
    model = make(rule="normalized", initial_weights=[3, -4])
    assert model.report().weights == [0.6, -0.8]
    assert ask(model, [1, 2]).score == pytest.approx(-1.0)
    assert model.schema.names == []
    with pytest.raises(InvalidSample, match="3 features, but 'initial_weights' has 2"):
        model.learn(batch(([1, 2, 3], 1)))


def test_one_initial_weight_more_than_the_names_is_the_bias():
    model = make(rule="standard", feature_names=["a", "b"], initial_weights=[3, -4, 5])
    assert ask(model, {"b": 1}).score == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "normalized", "initial_weights": [0, 0]}, "all zero"),
        ({"rule": "standard", "initial_weights": []}, "empty"),
        ({"rule": "standard", "initial_weights": [1], "feature_names": ["a", "b"]}, "1 values"),
        ({"reference": [1], "feature_names": ["a", "b"]}, "'reference' has 1"),
        ({"reference": [0, 0], "default_label": "good"}, "default_label"),
        ({"classes": ["a", "b"], "default_label": "c"}, "default_label"),
        ({"feature_names": ["n" * 257]}, "256 characters"),
        ({"classes": ["a", "n" * 257]}, "256 characters"),
        ({"eta": 0.1}, "tunes itself"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(InvalidSettings, match=message):
        make(**settings)


@every_rule
def test_it_learns_two_gaussians(rule):
    model = make(rule=rule, window=5000)
    model.learn(gaussian_batch(20_000, 4, separation=2, axis=3))
    report = model.report()
    assert report.error.rolling < 0.045
    assert np.argmax(report.weights) == 3
    assert (report.version, report.samples, report.warnings) == (20_000, 20_000, [])


@every_rule
def test_it_follows_a_change(rule):
    model = make(rule=rule)
    model.learn(gaussian_batch(20_000, separation=2))
    model.learn(gaussian_batch(3000, separation=-2, axis=1))
    assert model.report().error.rolling < 0.06


@every_rule
def test_what_is_scored_is_what_a_prediction_would_have_said(rule):
    model, rows, wrong = make(rule=rule), gaussian_batch(300, 3), 0
    for row in range(len(rows)):
        one = rows_of(rows, row, row + 1)
        wrong += model.predict(one)[0].label != one.labels.values[0]
        model.learn(one)
    assert model.report().mistakes == wrong


@every_rule
def test_a_prediction_changes_nothing(rule):
    model = taught([({"a": 1, "c": "x"}, 1), ({"a": 2, "c": "y"}, 0)] * 9, rule=rule)
    before = pack_model(model)
    for features in ({"a": 1e30}, {"new": -5, "c": "z", "text": "never seen these words"}, {}, [1]):
        assert math.isfinite(ask(model, features, explain=True).score)
    assert pack_model(model) == before


@every_rule
@pytest.mark.parametrize("bias", [True, False])
def test_zeros_and_extremes_leave_every_number_finite(rule, bias):
    random = np.random.default_rng(0)
    values = random.choice([0, 0, 1, -1, 1e30, -1e30, 1e-300, 5e-324], (3000, 3))
    values[0] = 0
    weights = random.choice([1, 1e30, 1e-300], 3000)
    model = make(rule=rule, bias=bias, window=50)
    model.learn(batch_of_arrays(values, random.integers(0, 2, 3000), weights))
    report, predictions = model.report(), model.predict(batch_of_arrays(values[:50]))
    numbers = [*report.weights, report.bias, report.angle, *(p.score for p in predictions)]
    assert np.isfinite([*numbers, report.rotation, report.metrics.log_loss or 0]).all()
    assert report.samples == 3000
    assert bias or report.bias == 0
    assert rule == "standard" or math.hypot(*report.weights, report.bias) == pytest.approx(1)
    assert_same(import_model(export_model(model), model.limits), model)


@every_rule
def test_a_batch_with_one_bad_row_changes_nothing(rule):
    model = taught([([1, 2], 1)], rule=rule)
    before = pack_model(model)
    for bad, message in [
        (([1, 2, 3], 1), "sample 2: it has 3 features, but this model's lists have 2"),
        (([1, 2], 7), "sample 2: the label is 7"),
        (({"x0": "word"}, 1), "sample 2, feature 'x0'.*'types'"),
    ]:
        with pytest.raises(InvalidSample, match=message):
            model.learn(batch(({"new": "value"}, 0), bad))
    assert pack_model(model) == before


@every_rule
def test_a_heavier_sample_moves_the_weights_further(rule):
    moved = []
    for weight in (0.1, 1, 3):
        model = make(rule=rule)
        model.learn(gaussian_batch(2000))
        before = ask(model, [1.0, 1.5]).score
        model.learn(batch(([1.0, 1.5], 0, weight)))
        moved.append(before - ask(model, [1.0, 1.5]).score)
    assert 0 < moved[0] < moved[1] < moved[2]


@every_rule
@pytest.mark.parametrize("classes", [None, "open", ["a", "b"], ["a", "b", "c"]])
def test_a_new_model_answers_in_the_shape_that_it_will_keep(rule, classes):
    model = make(rule=rule, classes=classes)
    shapes = []
    for _ in range(2):
        answers = model.report(), model.weights(), model.predict(query([1, 2]), explain=True)[0]
        shapes.append([msgspec.to_builtins(answer).keys() for answer in answers])
        model.learn(batch(([1, 2], "a" if classes else 1)))
    assert shapes[0] == shapes[1]
    assert (ask(model, [1, 2]).probability is None) == (rule != "auto")


@every_rule
def test_a_small_model_takes_under_200_kb(rule):
    rows = gaussian_batch(5000, 32)
    make(rule=rule).learn(rows)
    tracemalloc.start()
    model = make(rule=rule)
    model.learn(rows)
    used_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 10_000 < used_bytes < 200_000
