"""Events with objects and lists in them."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from dogvane.errors import InvalidSample, TooLarge
from dogvane.samples.nested import DEEPEST, LONGEST_LIST, flattened
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import Sample, batch_of
from tests.support import strategies
from tests.support.models import assert_same, batch, make, taught
from tests.support.rows import features_in
from tests.support.strategies import quick

ISO = "2024-03-01T22:15:00"


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("event", "names"),
    [
        ({"order": {"total": 12.5, "ship": {"to": "NZ"}}}, ["order.total", "order.ship.to=NZ"]),
        ({"tags": ["t2", "t1", "t2"], "none": [], "empty": {}}, ["tags=t1", "tags=t2"]),
        ({"v": [0.1, None, True]}, ["v.0", "v.2"]),
        ({"features": {"beta": 1}}, ["features.beta"]),
        ({"tags": ["four words or more", ISO]}, [f"tags={ISO}", "tags=four words or more"]),
        ({"items": [{"n": 1}, {"sku": "x"}]}, ["items.0.n", "items.1.sku=x"]),
        ({"mixed": ["a", 1, [2]]}, ["mixed.1", "mixed.2.0", "mixed=a"]),
        (nested(DEEPEST), [".".join("a" * DEEPEST)]),
    ],
)
def test_an_event_gives_these_features(event, names):
    assert list(taught([(event, 1)]).weights().weights) == names


@pytest.mark.parametrize(
    ("value", "flat"),
    [
        (np.array([1.5, 2]), {"a.0": 1.5, "a.1": 2}),
        (np.array(["y", "x"]), {"a": ["x", "y"]}),
        ({"y", "x"}, {"a": ["x", "y"]}),
        ((np.float32(1),), {"a.0": 1}),
        (datetime.date(2024, 3, 1), {"a": ISO[:10]}),
        (pd.Timestamp(ISO + "+13:00"), {"a": ISO + "+13:00"}),
        (np.datetime64(ISO, "ns"), {"a": ISO}),
        (pd.NaT, {"a": None}),
        (np.datetime64("NaT", "ns"), {"a": None}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_pythons_own_values_are_taken(value, flat):
    assert features_in(batch(({"a": value}, 1), ({}, 1)))[0] == flat


@pytest.mark.parametrize(
    ("event", "error", "message"),
    [
        ({"a.b": 1, "a": {"b": 2}}, InvalidSample, "'a.b': two values have this name"),
        ({"v.1": 1, "v": [1, 2]}, InvalidSample, "'v.1': two values"),
        (nested(DEEPEST + 1), InvalidSample, f"nested too deeply: the most is {DEEPEST}"),
        ({"v": [0] * (LONGEST_LIST + 1)}, TooLarge, "'v': the list has 4,097 items; .* 4,096"),
        ({"k" * 200: {"k" * 56: 1}}, InvalidSample, "longer than 256"),
        ({"a": {1: 2}}, InvalidSample, "'a': a feature's name must be a string"),
        ({"a": {1, 2}}, InvalidSample, "a set has no order"),
        ({"a": [{"b": 1e31}]}, InvalidSample, "'a.0.b': 1e\\+31 is out of range"),
    ],
)
def test_what_cannot_be_flattened_is_refused_by_name(event, error, message):
    with pytest.raises(error, match=f"sample 2, feature.*{message}") as raised:
        batch(({}, 1), (event, 1))
    assert raised.value.row == 1


def test_an_event_that_holds_itself_is_too_deep():
    event = {}
    event["again"] = event
    with pytest.raises(InvalidSample, match="too deeply"):
        flattened(event)


@quick
@given(strategies.events)
def test_a_flat_event_flattens_to_itself(event):
    try:
        flat = flattened(event)
    except InvalidSample:
        return  # It has one name twice.
    assert flattened(flat) == flat


@pytest.mark.parametrize("first", [["one two three four"], "one two three four", ISO])
def test_a_name_that_is_now_a_set_and_now_a_string_is_typed_however_rows_are_split(first):
    values = [first, "a b c d e", ["f g h i", "j"], [], ISO, "j"]
    whole = batch_of([Sample({"x": value, "n": n}, n % 2) for n, value in enumerate(values)])
    at_once, by_rows = make(), make()
    at_once.learn(whole)
    for row in range(len(whole)):
        by_rows.learn(rows_of(whole, row, row + 1))
    assert_same(at_once, by_rows)
