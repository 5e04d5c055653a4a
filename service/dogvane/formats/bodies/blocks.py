"""The msgpack block: a table of samples in a few arrays, read with no Python loop over its rows."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput, InvalidSample, quoted
from dogvane.features.registry import type_of_strings
from dogvane.formats.bodies.records import DECODE_ERRORS, cause_of
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType, Labels, cells_of_table
from dogvane.samples.labels import Label
from dogvane.samples.layout import coded_labels
from dogvane.samples.values import (
    MOST_LABELS,
    check_names,
    check_numbers,
    checked_weights,
    label_fault,
)

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]


class Block(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    dtype: Literal["<f4", "<f8"]
    shape: tuple[_Count, _Count]
    features: memoryview
    labels: memoryview | None = None
    weights: memoryview | None = None
    classes: Annotated[list[Label], msgspec.Meta(max_length=MOST_LABELS)] | None = None
    names: list[str] | None = None
    strings: dict[str, list[str | None]] | None = None
    types: dict[str, FeatureType | Literal["infer"]] | None = None
    missing: bool = False


class _Marks(msgspec.Struct):
    """The keys that only a block has. Other values are skipped, not built."""

    dtype: msgspec.Raw = msgspec.Raw()
    shape: msgspec.Raw = msgspec.Raw()


_decode = msgspec.msgpack.Decoder(Block).decode
_decode_marks = msgspec.msgpack.Decoder(_Marks).decode


def is_block(body: bytes) -> bool:
    try:
        marks = _decode_marks(body)
    except DECODE_ERRORS:
        return False
    return bool(len(marks.dtype) or len(marks.shape))


def decode_block(body: bytes, labelled: bool) -> Batch:
    try:
        block = _decode(body)
    except DECODE_ERRORS as error:
        raise InvalidInput(f"the block is not valid: {cause_of(error)}") from None
    rows, width = block.shape
    if not rows or not (width or block.strings):
        raise InvalidInput(f"the block has the shape [{rows}, {width}], and so no samples")
    values = _array(block.features, block.dtype, rows * width, "features").reshape(rows, width)
    numbered = _numbered(block)
    check_numbers(values, numbered, missing=block.missing)
    features: Dense | Cells = Dense(values, numbered)
    if block.strings:
        features = cells_of_columns(block.names or [], values, block.strings, block.types or {})
    if not labelled:
        return Batch(features)
    weights = None
    if block.weights is not None:
        weights = checked_weights(_array(block.weights, "<f8", rows, "weights"))
    return Batch(features, _labels(block), weights)


def encode_block(batch: Batch) -> bytes:
    """A batch as a block. Its cells, if it has any, must be a table, with `types`."""
    rows = batch.features
    if isinstance(rows, Dense):
        block = _block_of(rows.values, rows.names)
    else:
        names = [str(name) for name in rows.fields]
        types = dict(zip(names, rows.types or (), strict=True))
        codes = rows.string.reshape(len(batch), -1)
        numeric = np.array([kind in (None, "number") for kind in types.values()])
        numeric &= (codes < 0).all(axis=0)
        block = _block_of(rows.number.reshape(len(batch), -1)[:, numeric], names)
        # The index −1, which marks a missing value, picks the None at the end.
        strings = np.array([*rows.strings, None], object)
        block.strings = {names[c]: strings[codes[:, c]].tolist() for c in np.flatnonzero(~numeric)}
        block.types = {name: kind for name, kind in types.items() if kind and kind != "number"}
    if batch.labels is not None:
        block.labels = _bytes_of(batch.labels.codes)
        block.classes = None if batch.labels.values is None else list(batch.labels.values)
    if batch.weights is not None:
        block.weights = _bytes_of(batch.weights)
    return msgspec.msgpack.encode(block)


def _block_of(values: NDArray[Any], names: Sequence[str] | None) -> Block:
    return Block(
        dtype="<f4" if values.itemsize == 4 else "<f8",
        shape=(values.shape[0], values.shape[1]),
        features=_bytes_of(values),
        names=None if names is None else list(names),
        missing=True,
    )


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _array(data: memoryview, dtype: str, count: int, key: str) -> NDArray[Any]:
    needed = count * np.dtype(dtype).itemsize
    if len(data) != needed:
        raise InvalidInput(f"the block's '{key}' has {len(data)} bytes; its shape needs {needed}")
    array = np.frombuffer(data, dtype)
    return array if array.flags.aligned else np.frombuffer(bytes(data), dtype)


def _numbered(block: Block) -> tuple[str, ...] | None:
    """The names of the columns that are in `features`."""
    rows, width = block.shape
    strings = block.strings or {}
    if block.names is None:
        if strings or block.types:
            raise InvalidInput("a block with 'strings' or 'types' needs 'names'")
        return None
    if len(block.names) != width + len(strings):
        raise InvalidInput(
            f"the block has {len(block.names)} names for {width} columns of numbers"
            f" and {len(strings)} of strings"
        )
    check_names(block.names)
    for name in strings.keys() - set(block.names):
        raise InvalidInput(f"the block's 'strings' has {quoted(name)}, which is not in 'names'")
    for name, column in strings.items():
        if len(column) != rows:
            raise InvalidInput(
                f"the block has {len(column)} strings for {quoted(name)}, and {rows} rows"
            )
    for name, kind in (block.types or {}).items():
        if name not in strings or kind == "number":
            raise InvalidInput(
                f"the block's 'types' gives {quoted(name)} as {kind};"
                " it may only give the types of the columns of 'strings', which are not numbers"
            )
    return tuple(name for name in block.names if name not in strings)


def cells_of_columns(
    names: Sequence[str],
    values: NDArray[Any],
    columns: Mapping[str, Sequence[str | None]],
    types: Mapping[str, Any],
) -> Cells:
    """A table, from its columns of strings and from `values`, which has the others in order."""
    number = np.full((len(values), len(names)), np.nan)
    number[:, [name not in columns for name in names]] = values
    string = np.full(number.shape, -1, np.int32)
    strings: list[str] = []
    for place, name in enumerate(names):
        if (column := columns.get(name)) is not None:
            distinct = [value for value in dict.fromkeys(column) if value is not None]
            codes: dict[str | None, int] = {None: -1}
            codes.update(zip(distinct, range(len(strings), 2**31), strict=False))
            string[:, place] = np.fromiter(map(codes.__getitem__, column), np.int32, len(column))
            strings += distinct
    kinds = [
        type_of_strings(columns[name]) if types.get(name) == "infer" else types.get(name)
        for name in names
    ]
    return cells_of_table(names, number, string, strings, kinds)


def _labels(block: Block) -> Labels:
    if block.labels is None:
        raise InvalidInput("the block has no 'labels'")
    codes = _array(block.labels, "u1", block.shape[0], "labels")
    if block.classes is None:
        return Labels(codes)
    for label in block.classes:
        if fault := label_fault(label):
            raise InvalidInput(f"the block's 'classes' is not valid: {fault}")
    if int(codes.max()) >= len(block.classes):
        row = int((codes >= len(block.classes)).argmax())
        raise InvalidSample(
            f"the label is {codes[row]}, and 'classes' has only {len(block.classes)} names", row
        )
    return coded_labels(codes, block.classes)
