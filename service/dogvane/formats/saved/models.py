"""Saved models: packed, for checkpoints and snapshots, and as JSON, for export.

Both hold the same header and named arrays (`model.saved_form`), under one format number. A release
that changes either raises the number and adds a step to `upgrades`, so every old file still opens.
"""

import io
import math
import struct
import zlib
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from dogvane.errors import TooLarge, UnreadableModel
from dogvane.formats.saved.upgrades import UPGRADES, Arrays
from dogvane.model.engine import fitted
from dogvane.model.model import Model
from dogvane.model.saved_form import Header, check_values, put_together, settings_of, take_apart
from dogvane.samples.limits import Limits

FORMAT = 3

_MAGIC = b"DGVM"
_PREFIX = struct.Struct("<4sIQQ")
"""The magic, the format, the checksum of all that follows, and the length of the index."""
_NO_CASES = msgspec.Raw(b"")
_KIND = "dogvane-model"
_SLICE_BYTES = 1 << 22
"""A copy holds the GIL, and one of a whole large model would stall the event loop."""
_MOST_LISTED = 20_000
"""A longer array is exported compressed, or the largest models would not fit a request."""

_Shape = Annotated[list[Annotated[int, msgspec.Meta(ge=0, le=2**31)]], msgspec.Meta(max_length=3)]


