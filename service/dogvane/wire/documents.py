"""Typed decoding of JSON and msgpack, with errors that name the sample and the feature.

Decoding straight into types refuses a nested value at its first byte, so a hostile document costs
no more than a good one. The decoder's own errors give a path without keys, or only a byte offset;
`Documents` decodes a refused document once more to find out the rest.
"""

import re
from typing import Any, Generic, TypeVar

import msgspec

from dogvane.errors import InvalidInput, InvalidSample, quoted
from dogvane.samples.building import Value

T = TypeVar("T")

DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError)

_PATH = re.compile(r"(.*?)(?: - at (`key` in )?`\$(?:\[(\d+)\])?(?:\.(\w+))?(\[[^`]*)?`)?", re.S)
_OFFSET = re.compile(r"\(byte (\d+)\)$")
_NOT_FINITE = re.compile(rb"-?(NaN|Infinity|nan|inf)")
_STRING_TAIL = re.compile(rb'(?<!\\)"(?:[^"\\]|\\.)*\\?\Z', re.S)
_WANTED = {
    "features": "'features' must be a list or an object",
    "label": "the label must be a number, a boolean or a name",
    "weight": "the weight must be a number",
    "id": "the id must be a string or an integer",
}


class _Key:
    """Stands for a feature's name, so that the decoder shows each one to a hook."""


class Documents(Generic[T]):
    """Decodes one record, or a list of them. A record is a struct with a `features` field."""

    def __init__(self, record: type[T]) -> None:
        fields = msgspec.structs.fields(record)  # type: ignore[arg-type]
        self._keys = ", ".join(field.name for field in fields)
        self._json = msgspec.json.Decoder(record | list[record])  # type: ignore[valid-type]
        self._line = msgspec.json.Decoder(record)
        self._msgpack = msgspec.msgpack.Decoder(record | list[record])  # type: ignore[valid-type]
        watched = list[Value] | dict[_Key, Value] | None
        twin = msgspec.defstruct(
            "Twin",
            [(f.name, watched if f.name == "features" else f.type, f.default) for f in fields],
            forbid_unknown_fields=True,
        )
        self._twin: Any = twin | list[twin]  # type: ignore[valid-type]

    def json(self, body: bytes) -> T | list[T]:
        try:
            return self._json.decode(body)  # type: ignore[no-any-return]
        except DECODE_ERRORS as error:
            if (text := utf8_of(body)) is not body:
                return self.json(text)
            raise self._explain(error, body, msgspec.json) from None

    def msgpack(self, body: bytes) -> T | list[T]:
        try:
            return self._msgpack.decode(body)  # type: ignore[no-any-return]
        except DECODE_ERRORS as error:
            raise self._explain(error, body, msgspec.msgpack) from None

    def lines(self, body: bytes) -> list[T]:
        try:
            return self._line.decode_lines(body)
        except DECODE_ERRORS as error:
            if (text := utf8_of(body)) is not body:
                return self.lines(text)
            whole = error
        for row, line in enumerate(re.finditer(rb"\S[^\n]*", body)):
            self.line(line[0], row)
        raise InvalidInput(f"the body is not valid NDJSON: {whole}")

    def line(self, line: bytes, row: int) -> T:
        """One record, which is sample `row` of something longer."""
        try:
            return self._line.decode(line)
        except DECODE_ERRORS as error:
            found = self._explain(error, line, msgspec.json)
            if isinstance(found, InvalidSample):
                raise InvalidSample(found.reason, row, found.feature) from None
            raise InvalidSample(str(found).replace("the body", "the line", 1), row) from None

    def _explain(self, error: Exception, body: bytes, codec: Any) -> InvalidInput:
        name = "JSON" if codec is msgspec.json else "msgpack"
        if not body.strip():
            return InvalidInput("the body is empty")
        if isinstance(error, msgspec.ValidationError):
            return self._invalid(str(error), self._probe(body, codec)[1])
        if codec is msgspec.json and (found := self._unwritable(str(error), body)):
            return found
        fault = syntax_fault(error)
        if codec is msgspec.json and (meant := _type_meant(body, fault)):
            fault += f"; if it is {meant}, say so in Content-Type"
        return InvalidInput(f"the body is not valid {name}: {fault}")

    def _probe(self, body: bytes, codec: Any) -> tuple[str, str | None]:
        """Where decoding fails, and the last feature's name that it met."""
        last, only = [None], _Key()

        def note(_: type, key: Any) -> _Key:
            last[0] = key
            return only

        try:
            codec.decode(body, type=self._twin, dec_hook=note)
        except DECODE_ERRORS as error:
            return str(error), last[0] if isinstance(last[0], str) else None
        return "", None

    def _unwritable(self, message: str, body: bytes) -> InvalidSample | None:
        """Place a NaN or a lone surrogate, which other encoders write and JSON cannot carry."""
        if b"\\u" in body[-16:]:
            # The decoder wants room for a whole pair before it looks at a surrogate.
            message = self._probe(body + b" " * 8, msgspec.json)[0]
        if not (offset := _OFFSET.search(message)):
            return None
        end = int(offset[1])
        if "surrogate" in message or "escaped utf-16" in message:
            start = max(0, end - 4096)
            tail = _STRING_TAIL.search(body[start : end - 1])
            if not tail:
                return None
            end, reason = start + tail.start(), "the text is not valid Unicode: a lone surrogate"
        elif word := _NOT_FINITE.match(body, end):
            end -= body[end - 1 : end] == b"-"
            reason = f"{word[1].decode()} is not a finite number; send null for a missing value"
        else:
            return None
        # No field takes a list of lists, so the decoder stops here and gives the path.
        for stand_in in (b"[[", b'"":[['):
            message, key = self._probe(body[:end] + stand_in, msgspec.json)
            if message.startswith("Expected"):
                place = self._invalid(message, key)
                return InvalidSample(reason, place.row, place.feature or None)
        return None

    def _invalid(self, message: str, key: str | None) -> InvalidSample:
        parts = _PATH.fullmatch(message)
        assert parts
        cause, in_key, row, field, inner = parts.groups()
        got = cause.rpartition("got ")[2].strip("`")
        feature = None
        if inner and not in_key:
            feature = key if inner == "[...]" else f"x{inner.strip('[]')}"
        if cause.startswith("Object contains unknown field"):
            unknown = cause.partition("`")[2][:-1]
            reason = f"unknown key {quoted(unknown)}; the keys are {self._keys}"
        elif cause.startswith("Object missing required field"):
            reason = f"the key '{cause.split('`')[1]}' is missing"
        elif "out of range" in cause:
            reason = "the number is out of range; values must be finite and at most 1e30 in size"
        elif in_key:
            reason = f"a key must be a string, not {got}"
        elif inner:
            reason = f"a value must be a number, a string, a boolean or null, not {got}"
        elif field:
            reason = f"{_WANTED[field]}, not {got}"
        else:
            reason = f"a sample must be an object with the keys {self._keys}, not {got}"
        return InvalidSample(reason, int(row or 0), feature)


def syntax_fault(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, UnicodeError):
        return "a string in it is not UTF-8"
    cause = str(error).rpartition("malformed: ")[2][:200]
    return "it ends too early" if cause == "Input data was truncated" else cause


def _type_meant(body: bytes, fault: str) -> str | None:
    """JSON is assumed when curl is given no type, so other formats end up here."""
    if fault.startswith("trailing characters") and re.search(rb"\}\r?\n\{", body):
        return "application/x-ndjson"
    return "text/csv" if re.match(rb"[^{\[\n]*[,;\t].*\n", body[:1000]) else None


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
