"""A forest is a pure fold within its bytes, and no saved file can do harm."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from dogvane.errors import InvalidSettings, TooLarge, UnreadableModel
from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.samples.limits import Limits
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.forests import SMALL_BYTES, accuracy, forest, probabilities, quadrants
from tests.support.models import ask, assert_same, batch, patch, payments, query

GOLDEN = Path(__file__).parents[2] / "golden"


@pytest.mark.parametrize("max_bytes", [SMALL_BYTES, 512 << 20])
@pytest.mark.parametrize("classes", [None, "open"])
@pytest.mark.slow
def test_any_split_and_any_detour_give_the_same_bits(classes, max_bytes):
    rows = batch(*payments(2600, classes="abcde" if classes else (0, 1)))
    whole, parted = (forest(max_bytes, classes=classes) for _ in range(2))
    whole.learn(rows)
    cuts = {0, 1, 2, 64, 65, 1024, 2600, *np.random.default_rng(0).integers(0, 2600, 12).tolist()}
    for turn, (start, stop) in enumerate(pairwise(sorted(cuts))):
        parted.predict(rows_of(rows, start, start + 1), explain=True)
        parted.learn(rows_of(rows, start, stop))
        if turn % 3 == 1:
            parted = unpack_model(pack_model(parted))
        elif turn % 6 == 2:
            parted = import_model(export_model(parted), parted.limits)
    assert_same(whole, parted)


def test_a_row_is_scored_as_it_would_have_been_predicted():
    model, wrong = forest(classes="open"), 0
    for sample in payments(200, classes="abc"):
        wrong += ask(model, sample[0]).label != sample[1]
        model.learn(batch(sample))
    assert model.report().mistakes == wrong


def test_a_rollback_forgets_the_rows_too():
    values, labels = quadrants(1500)
    model, asked = forest(), batch_of_arrays(*quadrants(50, seed=1))
    model.learn(batch_of_arrays(values, labels))
    snapshot = unpack_model(pack_model(model))
    model.learn(batch_of_arrays(values, 1 - labels))
    model.rollback(snapshot)
    for one in (model, snapshot):
        one.learn(batch_of_arrays(*quadrants(200, seed=2)))
    assert probabilities(model, asked).tolist() == probabilities(snapshot, asked).tolist()


def kept_values(model):
    arrays = model.engine.rule.arrays()
    values, centres = arrays["window.values"], arrays["window.centres"]
    return {*(values + centres[:1].T).ravel().tolist(), *centres.ravel().tolist()}


def test_an_ignored_feature_leaves_the_window_and_the_others_stay():
    values, labels = quadrants(2700, 2)
    rows = [{"a": a, "b": b} for a, b in values.tolist()]
    pairs, model = list(zip(rows, labels.tolist(), strict=True)), forest()
    model.learn(batch(*(({"leak": 7777.0 + y} | row, y) for row, y in pairs[:2000])))
    assert 7778 in kept_values(model)
    patch(model, ignore=["leak"])
    assert not {7777, 7778} & kept_values(model)
    twin = unpack_model(pack_model(model))
    for one in (model, twin):
        one.learn(batch(*pairs[2000:2100]))
    assert accuracy(model, query(*rows[2100:]), labels[2100:]) > 0.93
    assert_same(model, twin)


def test_a_removed_class_takes_only_its_own_rows_with_it():
    values, labels = quadrants(2000, 2)
    pairs = [(row, "ab"[label]) for row, label in zip(values.tolist(), labels, strict=True)]
    model = forest(classes="open")
    model.learn(batch(*[([5, 5], "typo")] * 3, *pairs[:1500]))
    patch(model, remove_classes=["typo"])
    rows, names = zip(*pairs[1500:], strict=True)
    assert accuracy(model, query(*rows), names) > 0.95
    twin = unpack_model(pack_model(model))
    for one in (model, twin):
        one.learn(batch(*[([5, 5], "c"), *pairs[:3]] * 40))
    assert ask(model, [5, 5]).label == "c"
    assert_same(model, twin)


def test_its_size_follows_the_rows_and_stops_within_the_limit():
    rows, model, sizes = batch_of_arrays(*quadrants(15_000, 40)), forest(SMALL_BYTES), []
    for start, stop in pairwise([0, 10, 1500, 15_000]):
        model.learn(rows_of(rows, start, stop))
        sizes.append(len(pack_model(model)))
    assert sizes[0] < 0.6 * sizes[1]
    assert sizes[2] < min(1.2 * sizes[1], SMALL_BYTES)


def test_a_limit_that_is_too_small_is_named():
    with pytest.raises(InvalidSettings, match="--max-model-bytes"):
        forest(200_000)
    model = forest()
    model.learn(batch_of_arrays(*quadrants(5000)))
    with pytest.raises(TooLarge, match="--max-model-bytes"):
        import_model(export_model(model), Limits(max_bytes=SMALL_BYTES))


@pytest.mark.parametrize(
    ("name", "at", "value"),
    [
        ("window.counters", 0, 500),
        ("window.counters", 1, 200),
        ("window.counters", 2, 0),
        ("window.labels", 5, 2),
        ("window.owners", 0, 4),
        ("window.owners", 0, -5),
        ("window.last_seen", 0, -1),
        ("window.weights", 0, -1),
        ("trees.plan", 0, 0),
        ("trees.plan", 0, 10**6),
        ("trees.child", 0, 60_000),
        ("trees.child", 1, 0),
        ("trees.column", 0, 4),
        ("boosted.columns", 1, 4),
        ("frozen.columns", 1, 4),
        ("trees.cut", -1, -1e30),
        ("boosted.schedule", 0, -1),
        ("boosted.leaves", 0, 1e30),
        ("stack.covariance", 0, -1),
    ],
)
def test_a_saved_index_or_value_that_is_out_of_bounds_is_refused(name, at, value):
    model = forest()
    model.learn(batch_of_arrays(*quadrants(200)))
    document = json.loads(export_model(model))
    document["arrays"][name]["values"][at] = value
    with pytest.raises(UnreadableModel, match="corrupt"):
        import_model(json.dumps(document).encode(), model.limits)


@pytest.mark.parametrize("version", [2, 3])
def test_a_forest_of_every_format_opens_and_goes_on(version):
    kept = json.loads((GOLDEN / f"model-v{version}-forest-answers.json").read_bytes())
    model = unpack_model((GOLDEN / f"model-v{version}-forest.bin").read_bytes())
    made = model.predict(query(*kept["rows"]))
    assert [one.score for one in made] == pytest.approx(kept["scores"], abs=1e-6)
    mistakes = model.report().mistakes
    # The token is of a prediction of the other class, so only it can make this row a mistake.
    model.learn(batch((kept["rows"][0], made[0].label)), [bytes.fromhex(kept["token"])])
    assert model.report().mistakes == mistakes + 1
