"""The rolling metrics, the angles, the history and the alarms, against slow and obvious ones."""

import math
from collections import Counter

import numpy as np
import pytest

from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import RULES, ask, batch, gaussian_batch, gaussians, make, patch, taught


def angle_between(a, b):
    return math.acos(np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b))


@pytest.mark.parametrize("classes", [None, ["a", "b", "c"]])
def test_the_metrics_are_those_of_the_last_window(classes):
    random, names = np.random.default_rng(0), classes or [0, 1]
    model, log, counts = make(window=100, classes=classes), [], Counter()
    leader = previous = names[0]
    for code in random.integers(0, len(names), 333).tolist():
        features, truth = [random.normal() + code, random.normal()], names[code]
        made = ask(model, features)
        p = made.probabilities[truth] if classes else abs(1 - truth - made.probability)
        log.append((truth, made.label, leader, previous, -math.log(p)))
        model.learn(batch((features, truth)))
        counts[truth] += 1
        leader, previous = truth if counts[truth] > counts[leader] else leader, truth
    truth, said, leaders, before, losses = map(np.array, zip(*log[-100:], strict=True))
    report = model.report()
    assert report.error.total == sum(row[0] != row[1] for row in log) / 333
    assert report.error.rolling == (truth != said).mean()
    assert report.error.majority == (truth != leaders).mean()
    assert report.error.previous_label == (truth != before).mean()
    scores = []
    for name in classes or [1]:
        precision, recall = (
            (truth[said == name] == name).mean(),
            (said[truth == name] == name).mean(),
        )
        scores.append((precision, recall, 2 / (1 / precision + 1 / recall)))
    found = report.metrics
    assert (found.precision, found.recall, found.f1) == pytest.approx(
        tuple(np.mean(scores, axis=0))
    )
    assert found.log_loss == pytest.approx(losses.mean(), rel=1e-5)


def test_a_rate_with_nothing_behind_it_is_null():
    report = make().report()
    assert {report.error.rolling, report.error.total, report.metrics.f1, report.angle} == {None}
    metrics = taught([([-1], 0)], rule="normalized").report().metrics
    assert {metrics.precision, metrics.recall, metrics.f1, metrics.log_loss} == {None}


def test_it_warns_of_one_class_and_of_a_better_baseline():
    (warning, *_) = taught([([1], "ham")] * 50, classes="open", window=40).report().warnings
    assert "last 40 samples all have one class, 'ham'" in warning
    values, _ = gaussians(1000)
    model = make(rule="normalized", bias=False)
    model.learn(batch_of_arrays(values, np.arange(1000) // 100 % 2))
    assert model.report().warnings[-1].startswith("Repeating the previous label beats the model")


@pytest.mark.parametrize(
    ("weights", "reference", "angle"),
    [
        ([1, 1], None, math.pi / 4),
        ([1, -1], None, -math.pi / 4),
        ([-1, -0.0], None, math.pi),
        ([1, 0], [0, 5], -math.pi / 2),
        ([0.1, 0.2, 0.3], [0.1, 0.2, 0.3], 0),
        ([0.1, 0.2, 0.3], [-1e-200, -2e-200, -3e-200], math.pi),
        ([1, 0, 0], {"c": -1, "unknown": 4}, math.pi / 2),
        ([1, 0], [0, 0], None),
        ([0, 0, 0], [1, 0, 0], None),
    ],
)
def test_the_angle_runs_from_the_reference(weights, reference, angle):
    names = list("abc"[: len(weights)])
    model = make(rule="standard", initial_weights=weights, reference=reference, feature_names=names)
    assert model.report().angle == pytest.approx(angle, abs=1e-15)


@pytest.mark.parametrize("rule", RULES)
def test_the_reference_settles_after_a_window_and_the_rotation_covers_the_last(rule):
    model, ends = make(rule=rule, window=100), []
    model.learn(gaussian_batch(99, 5))
    assert (model.report().angle, model.report().rotation) == (None, None)
    for seed, rows in enumerate([1, 100, 100, 30]):
        model.learn(gaussian_batch(rows, 5, seed=seed + 1))
        ends.append(model.report().weights)
    assert model.report().angle == pytest.approx(angle_between(ends[0], ends[3]))
    assert model.report().rotation == pytest.approx(angle_between(ends[1], ends[2]))


def test_the_history_is_bounded_even_and_true():
    rows, model, part = gaussian_batch(100_000), make(rule="normalized"), make(rule="normalized")
    model.learn(rows)
    points = model.history().points
    assert 256 <= len(points) < 512
    assert set(np.diff([0, *(point.sample for point in points)])) == {256}
    part.learn(rows_of(rows, 0, points[10].sample))
    report = part.report()
    assert (points[10].angle, points[10].error) == (report.angle, report.error.rolling)
    assert points[10].majority == report.error.majority


@pytest.mark.parametrize("rule", ["auto", "normalized"])
def test_one_change_raises_one_alarm_that_names_what_moved(rule):
    model, names = make(rule=rule), ["old", "idle", "new"]
    model.learn(batch_of_arrays(*gaussians(30_000, 3), names=names))
    assert (model.report().drift.armed, model.report().drift.alarms) == (True, 0)
    model.mark()
    model.learn(batch_of_arrays(*gaussians(20_000, 3, seed=1, axis=2), names=names))
    (alarm,) = model.history().alarms
    assert model.report().drift.last == alarm
    assert 30_000 < alarm.sample == alarm.version - 1 < 32_000
    assert {move.feature for move in alarm.features[:2]} == {"old", "new"}


def test_no_alarm_is_raised_at_sensitivity_zero():
    model = make()
    model.learn(gaussian_batch(30_000))
    patch(model, drift_sensitivity=0)
    model.learn(gaussian_batch(5000, separation=-1))
    assert (model.report().drift.armed, model.alarms) == (False, [])
