"""A batch as it is stored in a stream entry.

    "DVB" | version: u8 | length of the header: u32 | header: msgpack | arrays

Numbers are little-endian. Each array starts at a multiple of 8 bytes, so it is read where it lies.
Dense rows have the array `values`. Cells have `widths`, `starts`, then `field` and `string` in the
narrowest integers that hold them, a bit for each cell that has a number, those numbers, and
`offsets` into the code points of their strings, which stand end to end in the header. The label
codes and the weights follow, if there are any.

In version 1, cells had `widths`, `starts`, `field`, `number` and `string` as `Cells` has them, and
a list of strings in the header. Dense rows have not changed, and are still written as version 1.
"""

import struct
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import UnreadableModel
from dogvane.samples.batch import VERSION, Batch, Cells, Dense, FeatureType, Joined, Labels
from dogvane.samples.labels import Label
from dogvane.samples.limits import LARGEST_VALUE
from dogvane.samples.values import surely_within

_MAGIC = b"DVB"
_PREFIX = struct.Struct("<3sBI")
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]


class _Dense(msgspec.Struct, array_like=True, tag=0):
    dtype: Literal["<f4", "<f8"]
    width: _Count
    names: tuple[str, ...] | None


class _CellsV1(msgspec.Struct, array_like=True, tag=1):
    count: _Count
    fields: tuple[str | _Count, ...]
    strings: list[str]
    types: tuple[FeatureType | None, ...] | None


class _Cells(msgspec.Struct, array_like=True, tag=2):
    count: _Count
    fields: tuple[str | _Count, ...]
    text: str
    string_count: _Count
    types: tuple[FeatureType | None, ...] | None


class _Header(msgspec.Struct, array_like=True):
    rows: _Count
    features: _Dense | _CellsV1 | _Cells
    labelled: bool
    labels: tuple[Label, ...] | None
    weighted: bool


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Header).decode


def pack_batch(batch: Batch) -> bytes:
    rows, labels = batch.features, batch.labels
    shape: _Dense | _Cells
    arrays: list[tuple[NDArray[Any], str]]
    if isinstance(rows, Dense):
        shape = _Dense(
            "<f4" if rows.values.itemsize == 4 else "<f8", rows.values.shape[1], rows.names
        )
        version, arrays = 1, [(rows.values, shape.dtype)]
    else:
        version, strings = rows.version, Joined.of(rows.strings)
        shape = _Cells(len(rows.field), rows.fields, strings.text, len(strings), rows.types)
        field, string = _index_types(shape)
        given = rows.number == rows.number
        arrays = [(rows.widths, "<i4"), (rows.starts, "<i8"), (rows.field, field)]
        arrays += [(rows.string, string), (np.packbits(given), "u1")]
        arrays += [(rows.number.compress(given), "<f8"), (strings.offsets, "<u4")]
    if labels is not None:
        arrays.append((labels.codes, "u1"))
    if batch.weights is not None:
        arrays.append((batch.weights, "<f8"))
    values = labels.values if labels else None
    header = _encode(_Header(len(batch), shape, bool(labels), values, batch.weights is not None))
    parts: list[Any] = [_PREFIX.pack(_MAGIC, version, len(header)), header, bytes(-len(header) % 8)]
    for array, dtype in arrays:
        stored = np.ascontiguousarray(array, dtype)
        parts += stored, bytes(-stored.nbytes % 8)
    return b"".join(parts)


def unpack_batch(data: bytes | memoryview) -> Batch:
    """Raises UnreadableModel for a record that is corrupt or too new.

    Anyone who can reach the store can add an entry, and the kernels do not check their indices,
    so every index is checked here.
    """
    try:
        magic, version, length = _PREFIX.unpack_from(data)
        _require(magic == _MAGIC, "it is not a packed batch")
        if not 1 <= version <= VERSION:
            raise UnreadableModel(
                f"the stored batch has format {version}, and this release reads up to {VERSION}"
            )
        end = _PREFIX.size + length
        return _batch(_decode(memoryview(data)[_PREFIX.size : end]), _Arrays(data, end), version)
    except UnreadableModel:
        raise
    except (struct.error, ValueError, RecursionError) as error:
        raise UnreadableModel(f"the stored batch is corrupt: {error}") from None


