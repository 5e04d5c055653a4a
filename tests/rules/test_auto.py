"""What `auto` promises on data that nobody has prepared."""

import numpy as np
import pytest

from dogvane.rules.auto.state import STEADY_VARIANCE, VARIANCE
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import gaussian_batch, gaussians, make, query, taught


def error_on(values, labels):
    model = make()
    model.learn(batch_of_arrays(values, labels))
    return model.report().error.total


def served_probabilities(model, rows, step):
    found = []
    for start in range(0, len(rows), step):
        some = rows_of(rows, start, start + step)
        found += [prediction.probability for prediction in model.predict(some)]
        model.learn(some)
    return np.array(found)


def test_it_comes_close_to_bayes_whatever_the_units():
    values, labels = gaussians(30_000, 6)
    assert error_on(values * [1e-6, 1e6, 1, 1, 30, 1] + [5, 0, 1e9, 0, -7, 0], labels) < 0.165


@pytest.mark.parametrize("row", [0, 1, 3, 100])
def test_one_row_of_outliers_costs_under_a_point(row):
    values, labels = gaussians(3000, 10, separation=1.5)
    values = np.exp(values)
    clean = error_on(values, labels)
    values[row] = 1e9
    assert error_on(values, labels) < clean + 0.01


def test_it_finds_a_signal_in_the_difference_of_correlated_features():
    values, labels = gaussians(5000, 2, separation=2)
    shared = 30 * values[:, 1]
    assert error_on(np.column_stack([shared + values[:, 0], shared]), labels) < 0.1


def test_probabilities_are_calibrated():
    values, labels = gaussians(30_000, 4, separation=0.7)
    found = served_probabilities(make(), batch_of_arrays(values, labels), 50)
    for low in (0, 0.2, 0.4, 0.6, 0.8):
        inside = (low <= found) & (found < low + 0.2)
        assert labels[inside].mean() == pytest.approx(found[inside].mean(), abs=0.025)


@pytest.mark.parametrize("separation", [0, 1, 3])
def test_the_mean_probability_of_a_rare_class_is_near_its_rate(separation):
    random = np.random.default_rng(0)
    labels = random.random(100_000) < 0.002
    values = random.normal(size=(100_000, 5))
    values[:, 0] += separation * labels
    model, rows = make(), batch_of_arrays(values, labels)
    early = served_probabilities(model, rows_of(rows, 0, 500), 1)
    late = served_probabilities(model, rows_of(rows, 500, 100_000), 250)
    assert (early.sum() + late.sum()) / labels.sum() == pytest.approx(1, abs=0.3)


def test_the_label_follows_from_the_weights_shown():
    random = np.random.default_rng(0)
    rows = [{"a": f"v{a}", "b": f"v{b}"} for a, b in random.integers(0, 8, (600, 2))]
    model = taught([(row, int(row["a"] > row["b"])) for row in rows])
    shown = model.weights()
    sums = [shown.weights[f"a={r['a']}"] + shown.weights[f"b={r['b']}"] + shown.bias for r in rows]
    assert [p.label for p in model.predict(query(*rows))] == [int(total >= 0) for total in sums]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_category_that_says_nothing_gets_little_weight_and_a_new_value_changes_little(seed):
    values, labels = gaussians(40_000, 2, seed=seed)
    shops = np.random.default_rng(seed + 1).integers(5, size=len(labels))
    rows = [{"a": a, "b": b, "shop": f"s{n}"} for (a, b), n in zip(values, shops, strict=True)]
    model = taught(list(zip(rows, labels.tolist(), strict=True)))
    weights = model.weights().weights
    assert max(abs(weights[f"shop=s{n}"]) for n in range(5)) < 0.2 * weights["a"]
    known, new = model.predict(query(*({"a": 0, "b": 0, "shop": s} for s in ("s0", "new"))))
    assert new.probability == pytest.approx(known.probability, abs=0.1)


def test_the_angle_stays_small_on_steady_data_with_one_hot_columns():
    values, labels = gaussians(100_000, 3)
    flags = np.eye(5)[np.random.default_rng(1).integers(5, size=len(labels))]
    model = make(reference=[1] + [0] * 7)
    model.learn(batch_of_arrays(np.column_stack([values, flags]), labels))
    assert np.median([point.angle for point in model.history().points]) < 0.25


def test_a_model_that_has_learned_nothing_says_no_and_is_unsure():
    (made,) = make().predict(query({"amount": 5}))
    assert (made.label, made.probability) == (0, pytest.approx(0.5, abs=0.01))


def test_it_recovers_soon_when_the_labels_flip_after_a_long_time():
    model = make(window=500)
    model.learn(gaussian_batch(200_000, 8, separation=3))
    model.learn(gaussian_batch(1000, 8, separation=-3))
    assert model.report().error.rolling < 0.02
    assert model.report().metrics.log_loss < 0.1


def test_a_heavy_row_leaves_no_variance_below_zero():
    model = taught([([1, 2, 3], 0), ({"0": 1}, 1, 1000.0)])
    arrays = model.engine.rule.arrays()
    assert arrays["steady"][:, STEADY_VARIANCE:].min() >= 0
    assert arrays["agile"][:, VARIANCE:].min() >= 0
