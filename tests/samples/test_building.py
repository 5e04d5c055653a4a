import math
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dogvane.errors import InvalidInput, InvalidSample
from dogvane.samples.batch import Cells, Dense, Joined
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import Sample, batch_of, batch_of_arrays
from tests.support import strategies
from tests.support.rows import features_in, labels_in, rows_in
from tests.support.strategies import quick, rows_given

GOOD = Sample({"a": 1.0, "b": 2.0}, 1)


@quick
@given(strategies.samples)
def test_a_batch_holds_the_samples_it_was_made_of(samples):
    batch = batch_of(samples)
    assert rows_in(batch) == rows_given(samples)
    assert list(map(type, labels_in(batch))) == [type(sample.label) for sample in samples]


@quick
@given(strategies.samples, st.integers(0, 6), st.integers(0, 7))
def test_some_rows_of_a_batch_are_those_rows_and_name_no_others(samples, start, stop):
    part = rows_of(batch_of(samples), start, stop)
    assert rows_in(part) == rows_given(samples[start:stop])
    if isinstance(part.features, Cells):
        keys = [
            sorted(s.features) if isinstance(s.features, dict) else range(len(s.features))
            for s in samples[start:stop]
        ]
        assert part.features.fields == tuple(dict.fromkeys(k for row in keys for k in row))


@pytest.mark.parametrize("spare", [0, 50], ids=["close together", "far apart"])
def test_some_rows_keep_their_joined_strings(spare):
    samples = [Sample({"a": f"é{n}", "b": "東" * (n % 3), "c": n}, 1) for n in range(9)]
    whole = batch_of(samples)
    cells = whole.features
    strings = Joined.of([one for string in cells.strings for one in [string, *"-" * spare]])
    string = np.where(cells.string < 0, -1, cells.string * (1 + spare)).astype(np.int32)
    whole = replace(whole, features=replace(cells, string=string, strings=strings))
    for start, stop in [(0, 1), (2, 7), (8, 9), (4, 4)]:
        assert rows_in(rows_of(whole, start, stop)) == rows_given(samples[start:stop])


def test_objects_of_numbers_are_dense_and_sorted_whatever_their_order():
    rows = batch_of([Sample({"b": 2, "a": 1}, 1), Sample({"a": 3, "b": True}, 0)]).features
    assert isinstance(rows, Dense)
    assert (rows.names, rows.values.tolist()) == (("a", "b"), [[1, 2], [3, 1]])


@pytest.mark.parametrize("last", [{"b": "x", "a": 2}, {"b": "x", "c": 2}, {"b": "x"}, ["x", 2]])
def test_rows_of_one_shape_are_laid_out_as_among_others(last):
    samples = [Sample({"b": "y", "a": None}, 1), Sample({"a": "x", "b": 2**60}, 0), Sample(last, 1)]
    alone = batch_of(samples).features
    among = rows_of(batch_of([*samples, Sample({"z": 1}, 1)]), 0, 3).features
    listed = (astuple(replace(one, strings=list(one.strings))) for one in (alone, among))
    np.testing.assert_equal(*listed)


@pytest.mark.parametrize("name", ["number", "string"])
@pytest.mark.parametrize("odd", [1, True, 2**60, None, "x", "", "é", {"in": 1}, ["a", "b"]])
def test_one_odd_value_among_many_rows_of_one_shape_is_kept_as_it_is(name, odd):
    rows = [{"string": f"s{n % 3}", "number": n / 2, "also": "a"} for n in range(20)]
    rows[13][name] = odd
    samples = [Sample(row, 1) for row in rows]
    assert features_in(batch_of(samples)) == [features_in(batch_of([one]))[0] for one in samples]


def test_a_string_of_digits_stays_a_string():
    assert features_in(batch_of([Sample(["1.5", np.str_("2")], 1)])) == [["1.5", "2"]]


def test_an_integer_that_a_float_cannot_hold_keeps_its_spelling():
    rows = batch_of([Sample({"card": 2**53 + 1}, 1), Sample({"card": 2**64}, 1)]).features
    assert [rows.strings[at] for at in rows.string] == [str(2**53 + 1), str(2**64)]
    assert rows.number.tolist() == [2.0**53, 2.0**64]


