"""Each form of input reaches the real server as the same samples."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dogvane_client as dc
from dogvane.formats.bodies.blocks import decode_block
from dogvane_client import records, tables
from tests.support.api import essence, gaussians

X, Y = gaussians(120)
W = np.linspace(0.5, 2, len(Y))
ROWS = [{"x0": a, "x1": b} for a, b in X.tolist()]
SAMPLES = [
    {"features": x, "label": y, "weight": w}
    for x, y, w in zip(X.tolist(), Y.tolist(), W.tolist(), strict=True)
]
FLAT = [{**row, "y": y, "w": w} for row, y, w in zip(ROWS, Y, W, strict=True)]
FORMS = {
    "a generator of samples": lambda: (iter(SAMPLES), None, None),
    "pairs": lambda: (zip(X, Y, strict=True), None, W),
    "lists": lambda: (X.tolist(), Y.tolist(), iter(W)),
    "flat dicts": lambda: (FLAT, "y", "w"),
    "an array": lambda: (X, Y, W),
    "labels of -1 and 1": lambda: (X, 2 * Y - 1, W.tolist()),
    "a column of booleans": lambda: (X, (Y > 0)[:, None], W),
    "a big-endian Fortran array": lambda: (np.asfortranarray(X.astype(">f8")), Y, W),
    "an array of objects": lambda: (X.astype(object), Y, W),
    "a frame without names": lambda: (pd.DataFrame(X), pd.Series(Y), W),
    "a frame": lambda: (pd.DataFrame(FLAT, index=range(120, 0, -1)), "y", "w"),
    "an Arrow table": lambda: (pa.table(pd.DataFrame(FLAT)), "y", "w"),
    "a structured array": lambda: (pd.DataFrame(FLAT).to_records(index=False), "y", "w"),
}


def fed(client, name, *arguments, **options):
    """The state after feeding a new model whose two features are known, as lists and by name."""
    client.create(name, feature_names=["x0", "x1"])
    return essence(client.feed(name, *arguments, wait=True, **options)["state"])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_state_that_plain_samples_give(client, name, form):
    samples, labels, weights = FORMS[form]()
    state = fed(client, name, samples, labels, weights=weights, batch_size=50)
    assert state["samples"] == 120
    assert state == fed(client, f"{name}-b", SAMPLES)


def test_a_frame_with_strings_and_gaps_equals_its_rows(client, name):
    frame = pd.DataFrame(
        {
            "age": pd.array([31, None, 58] * 20, "Int64"),
            "city": ["Oslo", "Lima", None] * 20,
            "fee": [Decimal("1.5"), None, Decimal(2)] * 20,
            "new": pd.array([True, False, None] * 20, "boolean"),
            "note": ["ok", "call me back later today", "win a big prize now"] * 20,
            "zip": pd.Categorical([1010, None, 8001] * 20),
            "label": ["a", "b", "c"] * 20,
        }
    )
    rows = [
        {"age": 31, "city": "Oslo", "fee": 1.5, "new": True, "note": "ok", "zip": "1010"},
        {"city": "Lima", "new": False, "note": "call me back later today"},
        {"age": 58, "fee": 2, "note": "win a big prize now", "zip": "8001"},
    ] * 20
    client.feed(name, frame, batch_size=7, wait=True)
    client.create(f"{name}-b", classes="open", types={"note": "text"})
    client.feed(f"{name}-b", rows, frame["label"], wait=True)
    assert client.weights(name) == client.weights(f"{name}-b")
    client.feed(f"{name}-c", pa.table(frame), wait=True)
    assert client.weights(name) == client.weights(f"{name}-c")
    queries = frame.drop(columns="label")
    assert client.predict(name, queries, batch_size=7) == client.predict(name, rows)
    kept = client.predict(name, queries.assign(order=range(60)), ids="order")
    assert [p["id"] for p in kept] == [str(number) for number in range(60)]
    assert [p["label"] for p in kept] == ["a", "b", "c"] * 20


EVENING = datetime.datetime(
    2024, 3, 1, 22, 15, tzinfo=datetime.timezone(datetime.timedelta(hours=13))
)
EVENTS = [
    {"at": EVENING, "day": EVENING.date(), "card": {"cvc": "ok"}, "v": [0.5, 2.0], "tags": ["a"]},
    {"at": None, "day": None, "card": {"cvc": "no"}, "v": [1.5, -1.0], "tags": ["b", "a"]},
] * 10


@pytest.mark.parametrize("table", [pd.DataFrame, pa.Table.from_pylist, list])
@pytest.mark.parametrize("columns", [("at", "day"), tuple(EVENTS[0])])
def test_times_lists_and_objects_mean_what_they_do_in_json(client, name, table, columns):
    events = [{column: event[column] for column in columns} for event in EVENTS]
    plain = json.loads(json.dumps(events, default=lambda time: time.isoformat()))
    client.feed(name, table(events), [1, 0] * 10, wait=True)
    client.feed(f"{name}-b", plain, [1, 0] * 10, wait=True)
    assert client.weights(name) == client.weights(f"{name}-b")
    assert {"at:hour=22", "day:weekday=Fri"} <= client.weights(name)["weights"].keys()
    assert client.predict(name, table(events)) == client.predict(name, plain)


def test_a_time_of_numpy_and_a_key_named_features_are_features(client, name):
    at = np.datetime64("2024-03-01T22:15", "ns")
    event = {"features": {"beta": True}, "at": at, "tags": {"x"}}
    names = client.feed(name, [event], [1], wait=True)["state"]["feature_names"]
    assert set(names) == {"features.beta", "at:hour=22", "at:weekday=Fri", "tags=x"}
    assert client.predict(name, event | {"at": at.astype("M8[h]")}) == client.predict(name, event)
    assert "unknown" not in client.predict(name, event)


def test_nan_or_a_mask_in_an_array_is_a_missing_value(client, name):
    gappy = np.where(X > 1.5, np.nan, X).astype(np.float32)
    rows = [[None if v != v else v for v in row] for row in gappy.tolist()]
    masked = np.ma.masked_array(X.astype(np.float32), np.isnan(gappy))
    expected = fed(client, name, rows, Y)
    assert fed(client, f"{name}-b", gappy, Y) == fed(client, f"{name}-c", masked, Y) == expected


def test_one_row_gives_one_prediction_and_many_give_a_list(client, name):
    client.feed(name, X, Y, wait=True)
    many = client.predict(name, X, batch_size=50)
    assert len(many) == 120
    for row in (X[3], X[3].tolist(), tuple(X[3]), ROWS[3], pd.Series(ROWS[3]), {"features": X[3]}):
        assert client.predict(name, row) == many[3]
    for rows in (X.tolist(), list(X), iter(ROWS), pd.DataFrame(ROWS)):
        assert client.predict(name, rows) == many
    assert client.predict(name, X[3:4]) == [many[3]]
    assert client.predict(name, []) == client.predict(name, X[:0]) == []


@pytest.mark.parametrize("convert", [np.array, np.ndarray.tolist, pd.DataFrame])
def test_an_error_counts_samples_in_the_whole_input(client, name, convert):
    bad = X.copy()
    bad[104, 1] = np.inf
    with pytest.raises(dc.InvalidSample, match=r"^sample 105, feature 'x1'") as caught:
        client.feed(name, convert(bad), Y, batch_size=25)
    assert (caught.value.row, caught.value.feature, caught.value.accepted) == (104, "x1", 100)
    assert str(caught.value) == f"sample 105, feature 'x1': {caught.value.reason}"
    assert client.feed(name, X[100:], Y[100:], wait=True)["state"]["samples"] == 120
    with pytest.raises(dc.InvalidSample, match=r"^sample 105,"):
        client.predict(name, convert(bad), batch_size=25)


def test_a_stray_label_in_an_array_is_named_by_its_row(client, name):
    with pytest.raises(dc.InvalidSample, match=r"^sample 78: .*7"):
        client.feed(name, X, np.where(np.arange(120) == 77, 7, Y), batch_size=50)


def test_feeding_nothing_is_no_error(client, name):
    client.create(name)
    assert client.feed(name, X[:0], Y[:0]) == {"accepted": 0, "position": None}
    assert client.feed(name, [], wait=True)["state"]["samples"] == 0


GOOD = {"a": 1.0, "label": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("data.csv",), "expected dicts, lists, an array or a data frame"),
        (([0.5, 1.5], [1, 0]), "sample 1: a row is a dict or a list"),
        (([0.5, 1.5], 1), "one value for each row"),
        ((X,), "no column 'label'; give `labels`"),
        ((X, Y[1:]), "120 rows, but 119 labels"),
        ((ROWS, Y[1:]), "120 rows, but 119 labels"),
        ((iter(ROWS), [1]), "sample 2: the labels ended"),
        ((X[:2], [1, None]), "sample 2: the label is missing"),
        ((X[:2], pa.chunked_array([["a", None]]).dictionary_encode()), "sample 2: the label is"),
        ((X[:2], [1.0, np.nan]), "sample 2: the label is missing"),
        ((np.zeros((300, 1)), np.arange(300)), "sample 256: more than 255 different labels"),
        ((np.zeros((2, 2, 2)), [0, 1]), "rows and columns"),
        ((X.astype(complex), Y), "numbers or strings, not complex"),
        (([GOOD, {"a": 1.0}],), "sample 2: it has no 'label'"),
        (([GOOD, GOOD | {"a": 2j}],), "sample 2, feature 'a': a complex is neither"),
        ((X[:2], np.ma.masked_array([1, 0], [False, True])), "sample 2: the label is missing"),
        (([GOOD | {"a": 10**400}],), "sample 1, feature 'a': an integer beyond 64 bits"),
        (([GOOD | {"a": "\ud800"}],), "sample 1, feature 'a': the text is not valid Unicode"),
        ((pd.DataFrame([GOOD | {"a": 2j}]),), "the column 'a' holds complex128"),
        ((pd.DataFrame([GOOD, GOOD | {"a": "tbd"}]),), "sample 2, feature 'a': 'tbd' stands in"),
        ((pd.DataFrame([[1, 2]], columns=["a", "a"]), [1]), "two columns have the name 'a'"),
        ((pd.DataFrame({"a": ["b", "\ud800"]}, dtype=object), [0, 1]), "sample 2, feature 'a'"),
    ],
)
def test_input_that_cannot_be_sent_is_refused_by_its_cause(stage, arguments, message):
    with dc.Client(stage.url) as client, pytest.raises(dc.InvalidInput, match=message):
        client.feed("m", *arguments)
    assert stage.seen == []


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 300), st.integers(1, 2000), st.none() | st.integers(1, 300), st.booleans())
def test_blocks_hold_every_row_once_in_order_and_stay_small(rows, width, most_rows, single):
    values = np.arange(rows * width, dtype="f4" if single else "f8").reshape(rows, width)
    bodies = list(tables.labelled(values, np.arange(rows) % 3, None, most_rows))
    batches = [decode_block(packed.body, labelled=True) for packed in bodies]
    assert np.array_equal(np.vstack([batch.features.values for batch in batches]), values)
    assert batches[0].features.values.dtype == values.dtype
    labels = [batch.labels.values[code] for batch in batches for code in batch.labels.codes]
    assert labels == [row % 3 for row in range(rows)]
    assert [p.start for p in bodies] == np.cumsum([0, *map(len, batches[:-1])]).tolist()
    assert max(len(packed.body) for packed in bodies) < 2**20


def test_long_texts_are_cut_by_their_size():
    texts = ["short"] * 1000 + ["word " * 60_000] * 10
    frame = pd.DataFrame({"text": texts, "label": 1})
    samples = records.samples(frame.to_dict("records"), None, None)
    for bodies in (tables.labelled(frame, None, None, None), records.packed(samples, None)):
        assert [packed.start for packed in bodies] == [0, 1003, 1006, 1009]


def test_nan_in_one_row_of_an_array_or_a_frame_is_a_missing_value(client, name):
    client.feed(name, X, Y, wait=True)
    expected = client.predict(name, [1.0, None])
    assert client.predict(name, np.array([1.0, np.nan])) == expected
    assert client.predict(name, pd.Series({"x0": 1.0, "x1": np.nan})) == expected
