"""Decoding of JSON and msgpack records, with errors that name the sample and the feature.

A large body is decoded one sample at a time, and each is measured first. So no call holds the GIL
for long, and a body that would be dear to lay out is refused before it has been built.
"""

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

from dogvane.errors import InvalidInput, InvalidSample, TooLarge, quoted
from dogvane.formats.bodies.tokens import first_too_large, json_exceeds, msgpack_exceeds, path_at
from dogvane.samples.nested import DEEPEST, flattened, is_flat
from dogvane.samples.sample import Features
from dogvane.samples.values import SampleTooLarge

T = TypeVar("T")

# A map as a key in msgpack gives a TypeError.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError, TypeError)
NAMES_PER_FEATURE = 4
"""A request may have so many different names for each feature that its model has room for."""

_WHOLE_BYTES = 1 << 17
MOST_BODY_VALUES = 2**22
"""In a body that spends under two bytes on each, or that nests them, so that each needs a name."""
_PATH = re.compile(r"(.*?)(?: - at (`key` in )?`\$(?:\[(\d+)\])?(?:\.(\w+))?(\[[^`]*)?`)?", re.S)
_OFFSET = re.compile(r"\(byte (\d+)\)$")
_NOT_FINITE = re.compile(rb"-?(NaN|Infinity|nan|inf)")
_OUT_OF_RANGE = "the number is out of range; values must be finite and at most 1e30 in size"
_TABLE_TYPES = {
    b"PAR1": "application/vnd.apache.parquet",
    b"ARROW1": "application/vnd.apache.arrow.file",
    b"\xff\xff\xff\xff": "application/vnd.apache.arrow.stream",
}
_WANTED = {
    "features": "'features' must be a list or an object",
    "label": "the label must be a number, a boolean or a name",
    "weight": "the weight must be a number",
    "id": "the id must be a string or an integer",
}


class _Decoders:
    def __init__(self, record: Any) -> None:
        self.json: Callable[[bytes], Any] = msgspec.json.Decoder(record | list[record]).decode
        self.line = msgspec.json.Decoder(record).decode
        self.lines: Callable[[bytes], Any] = msgspec.json.Decoder(record).decode_lines
        self.msgpack: Callable[[bytes], Any] = msgspec.msgpack.Decoder(record | list[record]).decode