def test_numpy_values_are_taken_like_python_ones():
    given = [Sample(np.array([1, 2]), np.int64(1)), Sample((np.float32(3), None), np.bool_(0))]
    assert rows_in(batch_of(given)) == [([1, 2], 1, 1), ([3, None], False, 1)]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (math.nan, "NaN"),
        (-math.inf, "out of range"),
        (1e200, "1e+200 is out of range"),
        (10**31, "out of range"),
        (10**5000, "out of range"),
        ("\ud800", "lone surrogate"),
        (b"1", "not bytes"),
        (1j, "not complex"),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("named", [True, False])
def test_a_bad_value_is_named_with_its_sample_and_feature(value, cause, named):
    rows = [{"a": 1, "b": 2}, {"a": 1, "b": value}] if named else [[1, 2], [1, value]]
    with pytest.raises(InvalidSample) as raised:
        batch_of([Sample(row, 1) for row in rows])
    assert (raised.value.row, raised.value.feature) == (1, "b" if named else "x1")
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (Sample({"a": 1}), "label is missing"),
        (Sample({"a": 1}, " "), "label is empty"),
        (Sample({"a": 1}, math.nan), "must be finite"),
        (Sample({"a": 1}, 2**64), "at most 2^53"),
        (Sample({"a": 1}, [1]), "not list"),
        (Sample({"a": 1}, "x" * 257), "longer than 256"),
        (Sample({"a": 1}, "\udc00"), "lone surrogate"),
        (Sample({"a": 1}, 1, -1), "from 0 to"),
        (Sample({"a": 1}, 1, math.nan), "from 0 to"),
        (Sample({"a": 1}, 1, "2"), "must be a number"),
        (Sample({"a": 1}, 1, id=""), "id is empty"),
        (Sample({"a": 1}, 1, id="x" * 257), "longer than 256"),
        (Sample({"a": 1}, 1, id=2**64), "64 bits"),
        (Sample({"x" * 257: 1}, 1), "longer than 256"),
        (Sample({"\ud800": 1}, 1), "lone surrogate"),
        (Sample({1: 1}, 1), "must be a string"),
        (Sample([], 1), "empty"),
        (Sample("ab", 1), "a list or an object"),
    ],
)
@pytest.mark.parametrize("before", [[], [GOOD]])
def test_a_bad_sample_is_named(sample, cause, before):
    with pytest.raises(InvalidSample) as raised:
        batch_of([*before, sample])
    assert raised.value.row == len(before)
    assert cause in str(raised.value)
    assert len(str(raised.value).encode()) < 200


def test_a_batch_takes_256_labels_and_no_more():
    samples = [Sample([1], f"c{n}") for n in range(257)]
    assert labels_in(batch_of(samples[:256]))[-1] == "c255"
    with pytest.raises(InvalidSample, match="sample 257: more than 256"):
        batch_of(samples)


def test_rows_to_predict_need_no_label():
    assert batch_of([Sample([1.0])], labelled=False).labels is None


def test_arrays_keep_float32_and_are_made_contiguous():
    values = np.arange(6, dtype=np.float32).reshape(2, 3).T
    batch = batch_of_arrays(values, np.array([1, 0, 1]), [1, 2, 3], ["b", "a"])
    assert batch.features.values.dtype == np.float32
    assert batch.features.values.flags.c_contiguous
    assert rows_in(batch)[1] == ({"b": 1, "a": 4}, 0, 2)


@pytest.mark.parametrize("labels", [["b", "a", "b"], np.array([-1, 1, 7]), [True, "x", 0]])
def test_arrays_take_any_labels(labels):
    assert labels_in(batch_of_arrays(np.ones((3, 1)), labels)) == list(labels)


def test_nan_in_an_array_is_missing_unless_that_is_forbidden():
    assert features_in(batch_of_arrays([[1, np.nan]])) == [[1, None]]
    with pytest.raises(InvalidSample, match="sample 1, feature 'x1': NaN"):
        batch_of_arrays([[1, np.nan]], missing=False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, 2],), "rows and columns"),
        (([[1], [1, 2]],), "one length"),
        (([["1"]],), "array of numbers"),
        (([[np.nan], [1e31]],), "sample 2, feature 'x0'"),
        (([[1]], [1, 0]), "one label each"),
        (([[1]], [1], [-1]), "from 0 to"),
        (([[1]], [1], None, ["a", "b"]), "2 names for 1"),
        (([[1, 2]], [1], None, ["a", "a"]), "twice"),
    ],
)
def test_bad_arrays_are_refused(arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        batch_of_arrays(*arguments)
