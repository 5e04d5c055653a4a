"""What holds for each rule in the registry."""

import math
import tracemalloc

import msgspec
import numpy as np
import pytest

from dogvane.errors import InvalidSample
from dogvane.formats.saved.models import export_model, import_model, pack_model
from dogvane.rules import registry
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import (
    LINEAR_RULES,
    RULES,
    ask,
    assert_same,
    batch,
    gaussian_batch,
    make,
    query,
    taught,
)

every_rule = pytest.mark.parametrize("rule", RULES)
linear_rules = pytest.mark.parametrize("rule", LINEAR_RULES)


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
    model = taught([([1, 2], 1)] * 2, rule=rule)
    before = pack_model(model)
    for bad, message in [
        (([1, 2, 3], 1), "sample 2: it has 3 features, but this model's lists have 2"),
        (([1, 2], 7), "sample 2: the label is 7"),
        (({"x0": "word"}, 1), "sample 2, feature 'x0'.*'types'"),
    ]:
        with pytest.raises(InvalidSample, match=message):
            model.learn(batch(({"new": "value"}, 0), bad))
    assert pack_model(model) == before


@linear_rules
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
        shapes.append([msgspec.to_builtins(answer).keys() - {"unknown"} for answer in answers])
        model.learn(batch(([1, 2], "a" if classes else 1)))
    assert shapes[0] == shapes[1]
    assert (ask(model, [1, 2]).probability is not None) == registry.RULES[rule].load().calibrated


@linear_rules
def test_a_small_linear_model_takes_under_350_kb(rule):
    rows = gaussian_batch(5000, 32)
    make(rule=rule).learn(rows)
    tracemalloc.start()
    model = make(rule=rule)
    model.learn(rows)
    used_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 10_000 < used_bytes < 350_000
