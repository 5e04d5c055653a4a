"""What a sender is told about new features, whether samples come together or one by one."""

import random
import uuid

import pytest

from dogvane.features.notes import Newcomers, sprawl
from dogvane.features.schema import Schema
from dogvane.samples.limits import Limits
from dogvane.settings import Settings
from tests.support.models import query


def told(name, values, size):
    rows = [{name: value, "amount": 0.5} for value in values]
    newcomers = Newcomers(Schema(Settings(), Limits()).check(query(*rows[:2])))
    parts = [query(*rows[start : start + size]) for start in range(0, len(rows), size)]
    notes = [note for part in parts for note in newcomers.observe(part)]
    assert not newcomers.watched
    return notes


def drawn(make, count):
    rng = random.Random(0)
    return [make(rng) for _ in range(count)]


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("ref", drawn(lambda r: str(uuid.UUID(int=r.getrandbits(128))), 30), ("an id", "'ignore'")),
        ("ref", [f"r{n}" for n in range(30)], ("an id", "'ignore'")),
        ("ref", drawn(lambda r: "".join(r.choices("klmnop", k=12)), 250), ("an id", "'ignore'")),
        ("ref", [f"r{n - (n % 100 == 1)}x" for n in range(600)], ("an id", "'ignore'")),
        ("created", [1_767_225_600 + 977 * n for n in range(30)], ("since 1970", "'types'")),
        ("card", drawn(lambda r: f"c{r.randrange(300)}", 600), ("coming back", "'entities'")),
        ("card", drawn(lambda r: f"c{r.randrange(5000)}", 600), ("coming back", "'entities'")),
        ("row", list(range(30)), ("an id", "'ignore'")),
        ("order.id", drawn(lambda r: r.getrandbits(60), 30), ("an id", "'ignore'")),
        ("store_id", drawn(lambda r: r.randrange(5), 30), ("a code", "'types'")),
        ("zip", drawn(lambda r: r.randrange(10_000, 99_999), 30), ("a code", "'types'")),
        ("price", drawn(lambda r: str(r.randrange(5000)), 30), ("numbers as strings",)),
        ("price", ["N/A", *(f"{7.5 * n:g}" for n in range(30))], ("{'price': 'number'}",)),
        ("cents", drawn(lambda r: str(r.randrange(2000)), 30), ("{'cents': 'number'}",)),
        ("at", ["25/3/2026 7:10"] * 30, ("gives no weekday",)),
        (
            "at",
            ["never", "never", *(f"2024-03-{day:02}" for day in range(1, 30))],
            ("like time", "'types'"),
        ),
        ("note", ["hi", "hi", *["one two three four"] * 30], ("like text", "'types'")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_a_doubtful_feature_gets_one_note(name, values, words, size):
    (note,) = told(name, values, size)
    assert all(word in note for word in (repr(name), *words))


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    "make",
    [
        lambda r: f"shop{r.randrange(60)}",
        lambda r: r.choice(["NZ", "DE"]),
        lambda r: r.randrange(10**6),
        lambda r: r.random(),
    ],
)
def test_an_ordinary_feature_gets_none(make, size):
    assert told("value", drawn(make, 600), size) == []


@pytest.mark.parametrize("size", [1, 300])
@pytest.mark.parametrize(
    ("row", "told_of"),
    [
        (lambda n: {"amount": 1, "items": {f"{n * 7919:x}": 1}}, ["'items."]),
        (lambda n: {"amount": 1, f"request_{n}": "ok"}, ["'request_"]),
        (lambda n: {"kind": "a", "v": [0.5] * 1100} if n < 3 else {"kind": "a"}, []),
    ],
    ids=["nested", "flat", "a vector"],
)
def test_names_that_are_new_on_every_row_get_one_note(row, told_of, size):
    schema, notes = Schema(Settings(), Limits()), []
    for start in range(0, 1200, size):
        batch = query(*map(row, range(start, start + size)))
        if growth := schema.check(batch):
            notes += sprawl(growth, schema, batch)
            schema.extend(growth)
    for note, name in zip(notes, told_of, strict=True):
        assert name in note
        assert "'ignore'" in note


def test_features_with_the_same_remark_share_one_note():
    rows = [{f"ref{column}": f"r{n}" for column in range(20)} for n in range(30)]
    newcomers = Newcomers(Schema(Settings(), Limits()).check(query(*rows)))
    (note,) = newcomers.observe(query(*rows))
    assert "and 15 more: each looks like an id" in note
