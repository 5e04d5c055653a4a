"""Keys, values and words that are ids cannot use up the room of real features."""

import random

import pytest

from dogvane.formats.saved.models import pack_model, unpack_model
from tests.support.models import ask, assert_same, batch, make, patch, taught


def letters(n):
    return "".join(random.Random(n).choices("abcdefghijklmnop", k=9))


FLOODS = {
    "keys": lambda n: {"seen_by": {f"u{n}": 1}},
    "keys with strings": lambda n: {"seen_by": {f"u{n}": "yes"}},
    "keys with objects": lambda n: {"seen_by": {letters(n): {"count": 1, "by": "app"}}},
    "top-level keys": lambda n: {f"request_{n}": 1},
    "top-level letters": lambda n: {letters(n): 1},
    "values": lambda n: {"seen_by": f"u{n}"},
    "words": lambda n: {"seen_by": f"sent by user {letters(n)}"},
}
REAL = [({"amount": 100 + n % 2, "to": ("NZ", "DE")[n % 2]}, n % 2) for n in range(300)]


def flooded(kind, count=3000, **settings):
    return taught([(FLOODS[kind](n), n % 2) for n in range(count)], max_features=1000, **settings)


@pytest.mark.parametrize("kind", FLOODS)
def test_real_features_that_come_after_a_flood_of_ids_get_their_own_weights(kind):
    model = flooded(kind)
    assert "feature_limit" in model.report().warning_codes
    model.learn(batch(*REAL))
    assert {"amount", "to=NZ", "to=DE"} <= model.weights().weights.keys()
    assert [ask(model, {"amount": amount}).label for amount in (100, 101)] == [0, 1]


@pytest.mark.parametrize("edition", [2, 3])
@pytest.mark.parametrize("kind", ["keys with strings", "values"])
def test_ignore_frees_the_room_also_across_a_rollback(kind, edition):
    model = flooded(kind, edition=edition)
    assert "'seen_by' has" in " ".join(model.report().warnings)
    snapshot = unpack_model(pack_model(model))
    patch(model, ignore=["seen_by"])
    assert model.engine.vocabulary.names == []
    patch(model, ignore=[])
    model.learn(batch(*REAL))
    assert "feature_limit" not in model.report().warning_codes
    assert list(model.weights().weights) == ["amount", "to=NZ", "to=DE"]
    model = unpack_model(pack_model(model))
    model.rollback(snapshot)
    assert unpack_model(pack_model(model)).engine.vocabulary.names == ["amount", "to"]


def test_the_room_is_shared_out_alike_however_the_rows_are_batched():
    rng = random.Random(0)
    rows = [(rng.choice(list(FLOODS.values()))(n) | REAL[n][0], n % 2) for n in range(300)]
    parts = make(max_features=60)
    for start in range(0, 300, 7):
        parts.learn(batch(*rows[start : start + 7]), lenient=True)
        parts = unpack_model(pack_model(parts))
    whole = make(max_features=60)
    whole.learn(batch(*rows), lenient=True)
    assert_same(whole, parts)
