"""Decoding records (samples or labels) from JSON, NDJSON and msgpack with a library.

A large body is decoded one record at a time, and each is measured first. So no call holds the GIL
for long, and a body that would take too much memory is refused before it has been built.

When the library refuses a body, the first record that it refuses is read again without types and
checked here, so that the error names the sample and the feature.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Literal, TypeVar

import msgspec

from dogvane.errors import InvalidInput, InvalidSample, TooLarge, quoted
from dogvane.formats.bodies import tokens
from dogvane.formats.bodies.rows import SentRow
from dogvane.samples.nested import DEEPEST, flattened, is_flat
from dogvane.samples.sample import Features
from dogvane.samples.values import LONGEST_NAME, SampleTooLarge, name_fault, value_fault

T = TypeVar("T", bound=msgspec.Struct)
Syntax = Literal["JSON", "NDJSON", "msgpack"]

# A map as a key in msgpack gives a TypeError.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError, TypeError)
NAMES_PER_FEATURE = 4
"""A request may have this many different names for each feature that its model can hold."""
MOST_BODY_VALUES = 2**22
"""The limit on a body's nested values, and on values that take under two bytes each to send."""

_WHOLE_BYTES = 1 << 17
"""A body up to this size is decoded in one call."""
_OTHER_FORMATS = {
    rb"PAR1": "application/vnd.apache.parquet",
    rb"ARROW1": "application/vnd.apache.arrow.file",
    rb"\xff\xff\xff\xff": "application/vnd.apache.arrow.stream",
    rb"\s*\{.*\}\r?\n\{": "application/x-ndjson",
    rb"[^{\[\n,;\t]*+[,;\t].*\n": "text/csv",
}
"""How bodies begin that were meant as another format. Without a content type, JSON is assumed."""
_WANTED = {
    "features": "'features' must be a list or an object",
    "label": "the label must be a number, a boolean or a name",
    "weight": "the weight must be a number",
    "id": "the id must be a string or an integer",
}


class _UnreadableError(Exception):
    """A record cannot be read even without types."""


class _NotFinite(str):
    """NaN or Infinity, which Python's encoder writes although JSON does not allow them."""


class RecordDecoder(Generic[T]):
    """Decodes one record, or a list of them. A record is a struct with a `features` field."""

    def __init__(self, record: type[T]) -> None:
        self._record = record
        self._fields = {field.name: field for field in msgspec.structs.fields(record)}
        outline = msgspec.defstruct(
            "Outline",
            [
                (name, msgspec.Raw if name == "features" else field.type, field.default)
                for name, field in self._fields.items()
            ],
            forbid_unknown_fields=True,
            gc=False,
        )
        self._whole, self._outline = _decoders(record), _decoders(outline)
        shape = self._fields["features"].type
        self._json_features = msgspec.json.Decoder(shape).decode
        self._msgpack_features = msgspec.msgpack.Decoder(shape).decode

    def decode(
        self, body: bytes, syntax: Syntax, most_features: int, sent: list[SentRow] | None = None
    ) -> T | list[T]:
        """A large body's features are flattened. Those of records with ids also go to `sent`."""
        large = len(body) > _WHOLE_BYTES
        try:
            found: T | list[T] = (self._outline if large else self._whole)[syntax](body)
        except DECODE_ERRORS as error:
            if syntax != "msgpack" and (text := utf8_of(body)) is not body:
                return self.decode(text, syntax, most_features, sent)
            if not body.strip():
                raise InvalidInput("the body is empty") from None
            self._find_fault(body, syntax, most_features)
            raise InvalidInput(_not_valid(body, syntax, error)) from None
        return self._filled(found, syntax, len(body), most_features, sent) if large else found

    def features(self, given: bytes, syntax: Syntax, most_features: int, row: int) -> Features:
        """Decode the value of one record's `features`."""
        _check_size(given, syntax, most_features, row)
        try:
            decode = self._msgpack_features if syntax == "msgpack" else self._json_features
            features: Features = decode(given)
        except DECODE_ERRORS as error:
            with contextlib.suppress(_UnreadableError):
                self._check_field("features", _untyped(given, syntax), row)
            name = syntax.removeprefix("ND")
            raise InvalidSample(f"'features' is not valid {name}: {cause_of(error)}", row) from None
        return features

    def _filled(
        self, found: Any, syntax: Syntax, size: int, most_features: int, sent: list[SentRow] | None
    ) -> T | list[T]:
        """Turn outlines, whose features are still bytes, into records with flattened features."""
        names: dict[str, str] = {}
        records, values, nested = [], 0, 0
        for row, outline in enumerate(found if isinstance(found, list) else [found]):
            features = outline.features
            if features is not None:
                features = self.features(text := bytes(features), syntax, most_features, row)
                if sent is not None and outline.id is not None:
                    # What JSON cannot hold is refused when the batch is made.
                    with contextlib.suppress(TypeError):
                        text = msgspec.json.encode(features) if syntax == "msgpack" else text
                    sent.append(SentRow(row, str(outline.id), text))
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

    def _find_fault(self, body: bytes, syntax: Syntax, most_features: int) -> None:
        """Raise the fault of the first record that the library refuses, if it can be placed."""
        codec = msgspec.msgpack if syntax == "msgpack" else msgspec.json
        decode = codec.Decoder(self._record).decode
        for row, item in enumerate(_items(body, syntax)):
            _check_size(item, syntax, most_features, row)
            try:
                decode(item)
            except DECODE_ERRORS as error:
                with contextlib.suppress(_UnreadableError):
                    self._check_record(_untyped(item, syntax), row)
                if syntax == "NDJSON":
                    reason = f"the line is not valid JSON: {cause_of(error)}"
                    raise InvalidSample(reason, row) from None
                return

    def _check_record(self, given: object, row: int) -> None:
        keys = ", ".join(self._fields)
        if not isinstance(given, dict):
            reason = f"a sample must be an object with the keys {keys}, not {_kind(given)}"
            raise InvalidSample(reason, row)
        for key, value in given.items():
            if key not in self._fields:
                reason = f"unknown key {quoted(key)}; the keys are {keys}"
                raise InvalidSample(f"{reason}; an event's own keys go under 'features'", row)
            self._check_field(key, value, row)
        for key, field in self._fields.items():
            if field.required and key not in given:
                raise InvalidSample(f"the key '{key}' is missing", row)

    def _check_field(self, key: str, given: object, row: int) -> None:
        if key == "features" and isinstance(given, list | dict):
            for name, value in _leaves(given, row):
                if fault := _value_fault(value):
                    raise InvalidSample(fault, row, name)
            return
        if isinstance(given, str | float) and (fault := _value_fault(given)):
            raise InvalidSample(fault, row)
        try:
            msgspec.convert(given, self._fields[key].type)
        except DECODE_ERRORS:
            wanted = _WANTED.get(key, f"'{key}' must be true or false")
            raise InvalidSample(f"{wanted}, not {_kind(given)}", row) from None


