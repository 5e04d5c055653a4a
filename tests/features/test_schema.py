"""The schema, as ingest uses it: apart from any model, and stored as what each batch adds."""

import random
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from dogvane.errors import DogvaneError, InvalidSample, InvalidSettings
from dogvane.features.schema import Growth, Schema, settings_for
from dogvane.samples.batch import Batch, Dense, Labels
from dogvane.samples.limits import Limits
from dogvane.settings import Settings
from tests.support.models import batch, payments, query


def grown(*batches, limits=None, **settings):
    schema = Schema(Settings(**settings), limits or Limits())
    for rows in batches:
        if growth := schema.check(rows):
            schema.extend(msgspec.msgpack.decode(msgspec.msgpack.encode(growth), type=Growth))
    return schema


@pytest.mark.parametrize("limits", [Limits(), Limits(max_features=6)])
def test_a_batch_grows_it_as_its_rows_would(limits):
    rows = payments(200, classes="abcd")
    whole = grown(batch(*rows), classes="open", limits=limits)
    assert whole.whole() == grown(*map(batch, rows), classes="open", limits=limits).whole()
    assert whole.check(batch(*rows)) is None


def test_the_quick_check_says_what_the_whole_one_says(monkeypatch):
    rng, usual = random.Random(0), {"n": 1.5, "c": "x", "d": "y", "t": "2024-03-01T22:15Z", "i": 1}
    odd = [None, 3, 0.5, "word", 2**60, list("abcdefghi"), {"in": "x"}]
    settings = {
        "types": {"d": "category", "t": "time"},
        "ignore": ["i"],
        "limits": Limits(max_features=8),
    }
    schema, cases = grown(batch((usual, 1), (usual, 1)), **settings), []
    for _ in range(400):
        rows = [(usual, 1)] * rng.choice([0, 1, 60])
        changed = usual | {rng.choice([*usual, "new"]): rng.choice(odd)}
        rows.insert(rng.randint(0, len(rows)), (changed, 1))
        cases.append(batch(*rows))

    def outcome(case):
        leniently = schema.check(case, lenient=True)
        try:
            return leniently, schema.check(case)
        except DogvaneError as error:
            return leniently, str(error)

    quick = list(map(outcome, cases))
    assert 40 < sum(schema._is_familiar(case.features, False) for case in cases) < 350
    monkeypatch.setattr(Schema, "_is_familiar", lambda *_: False)
    assert quick == list(map(outcome, cases))


def test_checking_changes_nothing_and_a_copy_is_apart():
    schema = grown(query({"a": None}))
    before, twin = schema.whole(), schema.copy()
    twin.extend(schema.check(query(*[{"a": "x"}, [None, 2]] * 2)))
    assert schema.whole() == before
    assert twin.whole() == Growth(2, [("a", "category"), ("x1", "number")])


def test_beyond_brings_another_schema_level():
    ahead, behind = (
        grown(batch(*payments(80, classes="abc")), classes="open"),
        grown(classes="open"),
    )
    ahead.declare({"zip": "category"})
    behind.extend(ahead.beyond(behind))
    assert behind.whole() == ahead.whole()
    assert ahead.beyond(behind) is None


def test_only_a_patch_replaces_a_settled_type():
    schema = grown(query({"seen": 1, "missing": None}, {"seen": 2}))
    with pytest.raises(InvalidSettings, match="'seen'"):
        schema.declare({"other": "text", "seen": "category"})
    assert schema.type_of("other") is None
    schema.declare({"missing": "text", "seen": "number"})
    assert schema.type_of("missing") == "text"


@pytest.mark.parametrize(("classes", "code"), [(None, 2), (["a", "b", "c"], 3)])
def test_a_code_beyond_the_classes_names_its_row(classes, code):
    rows = Batch(Dense(np.ones((3, 1))), Labels(np.array([0, code, 1], np.uint8)))
    with pytest.raises(InvalidSample, match=f"sample 2: the label is {code}"):
        grown(rows, classes=classes)


def test_a_first_label_that_is_a_name_opens_the_classes():
    assert settings_for(batch(([1], "spam"), ([1], 1))) == {"classes": "open"}
    assert settings_for(batch(([1], 1), ([1], "spam"))) == {}


def test_it_does_not_import_numba():
    code = "import sys, dogvane.features.schema; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