class Documents(Generic[T]):
    """Decodes one record, or a list of them. A record is a struct with a `features` field."""

    def __init__(self, record: type[T]) -> None:
        fields = msgspec.structs.fields(record)  # type: ignore[arg-type]
        self._record = record
        self._keys = ", ".join(field.name for field in fields)
        outline = msgspec.defstruct(
            "Outline",
            [(f.name, msgspec.Raw if f.name == "features" else f.type, f.default) for f in fields],
            forbid_unknown_fields=True,
            gc=False,
        )
        self._whole, self._outline = _Decoders(record), _Decoders(outline)
        shape = next(field.type for field in fields if field.name == "features")
        self._features = {
            codec: codec.Decoder(shape).decode for codec in (msgspec.json, msgspec.msgpack)
        }

    def json(self, body: bytes, most_features: int) -> T | list[T]:
        large = len(body) > _WHOLE_BYTES
        try:
            found: T | list[T] = (self._outline if large else self._whole).json(body)
        except DECODE_ERRORS as error:
            if (text := utf8_of(body)) is not body:
                return self.json(text, most_features)
            raise self._explain(error, body, msgspec.json) from None
        return self._filled(found, msgspec.json, len(body), most_features) if large else found

    def msgpack(self, body: bytes, most_features: int) -> T | list[T]:
        large = len(body) > _WHOLE_BYTES
        try:
            found: T | list[T] = (self._outline if large else self._whole).msgpack(body)
        except DECODE_ERRORS as error:
            raise self._explain(error, body, msgspec.msgpack) from None
        return self._filled(found, msgspec.msgpack, len(body), most_features) if large else found

    def lines(self, body: bytes, most_features: int) -> T | list[T]:
        large = len(body) > _WHOLE_BYTES
        decoders = self._outline if large else self._whole
        try:
            found: list[T] = decoders.lines(body)
        except DECODE_ERRORS as error:
            if (text := utf8_of(body)) is not body:
                return self.lines(text, most_features)
            for row, line in enumerate(re.finditer(rb"\S[^\n]*", body)):
                try:
                    decoders.line(line[0])
                except DECODE_ERRORS as fault:
                    raise _of_row(self._explain(fault, line[0], msgspec.json), row) from None
            raise InvalidInput(f"the body is not valid NDJSON: {error}") from None
        return self._filled(found, msgspec.json, len(body), most_features) if large else found

    def features(self, given: bytes, codec: Any, most_features: int, row: int) -> Features:
        """The value of one record's `features`."""
        most = NAMES_PER_FEATURE * most_features
        if (json_exceeds if codec is msgspec.json else msgpack_exceeds)(given, most):
            reason = f" has over {most:,} values; the most features is {most_features}"
            raise SampleTooLarge(reason + " (--max-features)", row)
        try:
            return self._features[codec](given)  # type: ignore[no-any-return]
        except DECODE_ERRORS as error:
            fault = error
        # Within a record, so that the fault is told as it would be there.
        start = b'{"features":' if codec is msgspec.json else b"\x81\xa8features"
        record = start + given + b"}" * (codec is msgspec.json)
        try:
            (self._whole.line if codec is msgspec.json else self._whole.msgpack)(record)
        except DECODE_ERRORS as error:
            if isinstance(found := self._explain(error, record, codec), InvalidSample):
                raise _of_row(found, row) from None
        raise InvalidSample(f"'features' is not valid {_name(codec)}: {syntax_fault(fault)}", row)

    def _filled(self, found: Any, codec: Any, size: int, most_features: int) -> T | list[T]:
        """Records, with their features flattened, from their outlines."""
        names: dict[str, str] = {}
        records, values, nested = [], 0, 0
        for row, outline in enumerate(found if isinstance(found, list) else [found]):
            features = outline.features
            if features is not None:
                features = self.features(bytes(features), codec, most_features, row)
            if type(features) is dict and not is_flat(features):
                flat = flattened(features, row)
                features = dict(zip(map(names.setdefault, flat, flat), flat.values(), strict=True))
                nested += len(flat)
            elif type(features) is dict and not features.keys() <= names.keys():
                names.update(zip(features, features, strict=True))
            values += len(features or ())
            if len(names) > (most := NAMES_PER_FEATURE * most_features):
                raise TooLarge(
                    f"the body has over {most:,} different names, {NAMES_PER_FEATURE} times"
                    " --max-features; send an id as a value, not as a key"
                )
            if nested > MOST_BODY_VALUES or values > max(MOST_BODY_VALUES, size // 2):
                raise TooLarge(
                    f"the body has over {MOST_BODY_VALUES:,} values; send fewer, or send a block"
                )
            outline.features = features
            records.append(self._record(*msgspec.structs.astuple(outline)))
        return records if isinstance(found, list) else records[0]

    def _explain(self, error: Exception, body: bytes, codec: Any) -> InvalidInput:
        if not body.strip():
            return InvalidInput("the body is empty")
        if codec is msgspec.json and (found := _unwritable(error, body)):
            return found
        if isinstance(error, msgspec.ValidationError):
            return self._invalid(str(error))
        fault = syntax_fault(error)
        if codec is msgspec.json and (meant := _type_meant(body, fault)):
            fault += f"; if it is {meant}, say so in Content-Type"
        return InvalidInput(f"the body is not valid {_name(codec)}: {fault}")

    def _invalid(self, message: str) -> InvalidSample:
        parts = _PATH.fullmatch(message)
        assert parts
        cause, in_key, row, field, inner = parts.groups()
        got = cause.rpartition("got ")[2].strip("`")
        position = re.match(r"\[(\d+)", inner or "")
        if cause.startswith("Object contains unknown field"):
            unknown = cause.partition("`")[2][:-1]
            reason = f"unknown key {quoted(unknown)}; the keys are {self._keys}"
            reason += "; an event's own keys go under 'features'"
        elif cause.startswith("Object missing required field"):
            reason = f"the key '{cause.split('`')[1]}' is missing"
        elif "out of range" in cause:
            reason = _OUT_OF_RANGE
        elif in_key:
            reason = f"a key must be a string, not {got}"
        elif inner:
            reason = f"a value must be a number, a string, a boolean or null, not {got}"
            reason += "; to nest values, give the features as an object" * (
                got in ("array", "object")
            )
        elif field:
            reason = f"{_WANTED[field]}, not {got}"
        else:
            reason = f"a sample must be an object with the keys {self._keys}, not {got}"
        return InvalidSample(reason, int(row or 0), position and f"x{position[1]}")


def syntax_fault(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"it is nested too deeply; the most is {DEEPEST} levels"
    if isinstance(error, UnicodeError):
        return "a string in it is not UTF-8"
    cause = str(error).rpartition("malformed: ")[2][:200]
    return "it ends too early" if cause == "Input data was truncated" else cause


def utf8_of(body: bytes) -> bytes:
    """JSON as Windows tools write it, with a byte-order mark or in UTF-16; else `body` itself."""
    if body.startswith(b"\xef\xbb\xbf") and not body.startswith(b"\xef\xbb\xbf", 3):
        return body[3:]
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):
        try:
            return body.decode("utf-16").encode()
        except UnicodeError:
            pass
    return body


def _unwritable(error: Exception, body: bytes) -> InvalidSample | None:
    """Place a NaN, a huge number or a lone surrogate: some encoders write them, but no JSON may."""
    message = str(error)
    if b"\\u" in body[-16:] and len(body) <= _WHOLE_BYTES:
        # The decoder wants room for a whole pair before it looks at a surrogate.
        try:
            msgspec.json.decode(body + b" " * 8)
        except DECODE_ERRORS as padded:
            message = str(padded)
    offset = int(found[1]) if (found := _OFFSET.search(message)) else None
    if isinstance(error, msgspec.ValidationError):
        offset = first_too_large(body) if "out of range" in str(error) else None
        reason = _OUT_OF_RANGE
    elif offset is not None and _is_lone_surrogate(message, body[max(0, offset - 8) : offset]):
        reason = "the text is not valid Unicode: a lone surrogate"
    elif offset is not None and (word := _NOT_FINITE.match(body, offset)):
        reason = f"{word[1].decode()} is not a finite number; send null for a missing value"
    else:
        return None
    try:
        path = [] if offset is None else path_at(body, offset)
    except DECODE_ERRORS:
        return None
    if not path:
        return None
    row = path.pop(0) if isinstance(path[0], int) else 0
    steps = path[1:] if path[:1] == ["features"] else []
    feature = "x" * isinstance(steps[0], int) + ".".join(map(str, steps)) if steps else None
    return InvalidSample(reason, int(row), feature)


def _is_lone_surrogate(message: str, before: bytes) -> bool:
    return "surrogate" in message or ("escape" in message and b"\\ud" in before.lower())


def _of_row(fault: InvalidInput, row: int) -> InvalidSample:
    """The fault of one record, which is sample `row` of something longer."""
    if isinstance(fault, InvalidSample):
        return InvalidSample(fault.reason, row, fault.feature)
    return InvalidSample(str(fault).replace("the body", "the line", 1), row)


def _name(codec: Any) -> str:
    return "JSON" if codec is msgspec.json else "msgpack"


def _type_meant(body: bytes, fault: str) -> str | None:
    """JSON is assumed when curl is given no type, so other formats end up here."""
    for start, media_type in _TABLE_TYPES.items():
        if body.startswith(start):
            return media_type
    if fault.startswith("trailing characters") and re.search(rb"\}\r?\n\{", body):
        return "application/x-ndjson"
    return "text/csv" if re.match(rb"[^{\[\n]*[,;\t].*\n", body[:1000]) else None
