"""What a vocabulary leaves out, and what it says it does not know."""

import msgspec
import numpy as np
import pytest

from dogvane.errors import InvalidSettings
from dogvane.features.fields import MOST_LISTED
from dogvane.features.pruning import pruned
from dogvane.features.schema import Schema
from dogvane.features.vocabulary import Vocabulary
from dogvane.samples.limits import Limits
from dogvane.settings import Settings
from tests.support.models import batch, query


class Features:
    def __init__(self, *rows, most=1000, edition=3, **settings):
        self.schema = Schema(Settings(**settings), Limits(most, edition=edition))
        self.vocabulary = Vocabulary(self.schema.limits, 0)
        for row in rows:
            self.learn(row)

    def learn(self, *rows):
        """The names of the last row's slots."""
        given = query(*rows)
        if growth := self.schema.check(given):
            self.schema.extend(growth)
        found = self.vocabulary.rows_of(given.features, self.schema, learning=True)
        slots = found.slots[:-1] if found.width >= 0 else found.slots[slice(*found.starts[-2:])]
        return [self.vocabulary.names[max(slot, ~slot)] for slot in slots]

    def ignore(self, *names):
        self.schema.settings = msgspec.structs.replace(self.schema.settings, ignore=list(names))

    def unknown(self, *rows):
        given = query(*rows)
        growth = self.schema.check(given)
        return self.vocabulary.rows_to_score(given.features, self.schema, growth)[1]


@pytest.mark.parametrize("rows", [1, 200])
def test_an_ignored_feature_and_its_parts_are_never_added_or_checked(rows):
    features = Features(ignore=["card", "id"], types={"id": "time"})
    for leak in (1, "a", ["b", 2], {"c": {"d": "e"}}):
        event = {"card": leak, "cards": 1, "id": "no time", "to": "NZ"}
        assert features.learn(*[event] * rows) == ["cards", "to=NZ"]
    assert features.schema.names == ["cards", "to"]


@pytest.mark.parametrize("row", [[1, 2, 3], {"x0": 1, "x1": 2, "x2": 3}, [1, 2, "c"]])
def test_a_known_feature_can_be_ignored_and_taken_up_again(row):
    features = Features(row)
    before = features.learn(row)
    features.ignore("x1")
    assert features.learn(row) == [before[0], before[2]]
    assert features.learn({"x0": 1, "x1": "no longer a number"}) == ["x0"]
    assert 1 in features.schema.idle
    features.ignore()
    assert features.learn(row) == before


def test_an_ignored_position_keeps_its_place_in_a_list():
    features = Features(ignore=["x0"])
    assert features.learn([1, 2]) == features.learn(["a", 2]) == ["x1"]


def test_dropping_a_feature_frees_its_slots_and_says_where_the_others_were():
    features = Features(
        {"a": "x", "a=b": "y", "at": "2000-01-03", "n": 1, "t": "p q r s", "z": "w"}
    )
    old = features.vocabulary.names
    features.ignore("a", "at", "n", "t")
    features.vocabulary, was = pruned(features.vocabulary, features.schema, features.schema)
    names = features.vocabulary.names
    assert names == [*features.schema.names, "a=b=y", "z=w"]
    assert [old[slot] for slot in was if slot >= 0] == ["a=b", "z", "a=b=y", "z=w"]
    assert features.learn({"z": "w", "a=b": "new"}) == ["a=b=new", "z=w"]


def test_dropping_an_id_that_filled_the_vocabulary_gives_names_back():
    features = Features(
        *[{"id": f"u{n}", "shop": "a"} for n in range(40)], {"late": 1}, most=20, edition=2
    )
    assert features.learn({"shop": "b"})[0].startswith("#")
    features.ignore("id")
    features.vocabulary, was = pruned(features.vocabulary, features.schema, features.schema)
    assert features.vocabulary.names == ["id", "shop", "shop=a", "late"]
    assert len(was) == 4
    assert features.learn({"shop": "b", "late": 2}) == ["shop=b", "late"]


def test_unknown_names_and_values_are_listed_by_row():
    known = {"amount": 1, "to": "NZ", "note": "a b c d", "tags": ["x"], "at": "2000-01-03"}
    features = Features(known, known, ignore=["leak"])
    assert features.unknown(
        known | {"note": "all new words", "at": "2000-01-04T10:00", "leak": 1, "Absent": None},
        {"Amount": 1, "to": "de", "tags": ["x", "y"], "at": "never", "more": ["p", "q"]},
        {"Note": "a b c d"},
    ) == {1: ["Amount", "at=never", "more", "tags=y", "to=de"], 2: ["Note"]}
    assert features.unknown({"amount": 2}) == {}
    assert features.unknown({"Amount": 2}) == {0: ["Amount"]}
    assert len(features.unknown(dict.fromkeys(map(str, range(99)), 1))[0]) == MOST_LISTED


def test_a_removed_class_leaves_the_others_in_order():
    schema = Schema(Settings(classes="open"), Limits())
    schema.extend(schema.check(batch(*[(np.ones(1), name) for name in ("ok", "fruad", "fraud")])))
    assert schema.remove_class("FRUAD") == 1
    assert (schema.classes, schema.class_of("fraud")) == (["ok", "fraud"], 1)
    with pytest.raises(InvalidSettings, match="'fruad', which is not among"):
        schema.remove_class("fruad")
