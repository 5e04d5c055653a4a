import doctest
import math

import numpy as np
import pytest

from dogvane.errors import InvalidInput, TooLarge
from dogvane.formats.saved.models import export_model, import_model
from dogvane.model import fit_table as fit_set
from dogvane.model.fit_table import finite_set, model_of
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of, batch_of_arrays
from dogvane.settings import Settings
from dogvane.theory import batch_fit as fit_module
from dogvane.theory.batch_fit import fit

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]
XOR = [0, 1, 1, 0]
modes = pytest.mark.parametrize("mode", ["online", "batch"])


def separable(seed, width, count=200, margin=0.05):
    rng = np.random.default_rng(seed)
    values, normal = rng.standard_normal((count, width)), rng.standard_normal(width)
    scores = values @ normal / np.linalg.norm(normal) - 0.3
    return values[abs(scores) > margin], scores[abs(scores) > margin] > 0


def mistakes_of(result, values, positive):
    return int(((np.asarray(values) @ result.weights + result.bias >= 0) != positive).sum())


@modes
def test_a_separable_set_ends_with_no_mistakes(mode):
    for seed in range(30):
        values, positive = separable(seed, width=1 + seed % 12)
        result = fit(values, positive, mode=mode, seed=seed, eta=10.0 ** (seed % 5 - 2))
        assert (result.separated, result.separable) == (True, True)
        assert mistakes_of(result, values, positive) == 0
        assert result.steps == result.best_step == result.path.steps[-1]


@modes
def test_xor_ends_at_the_limit_with_the_rows_that_conflict(mode):
    result = fit(CORNERS, XOR, mode=mode, max_steps=5000)
    assert (result.steps, result.separated, result.separable) == (5000, False, False)
    assert result.witnesses == [0, 1, 2, 3]
    assert result.mistakes == mistakes_of(result, CORNERS, XOR) >= 1


def test_batch_mode_steps_on_the_sum_of_the_misclassified_rows():
    values, positive = separable(1, 2)
    result = fit(values, positive, mode="batch", eta=0.001, start=[0.3, -1, 2], max_steps=40)
    signed = np.c_[values, np.ones(len(values))] * np.where(positive, 1, -1)[:, None]
    w = np.array([0.3, -1, 2])
    assert len(result.path.steps) > 10
    for noted, mistakes in zip(result.path.weights, result.path.mistakes, strict=True):
        wrong = signed[signed @ w <= 0]
        assert (noted, mistakes) == (pytest.approx(w), len(wrong))
        w = w + 0.001 * wrong.sum(axis=0)


def test_online_mode_steps_on_one_misclassified_row_picked_evenly():
    values, positive = [[1, 0], [2, 0], [3, 0], [-4, 0]], [0, 0, 0, 0]
    given = {"eta": 0.001, "start": [1, 0], "bias": False, "max_steps": 300}
    result = fit(values, positive, **given)
    picks = np.round(-np.diff(result.path.weights[:, 0]) / 0.001).astype(int)
    assert np.bincount(picks) == pytest.approx([0, 100, 100, 100], abs=25)


def test_the_best_weights_are_kept_rather_than_the_last():
    rng = np.random.default_rng(0)
    positive = rng.random(300) < 0.5
    values = rng.standard_normal((300, 2)) + positive[:, None]
    result = fit(values, positive, max_steps=250)
    assert result.mistakes == result.path.mistakes.min() < result.path.mistakes[-1]
    assert result.best_step == result.path.mistakes.argmin()
    assert result.mistakes == mistakes_of(result, values, positive)