class _Arrays:
    def __init__(self, data: bytes | memoryview, offset: int) -> None:
        self._data = data
        self._offset = offset

    def take(self, dtype: str, count: int) -> NDArray[Any]:
        self._offset += -self._offset % 8
        _require(count <= len(self._data), "it is cut short")
        array = np.frombuffer(self._data, dtype, count, self._offset)
        self._offset += array.nbytes
        return array if array.flags.aligned else array.copy()

    def finish(self) -> None:
        _require(self._offset + -self._offset % 8 == len(self._data), "its length is wrong")


def _batch(header: _Header, arrays: _Arrays, version: int) -> Batch:
    rows, shape = header.rows, header.features
    features: Dense | Cells
    if isinstance(shape, _Dense):
        _require(shape.width > 0, "it has no columns")
        _require(shape.names is None or len(shape.names) == shape.width, "its names do not fit")
        values = arrays.take(shape.dtype, rows * shape.width)
        features = Dense(values.reshape(rows, shape.width), shape.names)
    else:
        features = _cells(shape, rows, arrays, version)
        values = features.number
    _require(_in_range(values), "a value is out of range")
    labels = weights = None
    if header.labelled:
        labels = Labels(arrays.take("u1", rows), header.labels)
        if header.labels is not None:
            _require(_between(labels.codes, 0, len(header.labels) - 1), "a label has no value")
    if header.weighted:
        weights = arrays.take("<f8", rows)
        _require(_between(weights, 0, LARGEST_VALUE), "a weight is out of range")
    arrays.finish()
    return Batch(features, labels, weights)


def _cells(shape: _CellsV1 | _Cells, rows: int, arrays: _Arrays, version: int) -> Cells:
    widths, starts = arrays.take("<i4", rows), arrays.take("<i8", rows + 1)
    strings: Sequence[str]
    if isinstance(shape, _CellsV1):
        field, number, string = (arrays.take(dtype, shape.count) for dtype in ("<i4", "<f8", "<i4"))
        strings = shape.strings
    else:
        field, string = (arrays.take(t, shape.count).astype(np.int32) for t in _index_types(shape))
        given = np.flatnonzero(
            np.unpackbits(arrays.take("u1", -(-shape.count // 8)))[: shape.count]
        )
        number = np.full(shape.count, np.nan)
        number[given] = arrays.take("<f8", len(given))
        strings = _joined(shape, arrays)
    lengths = starts[1:] - starts[:-1]
    _require(
        starts[0] == 0
        and starts[-1] == shape.count
        and _between(lengths, 0, shape.count)
        and bool(((widths == -1) | (widths == lengths)).all())
        and _between(field, 0, len(shape.fields) - 1)
        and _between(string, -1, len(strings) - 1)
        and (shape.types is None or len(shape.types) == len(shape.fields)),
        "its cells do not fit together",
    )
    positions = [name if isinstance(name, int) else -1 for name in shape.fields]
    if max(positions, default=-1) >= 0 or widths.max(initial=-1) >= 0:
        places = np.arange(shape.count) - starts[:-1].repeat(lengths)
        expected = np.where(widths.repeat(lengths) < 0, -1, places)
        _require(np.array_equal(np.take(positions, field), expected), "its lists are out of order")
    return Cells(shape.fields, widths, starts, field, number, string, strings, shape.types, version)


def _index_types(shape: _Cells) -> list[str]:
    """Give the narrowest types for `field` and `string`, since every byte costs Redis time."""
    counts = len(shape.fields), shape.string_count
    return ["i1" if count <= 2**7 else "<i2" if count <= 2**15 else "<i4" for count in counts]


def _joined(shape: _Cells, arrays: _Arrays) -> Joined:
    strings = Joined(shape.text, arrays.take("<u4", shape.string_count + 1))
    offsets, length = strings.offsets, len(shape.text)
    fits = offsets[0] == 0 and offsets[-1] == length and _between(np.diff(offsets), 0, length)
    _require(fits, "its strings do not fit together")
    return strings


def _in_range(values: NDArray[Any]) -> bool:
    return surely_within(values, LARGEST_VALUE) or not (np.abs(values) > LARGEST_VALUE).any()


def _between(array: NDArray[Any], least: float, most: float) -> bool:
    return not array.size or bool(least <= array.min().item() and array.max().item() <= most)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