def cause_of(error: Exception) -> str:
    """Why the library could not decode something, for the end of a message."""
    if isinstance(error, RecursionError):
        return f"it is nested too deeply; the most is {DEEPEST} levels"
    return "a string in it is not UTF-8" if isinstance(error, UnicodeError) else str(error)[:200]


def utf8_of(body: bytes) -> bytes:
    """Convert JSON that has a byte-order mark or is in UTF-16. Any other is returned as it is."""
    with contextlib.suppress(UnicodeError):
        if (encoding := json.detect_encoding(body)) != "utf-8":
            return body.decode(encoding).lstrip("\ufeff").encode()
    return body


def _decoders(record: Any) -> dict[Syntax, Callable[[bytes], Any]]:
    return {
        "JSON": msgspec.json.Decoder(record | list[record]).decode,
        "NDJSON": msgspec.json.Decoder(record).decode_lines,
        "msgpack": msgspec.msgpack.Decoder(record | list[record]).decode,
    }


def _items(body: bytes, syntax: Syntax) -> Iterable[bytes]:
    if syntax == "NDJSON":
        return (line[0] for line in re.finditer(rb"\S[^\n]*", body))
    return tokens.json_items(body) if syntax == "JSON" else tokens.msgpack_items(body)


def _check_size(given: bytes, syntax: Syntax, most_features: int, row: int) -> None:
    most = NAMES_PER_FEATURE * most_features
    if (tokens.msgpack_exceeds if syntax == "msgpack" else tokens.json_exceeds)(given, most):
        reason = f" has over {most:,} values; the most features is {most_features}"
        raise SampleTooLarge(reason + " (--max-features)", row)


def _not_valid(body: bytes, syntax: Syntax, error: Exception) -> str:
    message = f"the body is not valid {syntax}: {cause_of(error)}"
    for start, media_type in _OTHER_FORMATS.items() if syntax == "JSON" else ():
        if re.match(start, body[:_WHOLE_BYTES]):
            return f"{message}; if it is {media_type}, say so in Content-Type"
    return message


def _untyped(given: bytes, syntax: Syntax) -> object:
    """Python's own JSON decoder also takes NaN, huge numbers and lone surrogates."""

    def integer(digits: str) -> float:
        return int(digits) if len(digits) < 40 else float(digits)

    try:
        if syntax == "msgpack":
            return msgspec.msgpack.decode(given)
        return json.loads(given.decode(), parse_constant=_NotFinite, parse_int=integer)
    except (ValueError, *DECODE_ERRORS):
        raise _UnreadableError from None


def _leaves(features: list[Any] | dict[Any, Any], row: int) -> Iterator[tuple[str, object]]:
    """Each value of some features, with its name. Features given as a list are not nested."""
    if isinstance(features, list):
        yield from ((f"x{position}", value) for position, value in enumerate(features))
        return
    waiting: list[tuple[str, object]] = [("", features)]
    for path, given in waiting:
        if not isinstance(given, list | dict):
            yield path[1:], given
            continue
        for key, value in given.items() if isinstance(given, dict) else enumerate(given):
            if isinstance(given, dict) and (fault := name_fault(key, "a feature's name")):
                raise InvalidSample(fault, row, path[1:] or None)
            waiting.append((f"{path}.{key}"[: 2 * LONGEST_NAME], value))


def _value_fault(value: object) -> str | None:
    if isinstance(value, _NotFinite):
        return f"{value} is not a finite number; send null for a missing value"
    if isinstance(value, list | dict):
        return (
            f"a value must be a number, a string, a boolean or null, not {_kind(value)};"
            " to nest values, give the features as an object"
        )
    return value_fault(value)


def _kind(value: object) -> str:
    kinds = {list: "array", dict: "object", type(None): "null"}
    return kinds.get(type(value), type(value).__name__)
