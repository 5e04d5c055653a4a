"""The plain rules against their formulas, and one suite of checks for every rule."""

import math

import numpy as np
import pytest

from dogvane.errors import InvalidSample, InvalidSettings
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import (
    ask,
    batch,
    gaussian_batch,
    gaussians,
    make,
    taught,
)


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
@pytest.mark.slow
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
@pytest.mark.slow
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
