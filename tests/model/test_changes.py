"""Patches and rollbacks."""

import numpy as np
import pytest

from dogvane.errors import Conflict, InvalidSettings
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.rules import registry
from tests.support.models import RULES, ask, batch, gaussian_batch, make, patch, payments, taught


def copy_of(model):
    return unpack_model(pack_model(model))


def test_a_patched_rate_applies_to_the_next_sample():
    model = taught([([1, 0], 1)], rule="standard", bias=False)
    patch(model, eta=2)
    model.learn(batch(([0, 1], 0)))
    report = model.report()
    assert (report.weights, report.version, report.settings["eta"]) == ([1, -2], 3, 2)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("old", "new"), [(300, 70), (70, 300), (1000, 1)])
def test_a_patched_window_keeps_the_newest_rows(rule, old, new):
    model, always = make(rule=rule, window=old), make(rule=rule, window=new)
    for each in (model, always):
        each.learn(gaussian_batch(450))
    patch(model, window=new)
    model = copy_of(model)
    for each in (model, always):
        each.learn(gaussian_batch(max(new - old, 0) + 3, seed=1))
    assert model.report().error == always.report().error
    assert model.report().metrics.log_loss == pytest.approx(always.report().metrics.log_loss)


@pytest.mark.parametrize("width", [2, 5])
def test_current_pins_the_weights_of_the_moment(width):
    model = make(rule="normalized", reference=[1] * width, window=100)
    model.learn(gaussian_batch(50, width))
    patch(model, reference="current")
    pinned = model.report()
    assert (pinned.angle, "reference" in pinned.settings) == (0, False)
    model = copy_of(model)
    model.learn(gaussian_batch(500, width, axis=1))
    a, b = pinned.weights, model.report().weights
    cosine = np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)
    assert np.cos(model.report().angle) == pytest.approx(cosine)


@pytest.mark.parametrize(
    "changes", [{"eta": 0.1}, {"reference": [1, 2, 3]}, {"types": dict.fromkeys("abcde", "text")}]
)
def test_a_refused_patch_changes_nothing(changes):
    model = taught([([1, 2], 1)], max_features=4)
    before = pack_model(model)
    with pytest.raises(InvalidSettings):
        patch(model, window=5, **changes)
    assert pack_model(model) == before


def test_a_patch_types_an_unseen_feature():
    model = taught([({"zip": None}, 1)])
    patch(model, types={"zip": "category"})
    model.learn(batch(({"zip": 1234}, 1)))
    assert copy_of(model).report().feature_names == ["zip=1234"]


@pytest.mark.parametrize("rule", RULES)
def test_after_a_rollback_it_goes_on_as_the_snapshot_would_but_counters_do_not_rewind(rule):
    annealed = {"anneal": {"after": 5000}} if "anneal" in registry.RULES[rule].takes else {}
    model = make(rule=rule, **annealed)
    model.learn(gaussian_batch(10_001, 3))
    snapshot = copy_of(model)
    model.learn(gaussian_batch(3000, 3, separation=-4))
    model.reject()
    poisoned, history = model.report(), model.history()
    model.rollback(snapshot)
    report = model.report()
    assert (report.version, report.samples, report.rejected) == (13_002, 13_001, 1)
    assert (report.mistakes, model.history()) == (poisoned.mistakes, history)
    model = copy_of(model)
    for each in (model, snapshot):
        each.learn(gaussian_batch(1500, 3, seed=1))
    ours, theirs = model.report(), snapshot.report()
    for key in ("weights", "bias", "angle", "rotation", "metrics"):
        assert getattr(ours, key) == getattr(theirs, key)
    assert (ours.error.rolling, ours.drift.armed) == (theirs.error.rolling, theirs.drift.armed)


@pytest.mark.parametrize("rule", RULES)
def test_a_rollback_forgets_words_but_keeps_the_schema_and_the_patches(rule):
    rows = payments(300, classes="abcde")
    model = taught(rows[:50], rule=rule, classes="open", max_features=200)
    snapshot = copy_of(model)
    model.learn(batch(*rows[50:], ({"late": "value"}, "z")))
    patch(model, window=20, reference="current")
    schema = model.schema.whole()
    model.rollback(snapshot)
    assert (model.schema.whole(), model.settings.window) == (schema, 20)
    assert "late=value" not in model.weights().weights
    assert ask(model, rows[0][0]).score == ask(snapshot, rows[0][0]).score
    assert model.report().angle > 0
    model = copy_of(model)
    model.learn(batch(*[({"late": "value"}, "z")] * 200))
    assert ask(copy_of(model), {"late": "value"}).label == "z"


@pytest.mark.parametrize("other", [{"rule": "standard"}, {"max_features": 9}, {}])
def test_a_snapshot_of_another_model_is_refused(other):
    model = taught([({"a": 1}, 1)] * 2)
    before = pack_model(model)
    with pytest.raises(Conflict, match="snapshot"):
        model.rollback(taught([({"a": 1 if other else "word"}, 1)] * 2, **other))
    assert pack_model(model) == before
