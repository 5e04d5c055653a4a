"""Missing features, new values, and whole numbers that are codes."""

import numpy as np
import pytest

from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.samples.limits import Limits
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import (
    as_cells,
    ask,
    assert_same,
    batch,
    make,
    patch,
    query,
    rare_labels,
    taught,
)

both_rules = pytest.mark.parametrize("rule", ["auto", "forest"])


def events(random, rows):
    """Only `risk` matters."""
    numbers, shops = random.normal(size=(rows, 3)), random.integers(12, size=rows)
    return [
        {"risk": risk, "noise": 50 + 10 * noise, "size": 2.0**size, "shop": f"s{shop}"}
        for (risk, noise, size), shop in zip(numbers.tolist(), shops.tolist(), strict=True)
    ], 1.3 * numbers[:, 0]


def without(row, *names):
    return {name: value for name, value in row.items() if name not in names}


def ratio(model, change):
    """Of the mean probabilities of some ordinary rows, with a change and without it."""
    rows, _ = events(np.random.default_rng(99), 500)
    changed, same = (model.predict(query(*some)) for some in (map(change, rows), rows))
    return sum(one.probabilities["1"] for one in changed) / sum(
        one.probabilities["1"] for one in same
    )


def fraud_model(rows, labels, rule, classes=("0", "1")):
    classes = classes if classes == "open" else list(classes)
    return taught(zip(rows, map(str, labels.astype(int)), strict=True), rule=rule, classes=classes)


@pytest.mark.parametrize(
    ("rule", "classes"), [("auto", ("0", "1")), ("auto", "open"), ("forest", ("0", "1"))]
)
def test_a_new_value_or_a_gap_that_never_mattered_leaves_a_rare_class_as_likely(rule, classes):
    random = np.random.default_rng(0)
    rows, odds = events(random, 15_000)
    model = fraud_model(rows, rare_labels(random, odds), rule, classes)
    assert 0.75 < ratio(model, lambda row: row | {"shop": "new"}) < 1.33
    assert 0.75 < ratio(model, lambda row: without(row, "noise", "size") | {"shop": "new"}) < 1.33
    assert 0.75 < ratio(model, lambda row: without(row, "shop")) < 1.33
    model.learn(batch((rows[0] | {"shop": "new"}, "0")))
    assert 0.75 < ratio(model, lambda row: row | {"shop": "new"}) < 1.33


@both_rules
def test_where_being_new_or_missing_matters_that_is_learned_and_explained(rule):
    random = np.random.default_rng(1)
    rows, odds = events(random, 15_000)
    new, gone = random.random((2, len(rows))) < 0.04
    for at in np.flatnonzero(new):
        rows[at]["shop"] = f"once{at}"
    for at in np.flatnonzero(gone):
        del rows[at]["noise"]
    model = fraud_model(rows, rare_labels(random, odds + 2.5 * new + 2.5 * gone), rule)
    assert 4 < ratio(model, lambda row: row | {"shop": "new"}) < 16
    assert 4 < ratio(model, lambda row: without(row, "noise")) < 16
    assert 0.75 < ratio(model, lambda row: without(row, "size")) < 1.33
    made = ask(model, {"risk": 0.0, "size": 1.0, "shop": "new"}, explain=True)
    assert {one.feature for one in made.contributions[:2]} == {"shop (new)", "noise (missing)"}


def coded(rows, classes=2, seed=2):
    """Two columns of codes, and a quantity."""
    random = np.random.default_rng(seed)
    codes, quantity = random.zipf(1.2, (2, rows)) % [[150], [20]], random.normal(size=rows)
    odds = sum(2 * random.normal(size=(150, classes))[column] for column in codes)
    odds[:, 0] += quantity
    labels = (odds + random.gumbel(size=odds.shape)).argmax(axis=1)
    return batch_of_arrays(np.c_[random.permutation(900)[codes.T], quantity], labels)


@pytest.mark.parametrize(("rule", "classes"), [("auto", 2), ("auto", 4), ("forest", 2)])
def test_codes_are_learned_about_as_well_as_declared_categories(rule, classes):
    errors = []
    for types in ({}, {"x0": "category", "x1": "category"}):
        model = make(rule=rule, types=types, classes="open" if classes > 2 else None)
        model.learn(coded(8000, classes))
        errors.append(model.report().error.total)
    assert errors[0] < errors[1] + 0.02


def test_whole_quantities_get_no_codes_and_lose_nothing():
    random = np.random.default_rng(3)
    values = random.integers(100, size=(10_000, 3)).astype(float)
    labels = (values @ [0.04, -0.02, 0] - 1 + random.logistic(size=len(values)) > 0).astype(int)
    whole, fractions = make(window=5000), make(window=5000)
    whole.learn(batch_of_arrays(values, labels))
    fractions.learn(batch_of_arrays(values + 0.5, labels))
    assert whole.report().metrics.log_loss < fractions.report().metrics.log_loss + 0.001
    assert not any(curve.codes for curve in whole.weights().curves.values())


def test_whole_numbers_that_never_recur_take_little_memory():
    random, model = np.random.default_rng(4), make()
    model.learn(batch_of_arrays(np.arange(20_000.0)[:, None], random.integers(2, size=20_000)))
    assert model.report().bytes < 50_000


def test_codes_do_not_depend_on_batches_forms_or_saving():
    rows, whole, parts = coded(3000, 3), make(classes="open"), make(classes="open")
    whole.learn(rows)
    for turn, start in enumerate(range(0, 3000, 333)):
        part = rows_of(rows, start, min(start + 333, 3000))
        parts.learn(as_cells(part) if turn % 2 else part)
        parts = import_model(export_model(parts), Limits()) if turn % 3 else parts
    assert_same(whole, parts)
    assert whole.weights().curves["x0"].codes


def test_ignoring_a_feature_frees_its_codes_and_keeps_the_others():
    model = make()
    model.learn(coded(3000))
    before, size = model.weights().curves, model.report().bytes
    patch(model, ignore=["x0"])
    after = unpack_model(pack_model(model)).weights().curves
    assert "x0" not in after
    assert after["x1"].codes == before["x1"].codes != {}
    assert model.report().bytes < size - 10_000


@pytest.mark.parametrize(("offset", "spread"), [(1e9, 1), (1.7e9, 30), (-1000, 1e-6)])
def test_a_forest_does_not_care_about_an_offset(offset, spread):
    values = np.random.default_rng(5).uniform(-1, 1, (3000, 2))
    labels = ((values[:, 0] > 0) ^ (values[:, 1] > 0)).astype(int)
    values = offset + spread * values
    values[0] = 0  # A first value need not be like the rest.
    model = make(rule="forest")
    model.learn(batch_of_arrays(values, labels))
    assert model.report().error.rolling < 0.04


def test_a_forest_does_not_take_a_missing_number_for_a_very_low_one():
    values = np.random.default_rng(6).normal(size=(3000, 2))
    model = make(rule="forest")
    model.learn(batch_of_arrays(values, (values[:, 0] < -1.5).astype(int)))
    assert ask(model, {"x0": -2.5, "x1": 0}).probability > 0.9
    assert ask(model, {"x1": 0}).probability < 0.2
