import msgpack
import numpy as np
import pytest

from dogvane.errors import InvalidInput
from dogvane.formats.bodies.blocks import encode_block
from dogvane.formats.bodies.decoder import MSGPACK, Body, decode_rows
from tests.support.rows import features_in, rows_in


def block(values=((1, 2), (3, 4)), as_type="<f8", **keys):
    array = np.array(values, as_type)
    given = {"dtype": as_type, "shape": array.shape, "features": array.tobytes(), "labels": b"\1\0"}
    return msgpack.packb({k: v for k, v in (given | keys).items() if v is not None})


def decode(body, labelled=True):
    return decode_rows(Body(body, MSGPACK), labelled=labelled).batch


@pytest.mark.parametrize("dtype", ["<f4", "<f8"])
@pytest.mark.parametrize("name", ["a" * length for length in range(1, 9)])
def test_a_block_keeps_its_type_and_is_aligned_wherever_its_values_lie(dtype, name):
    batch = decode(msgpack.packb({"names": [name, "b"], **msgpack.unpackb(block(as_type=dtype))}))
    assert batch.features.values.dtype == dtype
    assert batch.features.values.flags.aligned
    assert rows_in(batch) == [({name: 1, "b": 2}, 1, 1), ({name: 3, "b": 4}, 0, 1)]


def test_a_table_travels_with_its_strings_classes_weights_and_types():
    body = block(
        [[1, np.nan], [3, 4]],
        names=["z", "note", "a"],
        strings={"note": ["hi", None]},
        types={"note": "text"},
        missing=True,
        classes=["ham", "spam", "unused"],
        weights=np.array([1, 2.5]).tobytes(),
    )
    batch = decode(body)
    assert (batch.features.fields, batch.features.types) == (
        ("z", "note", "a"),
        (None, "text", None),
    )
    assert batch.labels.values == ("spam", "ham")
    assert rows_in(batch) == [
        ({"z": 1, "note": "hi", "a": None}, "spam", 1),
        ({"z": 3, "note": None, "a": 4}, "ham", 2.5),
    ]
    assert rows_in(decode(encode_block(batch))) == rows_in(batch)


def test_a_block_may_hold_strings_alone_and_needs_no_labels_to_be_predicted():
    body = block([[], []], names=["c"], strings={"c": ["x", "y"]}, labels=None)
    assert features_in(decode(body, labelled=False)) == [{"c": "x"}, {"c": "y"}]


def test_large_values_within_the_limit_are_taken():
    assert features_in(decode(block([[1e30], [-1e30]]))) == [[1e30], [-1e30]]
    assert len(decode(block([[1e29], [1e29]], "<f4"))) == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (block([[1, 2], [3, np.nan]]), "sample 2, feature 'x1': NaN"),
        (block([[1, 2], [np.inf, 4]], "<f4", names=["a", "b"]), "sample 2, feature 'a'"),
        (block([[np.nan, 1.01e30], [3, 4]], missing=True), "sample 1, feature 'x1'"),
        (block(dtype=">f8"), "dtype"),
        (block(shape=[2, 3]), "32 bytes; its shape needs 48"),
        (block(shape=[2**31, 2**31]), "its shape needs"),
        (block(shape=[-2, -2]), "shape"),
        (block(shape=[2**31, 0], features=b""), "no samples"),
        (block(shape=[2**31, 0], features=b"", names=["c"], strings={"c": ["x"]}), "1 strings"),
        (block(shape=None), "shape"),
        (block(labels=None), "no 'labels'"),
        (block(labels=b"\1"), "'labels' has 1 bytes"),
        (block(labels=b"\0\2", classes=["a", "b"]), "sample 2: the label is 2"),
        (block(classes=["a", ""]), "label is empty"),
        (block(weights=np.array([1.0, -1.0]).tobytes()), "sample 2: the weight"),
        (block(names=["a"]), "1 names for 2"),
        (block(names=["a", "a"]), "twice"),
        (block(strings={"c": ["x", "y"]}), "needs 'names'"),
        (block(names=["a", "b", "d"], strings={"c": ["x", "y"]}), "not in 'names'"),
        (block(names=["a", "b"], types={"a": "text"}), "'types'"),
        (block(lables=b""), "lables"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_block_is_refused_with_the_cause(body, message):
    with pytest.raises(InvalidInput, match=message):
        decode(body)


def test_a_column_of_strings_may_be_left_to_the_rule_for_whole_columns():
    columns = {"note": ["hi", "one two three four"], "at": ["", "2024-03-01"], "shop": ["a", None]}
    given = {"dtype": "<f8", "shape": [2, 0], "features": b"", "names": list(columns)}
    body = msgpack.packb(given | {"strings": columns, "types": dict.fromkeys(columns, "infer")})
    assert decode(body, labelled=False).features.types == ("text", "time", "category")