def test_a_seed_fixes_the_result_and_another_gives_another_line():
    values, positive = separable(2, 3)
    first, again, other = (fit(values, positive, seed=seed).weights for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_start_that_separates_is_returned_as_it_is():
    result = fit(CORNERS, [0, 0, 0, 1], start=[1, 1, -1.5])
    assert (result.steps, result.weights.tolist(), result.bias) == (0, [1, 1], -1.5)


@modes
def test_scaling_separates_features_in_awkward_units(mode):
    values, positive = separable(3, 3)
    values = np.c_[values * [1e-4, 1, 1e4] + [0, 2000, 1e6], np.full(len(values), 0.1)]
    plain = fit(values, positive, mode=mode, max_steps=2000)
    assert (plain.separated, plain.separable) == (False, True)
    scaled = fit(values, positive, mode=mode, max_steps=2000, scale=True)
    assert mistakes_of(scaled, values, positive) == 0


def test_a_sample_weight_scales_its_step():
    given = {"eta": 1, "start": [-1, 0], "bias": False, "max_steps": 1}
    result = fit([[1, 1]], [1], sample_weights=np.array([3.0]), **given)
    assert result.weights.tolist() == [2, 3]


def test_a_long_run_keeps_a_short_path_and_reports_progress():
    seen = []
    result = fit(CORNERS, XOR, progress=lambda *counts: seen.append(counts))
    assert result.steps == result.path.steps[-1] == 1_000_000
    assert len(result.path.steps) < 1000
    assert seen[-1] == (1_000_000, 1_000_000)


@modes
@pytest.mark.parametrize(("width", "size", "eta"), [(2, 1, 0.1), (30, 1, 0.1), (3, 1e29, 1e6)])
def test_the_exported_model_predicts_as_the_fit_does_even_on_a_lattice(mode, width, size, eta):
    rng = np.random.default_rng(width)
    lattice = rng.integers(-2, 3, (150, width))
    labels = (lattice @ rng.integers(1, 4, width) > 0) ^ (size > 1) * (rng.random(150) < 0.1)
    batch = batch_of_arrays(lattice * size, labels)
    data = finite_set([batch], Settings())
    start = [0] * width
    result = fit(data.values, data.positive, mode=mode, eta=eta, start=start, max_steps=20_000)
    model = import_model(export_model(model_of(result, data, eta, True)), Limits())
    predicted = np.array([prediction.label for prediction in model.predict(batch)])
    assert (predicted != labels).sum() == result.mistakes
    assert result.separated == (size == 1)


def test_batches_of_any_shape_gather_into_one_table():
    batches = [
        batch_of([Sample({"b": 1}, "Yes")]),
        batch_of([Sample({"a": 2, "b": None}, "no", weight=3), Sample({"c": 4}, "yes")]),
    ]
    data = finite_set(batches, Settings(classes="open"))
    assert (data.names, data.classes) == (["b", "a", "c"], ["no", "Yes"])
    assert data.values.tolist() == [[1, 0, 0], [0, 2, 0], [0, 0, 4]]
    assert (data.positive.tolist(), data.weights.tolist()) == ([True, False, True], [1, 3, 1])


def test_a_set_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(fit_set, "MOST_VALUES", 10)
    with pytest.raises(TooLarge, match="at most 10 values"):
        finite_set([batch_of_arrays(CORNERS, XOR)] * 2, Settings())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"values": [[math.nan, 0]] * 4}, "must be finite"),
        ({"values": [[]] * 4}, "at least one feature"),
        ({"positive": [0, 1]}, "one label for each row"),
        ({"positive": [0, 1, 2, 0]}, "each label must be"),
        ({"mode": "both"}, "mode must be"),
        ({"eta": math.nan}, "eta must be"),
        ({"start": [1]}, r"for each feature \(2\).* but it has 1"),
        ({"start": [1, math.inf]}, "must be finite"),
    ],
)
def test_bad_arguments_are_refused_by_name(changes, message):
    with pytest.raises(InvalidInput, match=message):
        fit(**{"values": CORNERS, "positive": XOR, **changes})


def test_the_example_in_the_docstring_runs():
    failed, attempted = doctest.testmod(fit_module)
    assert (failed, attempted) == (0, 2)
