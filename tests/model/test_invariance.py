"""A model depends on its rows alone: not on batches, forms, or saving and loading between them."""

from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dogvane.features import lookup
from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.model.kernels import Kernels, kernels_of
from dogvane.model.model import warm_up
from dogvane.rules import registry
from dogvane.samples.batch import Batch, Dense, cells_of_table
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import (
    RULES,
    as_cells,
    assert_same,
    batch,
    gaussian_batch,
    gaussians,
    make,
    payments,
    query,
    taught,
)

seeded = settings(derandomize=True, deadline=None, max_examples=40)
DETOURS = (
    lambda model: model,
    lambda model: unpack_model(pack_model(model)),
    lambda model: import_model(export_model(model), model.limits),
)


def pieces(random, rows):
    cuts = random.integers(0, rows, random.choice([1, 5, 25]))
    return pairwise(sorted({0, 1, 2, rows, *cuts.tolist()}))


@seeded
@given(
    seed=st.integers(0, 10**6),
    rule=st.sampled_from(RULES),
    classes=st.sampled_from([None, ["a", "b"], ["a", "b", "c"], "open"]),
    max_features=st.sampled_from([5, 60, 65_536]),
    window=st.sampled_from([1, 7, 100]),
    bias=st.booleans(),
    reference=st.sampled_from([None, {"amount": 1, "country=c9": -2}]),
)
@pytest.mark.slow
def test_any_split_of_mixed_rows_gives_the_same_model(seed, classes, **chosen):
    names = list("abcde") if classes == "open" else classes or (0, 1)
    rows, random = payments(300, seed, names), np.random.default_rng(seed)
    whole, parted = taught(rows, classes=classes, **chosen), make(classes=classes, **chosen)
    for start, stop in pieces(random, len(rows)):
        parted.predict(query(*(row[0] for row in rows[start : stop + 3])), explain=True)
        parted.learn(batch(*rows[start:stop]))
        parted.report()
        parted = DETOURS[random.choice(3, p=[0.6, 0.3, 0.1])](parted)
    assert_same(whole, parted)


@seeded
@given(
    seed=st.integers(0, 10**6),
    rule=st.sampled_from(RULES),
    width=st.sampled_from([1, 2, 3, 8, 9, 32, 45, 600]),
    holes=st.sampled_from([0, 0.01, 0.97]),
    classes=st.sampled_from([None, "open"]),
)
@pytest.mark.slow
def test_any_form_of_numbers_gives_the_same_model(seed, rule, width, holes, classes):
    random = np.random.default_rng(seed)
    values, labels = gaussians(1500 if width < 40 else 300, width, seed=seed)
    values[random.random(values.shape) < holes] = np.nan
    values = values.astype(np.float32)
    values.setflags(write=False)
    names, order = [f"x{i}" for i in range(width)], random.permutation(width)
    listed = batch_of_arrays(values, labels, random.choice([1, 2.5], len(labels)))
    forms = [
        listed,
        replace(listed, features=Dense(values.astype(np.float64))),
        replace(listed, features=Dense(values, tuple(names))),
        replace(listed, features=Dense(values[:, order].copy(), tuple(names[i] for i in order))),
        as_cells(listed),
    ]
    whole, parted = make(rule=rule, classes=classes), make(rule=rule, classes=classes)
    whole.learn(listed)
    for start, stop in pieces(random, len(labels)):
        parted.learn(rows_of(forms[random.integers(5) if start else 0], start, stop))
        parted = DETOURS[random.choice(2, p=[0.8, 0.2])](parted)
    assert_same(whole, parted)
    asked = [whole.predict(rows_of(form, 0, 20), explain=True) for form in forms]
    assert all(other == asked[0] for other in asked)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.slow
def test_a_wide_model_with_alarms_is_the_same_in_any_split(rule):
    random = np.random.default_rng(1)
    values, labels = gaussians(12_000, separation=2)
    labels[9000:] ^= 1
    ids = random.integers(0, 9000, len(labels))
    rows = [
        ({"x": x, "id": f"i{i}"}, int(y)) for (x, _), i, y in zip(values, ids, labels, strict=True)
    ]
    everything = batch(*rows)
    whole, parted = (make(rule=rule, window=200, max_features=5000) for _ in range(2))
    whole.learn(everything)
    for start, stop in pairwise([*range(0, len(rows), 777), len(rows)]):
        parted.learn(rows_of(everything, start, stop))
        parted = DETOURS[1](parted)
    assert whole.report().rotation > 0
    assert rule != "auto" or whole.alarms
    assert_same(whole, parted)


@pytest.mark.parametrize("rule", RULES)
def test_a_table_and_objects_agree_whatever_the_order_of_columns(rule):
    names, random = ["z", "m", "a"], np.random.default_rng(0)
    strings = [f"v{i}" for i in range(30)]
    string = random.integers(0, 30, (200, 3)).astype(np.int32)
    number = np.full((200, 3), np.nan)
    string[:, 1], number[:, 1] = -1, random.normal(size=200)
    pairs = [
        ({"z": strings[z], "m": float(m), "a": strings[a]}, int(m + z % 2 > 0.5))
        for (z, _, a), m in zip(string, number[:, 1], strict=True)
    ]
    table = make(rule=rule, feature_names=names)
    table.learn(Batch(cells_of_table(names, number, string, strings), batch(*pairs).labels))
    assert_same(table, taught(pairs, rule=rule, feature_names=names))


def test_lists_and_objects_may_share_a_batch():
    pairs = [({"x2": 1.0}, 1), ([1.0, None, "a"], 0), ({"b": 2.0, "x1": 4.0}, 1), ([2, 3, "b"], 1)]
    apart = make()
    for pair in pairs:
        apart.learn(batch(pair))
    assert_same(taught(pairs), apart)
    assert apart.schema.names == ["x2", "x1", "x2_", "b"]


def test_every_input_runs_on_the_kernels_that_warm_up_compiled(monkeypatch):
    warm_up()
    # These calls skip numba's check of their types, so here they are made with it.
    checked = {}
    for entry in registry.RULES.values():
        steps = entry.load().steps
        found = kernels_of(steps)
        checked[steps] = Kernels(*(kernel.__wrapped__ for kernel in found[:3]), *found[3:])
    monkeypatch.setattr("dogvane.model.engine.kernels_of", checked.get)
    monkeypatch.setattr("dogvane.features.vocabulary._look_up", lookup.look_up)
    for rule in RULES:
        model = taught(payments(50, classes="abc"), rule=rule, classes="open", reference={"a": 1})
        model.learn(*[(rows := batch(*payments(5, classes="ab"))), model.serve(rows, True)[1]])
        model = make(rule=rule, types={"x1": "category"})
        for dtype in (np.float32, np.float64):
            model.learn(batch_of_arrays(np.ones((4, 2), dtype), [0, 1, 0, 1], [1, 2, 3, 4]))
        model = make(rule=rule)
        model.learn(gaussian_batch(10))
        model.predict(gaussian_batch(1), explain=True)
        unpack_model(pack_model(model)).report()
    kernels = [
        *chain.from_iterable(one[:4] for one in checked.values()),
        lookup.look_up,
        lookup.place_keys,
    ]
    assert [len(kernel.signatures) for kernel in kernels] == [1] * len(kernels)
