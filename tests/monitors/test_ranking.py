"""Average precision and AUC against scikit-learn's, and the warnings of a rare class."""

import numpy as np
import pytest
from sklearn import metrics

from dogvane.samples.sample import batch_of_arrays
from tests.support.models import RULES, batch, gaussian_batch, make, patch, taught
from tests.support.turning import Fraud, labels_of


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def scored(model, rows):
    """Learn the rows. Gives their labels, and the scores that they had before."""
    odds, labels = np.zeros(len(rows), np.float32), labels_of(rows)
    model.learn(rows, odds=odds)
    return labels, np.where(labels, odds, -odds)


def ranks(model):
    found = model.report().metrics
    return found.average_precision, found.auc


def expected(labels, scores):
    return metrics.average_precision_score(labels, scores), metrics.roc_auc_score(labels, scores)


@pytest.mark.parametrize("rule", RULES)
def test_they_are_exact_over_a_window_with_enough_of_both_classes(rule):
    model = make(rule=rule, window=500)
    labels, scores = scored(model, gaussian_batch(1234, separation=0.6))
    assert ranks(model) == pytest.approx(expected(labels[-500:], scores[-500:]))


def test_for_a_rare_class_they_reach_back_over_its_last_hundred_or_so_cases(rng):
    model = make()
    model.learn(Fraud().batch(rng, 50_000))
    labels, scores = scored(model, Fraud().batch(rng, 30_300))
    precision, auc = expected(labels, scores)
    assert ranks(model) == (pytest.approx(precision, abs=0.08), pytest.approx(auc, abs=0.02))
    model.learn(batch_of_arrays(rng.normal(size=(50_000, 5)), rng.random(50_000) < 0.01))
    assert ranks(model) == (pytest.approx(0.01, abs=0.03), pytest.approx(0.5, abs=0.1))


def test_they_are_null_until_both_classes_are_seen_and_for_more_than_two():
    model = taught([([1.0], "good")] * 30, classes="open")
    assert ranks(model) == (None, None)
    model.learn(batch(([-1.0], "bad")))
    assert None not in ranks(model)
    model.learn(batch(([0.0], "odd")))
    assert ranks(model) == (None, None)


@pytest.mark.parametrize("classes", [["good", "fraud"], ["fraud", "good"]])
def test_the_positive_class_is_the_one_that_is_ranked(classes, rng):
    rows, model = Fraud(0.1).batch(rng, 3000), make(classes=classes, positive="fraud")
    names = np.array(["good", "fraud"])[labels_of(rows).astype(int)].tolist()
    model.learn(batch(*zip(rows.features.values.tolist(), names, strict=True)))
    assert 0.75 < ranks(model)[0] < 0.97


@pytest.mark.parametrize(
    ("weight", "threshold"), [(1, 0.5), (1, 0.01), (1, 0.95), (10, 0.5), (100, 0.5)]
)
def test_a_healthy_model_of_a_rare_class_warns_of_nothing(weight, threshold, rng):
    model = make(threshold=threshold)
    for _ in range(40):
        model.learn(Fraud(weight=weight).batch(rng, 2500))
        assert model.report().warnings == []


def test_a_moved_threshold_excuses_no_model_that_guesses(rng):
    model = make()
    model.learn(batch_of_arrays(rng.normal(size=(20_000, 5)), rng.random(20_000) < 0.1))
    patch(model, threshold=0.05)
    model.learn(batch_of_arrays(rng.normal(size=(1000, 5)), rng.random(1000) < 0.1))
    assert "worse_than_baseline" in model.report().warning_codes


def test_it_warns_when_a_weighted_class_is_no_longer_found(rng):
    model, stream = make(), Fraud(weight=20)
    model.learn(stream.batch(rng, 50_000))
    labels, codes = rng.random(5000) < 0.01, set()
    for part in np.split(labels, 10):
        model.learn(batch_of_arrays(rng.normal(size=(500, 5)), part, np.where(part, 20.0, 1)))
        codes.update(model.report().warning_codes)
    assert "recall_collapsed" in codes
    assert "which is given extra weight, has collapsed" in model.report().warnings[-1]
    model.learn(stream.batch(rng, 10_000))
    assert model.report().warnings == []