class _Array(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    dtype: Literal["<f8", "<f4", "<i8", "<i4", "<u4", "<u2", "|u1"]
    shape: _Shape
    values: list[int | float] | None = None
    zlib: bytes | None = None

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * int(self.dtype[2])


class _Stamp(msgspec.Struct):
    kind: str
    format: int


class _Document(_Stamp, forbid_unknown_fields=True, omit_defaults=True):
    model: dict[str, Any]
    arrays: Annotated[dict[str, _Array], msgspec.Meta(max_length=96)]
    cases: msgspec.Raw = _NO_CASES
    """What a backup has beside the model. `cases.service.backup` reads it."""


class _Export(_Document, forbid_unknown_fields=True):
    """A backup has more than the model. Its other parts have their own readers."""

    cases: msgspec.Raw = msgspec.Raw()
    history: msgspec.Raw = msgspec.Raw()


def pack_model(model: Model) -> bytes:
    header, arrays = take_apart(model)
    described = {name: _described(array) for name, array in arrays.items()}
    index = msgspec.msgpack.encode(_document(header, described))
    pieces: list[Any] = [
        index,
        *(_little_endian(array).reshape(-1).view(np.uint8) for array in arrays.values()),
    ]
    checksum, packed = xxhash.xxh3_64(), io.BytesIO()
    packed.seek(_PREFIX.size)
    for piece in pieces:
        for at in range(0, len(piece), _SLICE_BYTES):
            checksum.update(piece[at : at + _SLICE_BYTES])
            packed.write(piece[at : at + _SLICE_BYTES])
    packed.seek(0)
    packed.write(_PREFIX.pack(_MAGIC, FORMAT, checksum.intdigest(), len(index)))
    return packed.getvalue()


def unpack_model(data: bytes) -> Model:
    if len(data) < _PREFIX.size or data[:4] != _MAGIC:
        raise UnreadableModel("this is not a saved dogvane model")
    _, found, checksum, at = _PREFIX.unpack_from(data)
    _check_format(found)
    rest = memoryview(data)[_PREFIX.size :]
    if xxhash.xxh3_64_intdigest(rest) != checksum:
        raise UnreadableModel("the saved model is corrupt: its checksum does not match")
    document = _decoded(lambda: msgspec.msgpack.decode(rest[:at], type=_Document))
    arrays = {}
    for name, array in document.arrays.items():
        arrays[name] = _from_bytes(name, array, rest[at : at + array.size_bytes])
        at += array.size_bytes
    return put_together(_header(document, arrays), arrays)


def export_model(model: Model) -> bytes:
    header, arrays = take_apart(model)
    described = {name: _described(array) for name, array in arrays.items()}
    for name, array in arrays.items():
        if array.size <= _MOST_LISTED:
            described[name].values = array.ravel().tolist()
        else:
            described[name].zlib = zlib.compress(_little_endian(array).data, 1)
    return msgspec.json.encode(_document(header, described))


def import_model(data: bytes, limits: Limits) -> Model:
    """The model keeps its own limits, but where `limits` are lower it must fit and takes those."""
    stamp = _decoded(lambda: msgspec.json.decode(data, type=_Stamp))
    if stamp.kind != _KIND:
        raise UnreadableModel("this is not an exported dogvane model")
    _check_format(stamp.format)
    document = _decoded(lambda: msgspec.json.decode(data, type=_Export))
    names, schema = document.model.get("names"), document.model.get("schema")
    classes = schema.get("classes", []) if isinstance(schema, dict) else None
    if not isinstance(names, list) or not isinstance(classes, list):
        raise UnreadableModel("the saved model is corrupt: it has no 'names' or no 'schema'")
    _check_fit(len(classes) <= limits.max_classes, "classes", "--max-classes")
    _check_fit(len(names) <= 3 * limits.max_features + 16, "features", "--max-features")
    size_bytes = sum(array.size_bytes for array in document.arrays.values())
    # No honest file inflates to more: windows of rows, and for each weight a cell and a curve.
    if size_bytes > 2**26 + (len(names) + 64) * max(len(classes), 1) * 8192:
        raise UnreadableModel("the saved model is corrupt: its arrays are too large for its names")
    _check_fit(size_bytes <= 2**26 + 2 * limits.max_bytes, "bytes", "--max-model-bytes")
    arrays = {name: _from_json(name, array) for name, array in document.arrays.items()}
    header = _header(document, arrays)
    own = header.limits
    lowest = Limits(*map(min, msgspec.structs.astuple(own), msgspec.structs.astuple(limits)))
    header.limits = fitted(settings_of(header), lowest)
    if header.limits.max_features < own.max_features:
        flag = "--max-features" if header.limits == lowest else "--max-model-bytes"
        _check_fit(len(names) <= header.limits.max_features, "features", flag)
    model = put_together(header, arrays)
    if lowest.max_bytes < own.max_bytes:
        _check_fit(model.engine.nbytes() <= lowest.max_bytes, "bytes", "--max-model-bytes")
    check_values(model)
    return model


def _little_endian(array: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<"))


def _described(array: NDArray[Any]) -> _Array:
    dtype: Any = array.dtype.newbyteorder("<").str
    return _Array(dtype, list(array.shape))


def _document(header: Header, arrays: dict[str, _Array]) -> _Document:
    return _Document(_KIND, FORMAT, msgspec.structs.asdict(header), arrays)


def _header(document: _Document, arrays: Arrays) -> Header:
    header: Header = _decoded(lambda: msgspec.convert(document.model, Header))
    for past in range(document.format, FORMAT):
        UPGRADES[past](header, arrays)
    return header


def _decoded(decode: Callable[[], Any]) -> Any:
    try:
        return decode()
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UnreadableModel(f"this is not a valid dogvane model: {str(error)[:200]}") from None


def _check_format(found: int) -> None:
    if not 1 <= found <= FORMAT:
        raise UnreadableModel(
            f"the model was saved in format {found}, and this release reads up to {FORMAT};"
            " it needs a newer dogvane"
        )


def _check_fit(fits: bool, what: str, flag: str) -> None:
    if not fits:
        raise TooLarge(f"the model has more {what} than this server allows ({flag})")


def _from_bytes(name: str, array: _Array, data: bytes | memoryview) -> NDArray[Any]:
    if len(data) == array.size_bytes:
        try:
            return np.frombuffer(data, array.dtype).reshape(array.shape)
        except ValueError:
            pass
    raise UnreadableModel(f"the saved model is corrupt: {name[:40]!r} does not match its shape")


def _from_json(name: str, array: _Array) -> NDArray[Any]:
    try:
        if array.zlib is not None:
            data = zlib.decompressobj().decompress(array.zlib, array.size_bytes + 1)
        elif array.dtype[1] != "f" and float in set(map(type, array.values or ())):
            raise ValueError("an integer is needed")
        else:
            with np.errstate(over="ignore"):
                data = np.array(array.values or [], array.dtype).tobytes()
    except (zlib.error, OverflowError, ValueError):
        raise UnreadableModel(f"the saved model is corrupt: check {name[:40]!r}") from None
    return _from_bytes(name, array, data)
