"""What a sender is told about new features, whether samples come together or one by one."""

import random
import uuid

import pytest

from dogvane.features.notes import Newcomers
from dogvane.features.schema import Schema
from dogvane.samples.limits import Limits
from dogvane.settings import Settings
from tests.support.models import query


def told(name, values, size):
    rows = [{name: value, "amount": 0.5} for value in values]
    newcomers = Newcomers(Schema(Settings(), Limits()).check(query(rows[0])))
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
        ("row", list(range(30)), ("an id", "'ignore'")),
        ("order.id", drawn(lambda r: r.getrandbits(60), 30), ("an id", "'ignore'")),
        ("store_id", drawn(lambda r: r.randrange(5), 30), ("a code", "'types'")),
        ("zip", drawn(lambda r: r.randrange(10_000, 99_999), 30), ("a code", "'types'")),
        ("price", drawn(lambda r: f"{r.random():.2f}", 30), ("numbers as strings",)),
        ("at", ["", *(f"2024-03-{day:02}" for day in range(1, 30))], ("like time", "'types'")),
        ("note", ["hi", *["one two three four"] * 30], ("like text", "'types'")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doubtful_feature_gets_one_note(name, values, words, size):
    (note,) = told(name, values, size)
    assert all(word in note for word in (repr(name), *words))


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    "make",
    [
        lambda r: f"shop{r.randrange(5000)}",
        lambda r: r.choice(["NZ", "DE"]),
        lambda r: r.randrange(10**6),
        lambda r: r.random(),
    ],
)
def test_an_ordinary_feature_gets_none(make, size):
    assert told("value", drawn(make, 300), size) == []
