import json

import pytest

from dogvane.errors import InvalidInput
from dogvane.features.schema import Schema
from dogvane.formats.files import json_objects
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import Settings
from tests.support.rows import features_in


def lines(*objects):
    return "".join(json.dumps(one) + "\n" for one in objects)


def sample(label=1, **features):
    return {"features": features, "label": label}


@pytest.mark.parametrize("size", [8, 64, 2**18])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("array", [True, False])
def test_samples_are_read_wherever_the_buffer_ends(read, monkeypatch, size, indent, array):
    monkeypatch.setattr(json_objects, "_READ_CHARACTERS", size)
    given = [
        {"features": {"a": 1.25, "s": 'x]},"\n'}, "label": "yes", "weight": 2},
        {"features": {"b": 12345678, "s": "007"}, "label": False, "id": "k"},
    ]
    parts = [json.dumps(one, indent=indent) for one in given]
    file = read(f"// a long remark\n[{','.join(parts)}]" if array else "\n".join(parts))
    assert file.features == [one["features"] for one in given]
    assert (file.labels, file.weights) == ([1, 0], [2, 1])


def test_a_feature_is_text_by_all_its_values_and_the_model_is_told(read):
    file = read(lines(sample(note="ok"), sample(note="are you there yet")))
    assert file.settings == {"types": {"note": "text"}}
    assert (
        read(lines(sample(note="are you there yet"), sample(note="ok"))).settings == file.settings
    )


def test_samples_take_a_models_spellings_and_the_flags(read):
    known = Schema(Settings(feature_names=["amount"]), Limits())
    given = lines({"features": {"Amount": "n/a", "user": 7}, "y": 0, "at": 5}, {"features": {}})
    flags = {"label": "y", "ignore": ("USER", "at"), "missing": ("n/a",), "skip_unlabelled": True}
    assert read(given, schema=known, **flags).features == [{"amount": None}]


def test_flat_objects_may_gain_keys_and_ignored_ones_may_be_nested(read):
    given = lines({"a": 1, "label": "x", "meta": {}}, {"A": True, "b": "red", "Label": "y"})
    file = read(given, ignore=("meta",))
    assert file.features == [{"a": 1, "b": None}, {"a": 1, "b": "red"}]
    assert file.labels == ["x", "y"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "no rows"),
        ("[[1, 0]]", "line 1: a row must be an object"),
        ('[\n{"a": 1, "label": 1}', "line 1: the list .* never closed"),
        ('{"a": 1, "label": 1}\n{"a": 1,\n"label"}', "line 3: it is not valid JSON"),
        ('{"a": 1, "label": 1}\n{"a": 1', "line 2: it is not valid JSON"),
        ('{"a": ' + "[" * 100_000, "line 1: it is nested too deeply"),
        ('{"features": [%s], "label": 1}' % ("9" * 5000), "line 1: a number has too many digits"),
        (lines({"a": [1], "label": 1}, {"a": [2]}), "line 2: there is no key 'label'.*--label"),
        (lines(sample(a=1), sample(a=json.loads("[" * 40 + "]" * 40))), "line 2, column .*deeply"),
        (lines({"a": "\ud800", "label": 1}), "line 1, column 'a'.*surrogate"),
        (lines(sample(a=1), sample(a=1e200)), "line 2, column 'a'.*out of range"),
        (lines(sample(a="tbd"), sample(a=1), sample(a=2)), "line 1, column 'a'.*--missing tbd"),
        (lines(sample(a=1), sample([1], a=1)), "line 2, column 'label'"),
        (lines(sample(a=1), {**sample(a=1), "wieght": 2}), "line 2: the key 'wieght'"),
        (lines(sample(a=1), {"label": 1}), "line 2: the key 'features' is missing"),
        (lines(*({"features": [1] * n, "label": 1} for n in (2, 3))), "line 2: it has 3 features"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_json_file_is_refused_at_its_line(read, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)


EVENTS = [
    {"card": {"bin": "411111", "ok": True}, "at": "2026-03-02T22:15:00+13:00", "tags": ["b", "a"]},
    {"card": {"bin": "550000", "ok": False}, "at": "2026-03-03", "tags": [], "v": [0.5, 2]},
]


@pytest.mark.parametrize("wrapped", [True, False])
def test_nested_events_give_the_features_that_they_give_over_http(read, wrapped):
    rows = [sample(**e) if wrapped else e | {"Label": 1} for e in EVENTS]
    file = read(lines(*rows))
    assert file.features == features_in(batch_of([Sample(event, 1) for event in EVENTS]))
    kinds = {"at": "time", "card.bin": "category", "card.ok": "number", "tags": "category"}
    assert file.types == kinds | {"v.0": "number", "v.1": "number"}


def test_the_label_and_what_is_ignored_may_lie_deep(read):
    given = lines({"a": 1, "Meta": {"by": {"x": 1, "y": 2}, "kept": 3}, "outcome": {"is": "bad"}})
    file = read(given, label="outcome.is", ignore=("meta.by",))
    assert (file.features, file.labels) == ([{"a": 1, "Meta.kept": 3}], ["bad"])
    assert file.settings["ignore"] == ["Meta.by"]


def test_dates_in_samples_are_settled_by_the_whole_file_or_by_the_flag(read):
    unclear = lines(*(sample(card={"at": at}) for at in ("5/4/2026", "never", "5/6/2026")))
    with pytest.raises(InvalidInput, match=r"line 1, column 'card.at'.*--dates day-first"):
        read(unclear)
    assert read(unclear, dates="day-first").column("card.at")[0] == "2026-04-05"
    file = read(unclear + lines(sample(card={"at": "5/14/2026"})))
    assert file.column("card.at") == ["2026-05-04", "never", "2026-05-06", "2026-05-14"]
    assert file.types == {"card.at": "time"}


def test_strings_in_samples_are_typed_as_a_column_of_them_is(read):
    pairs = [("NaT", "P1D"), ("NaT", "P2D"), ("NaT", "P3D"), ("2026-05-04", "P4D")]
    file = read(lines(*(sample(at=at, took=took) for at, took in pairs)))
    assert file.types == {"at": "time", "took": "number"}
    assert file.settings == {"types": {"took": "number"}}
