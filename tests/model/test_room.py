"""A model's size follows what it has seen, stays within its limit, and can be given back."""

import numpy as np
import pytest

from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from tests.support.models import (
    LINEAR_RULES,
    RULES,
    ask,
    assert_same,
    batch,
    make,
    patch,
    payments,
    taught,
)

every_rule = pytest.mark.parametrize("rule", RULES)


def texts(rows, classes, seed=0):
    """Twenty words each, of which one tells the class."""
    random, pairs = np.random.default_rng(seed), []
    for label in random.integers(classes, size=rows):
        words = [f"w{n}" for n in random.integers(100_000, size=19)]
        pairs.append(({"text": " ".join([f"k{label}", *words])}, f"c{label}"))
    return pairs


def test_a_rare_word_costs_about_as_much_among_many_classes_as_among_few():
    few, many = (len(pack_model(taught(texts(2000, n), classes="open"))) for n in (3, 24))
    assert many < 3 * few


@every_rule
@pytest.mark.slow
def test_at_its_limit_a_model_says_so_and_goes_on_learning(rule):
    most = 12 * 2**20
    model = make(rule=rule, classes=[f"c{n}" for n in range(4)], max_bytes=most)
    model.learn(batch(*texts(6000, 4)))
    report = model.report()
    assert model.engine.nbytes() <= most
    assert any("--max-model-bytes" in warning for warning in report.warnings)
    assert report.error.rolling < 0.3
    assert_same(import_model(export_model(model), model.limits), model)


@every_rule
def test_an_ignored_feature_gives_back_its_weights_and_counts_no_more(rule):
    model = taught(payments(400), rule=rule)
    before = model.engine.nbytes()
    patch(model, ignore=["note", "country"])
    assert model.engine.nbytes() < before
    model.learn(batch(*payments(400, seed=1)))
    assert not [n for n in model.weights().weights if n.startswith(("note", "country"))]
    plain, told = (ask(model, {"amount": 140.0, **more}) for more in ({}, {"country": "c1"}))
    assert plain.score == told.score
    assert_same(unpack_model(pack_model(model)), model)


@every_rule
def test_a_rollback_brings_back_neither_an_ignored_feature_nor_a_removed_class(rule):
    pairs = [({"x": n, "leak": f"is {name}"}, name) for n, name in enumerate(["a", "bb", "b"])]
    model = taught(pairs * 50, rule=rule, classes="open")
    snapshot = unpack_model(pack_model(model))
    patch(model, ignore=["leak"], remove_classes=["bb"])
    model.rollback(snapshot)
    assert {name: list(of.weights) for name, of in model.weights().classes.items()} == {
        "a": ["x"],
        "b": ["x"],
    }
    model.learn(batch(*pairs[::2] * 200))
    assert [ask(model, {"x": x}).label for x in (0, 2)] == ["a", "b"]


@pytest.mark.parametrize("rule", LINEAR_RULES)
def test_removing_a_class_leaves_the_others_as_they_were(rule):
    asked = np.random.default_rng(0).normal(size=(300, 3)).tolist()
    model = taught([(row, "abc"[np.argmax(row)]) for row in asked], rule=rule, classes="open")
    before = [ask(model, features).label for features in asked]
    patch(model, remove_classes=["b"])
    after = [ask(model, features).label for features in asked]
    assert set(after) == {"a", "c"}
    assert all(old in ("b", new) for old, new in zip(before, after, strict=True))
