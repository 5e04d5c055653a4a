"""Decoding request bodies by their content type, and plain stream entries.

Whatever the bytes, these functions return or raise a DogvaneError.
"""

import re
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

import msgspec

from dogvane.errors import InvalidInput, InvalidSample, TooLarge, UnsupportedFormat, quoted
from dogvane.features.schema import Schema
from dogvane.formats.bodies.blocks import decode_block, is_block
from dogvane.formats.bodies.records import (
    DECODE_ERRORS,
    NAMES_PER_FEATURE,
    RecordDecoder,
    Syntax,
    cause_of,
    utf8_of,
)
from dogvane.formats.bodies.rows import Body, Rows, SentRow
from dogvane.formats.bodies.tokens import json_exceeds
from dogvane.samples.labels import Label
from dogvane.samples.layout import MOST_VALUES
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample

JSON = "application/json"
NDJSON = "application/x-ndjson"
MSGPACK = "application/msgpack"
CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW = "application/vnd.apache.arrow.stream"

_FORMATS = {
    JSON: JSON,
    # No type at all, as aiohttp reports it; curl's default; and the default of fetch().
    "": JSON,
    "application/octet-stream": JSON,
    "application/x-www-form-urlencoded": JSON,
    "text/plain": JSON,
    NDJSON: NDJSON,
    "application/ndjson": NDJSON,
    "application/jsonl": NDJSON,
    "application/x-jsonlines": NDJSON,
    MSGPACK: MSGPACK,
    "application/x-msgpack": MSGPACK,
    "application/vnd.msgpack": MSGPACK,
    CSV: CSV,
    "application/csv": CSV,
    "text/tab-separated-values": CSV,
    # The reader of files recognises the kind of table by its first bytes.
    PARQUET: CSV,
    "application/parquet": CSV,
    "application/x-parquet": CSV,
    ARROW: CSV,
    "application/vnd.apache.arrow.file": CSV,
}
_ROW_FORMATS = (JSON, NDJSON, CSV, MSGPACK, PARQUET, ARROW)
_SYNTAXES: dict[str, Syntax] = {JSON: "JSON", NDJSON: "NDJSON", MSGPACK: "msgpack"}
_CHARSET = re.compile(r';\s*charset="?(?!utf-?(?:8|16)\b|(?:us-)?ascii)([\w.:-]+)', re.I)
"""UTF-8, UTF-16 and ASCII are not matched: many programs declare them whatever they send."""
SMALL_BODY_BYTES = 4096
"""Up to this size, preparing the scanner costs more than it saves."""
_LOOP_BYTES = 16_384
"""A body up to this size may be decoded on the event loop, where nothing may be compiled."""
_MOST_CONTAINERS = 100_000
"""In a document of settings. An empty list takes a byte or two to send, and 56 to hold."""
_MOST_FEATURES = Limits().max_features


_samples = RecordDecoder(Sample)
_csv_reader_loaded = threading.Event()
T = TypeVar("T", bound=msgspec.Struct)


@lru_cache(maxsize=64)
def is_table(media_type: str) -> bool:
    return _known_format(media_type) == CSV


def decode_rows(
    body: Body,
    *,
    labelled: bool = True,
    schema: Schema | None = None,
    most_features: int = _MOST_FEATURES,
) -> Rows:
    """Decode samples, or rows to predict. `schema` says how a table's cells are read."""
    data = body.data
    form = _FORMATS.get(body.media_type) or _format(body.media_type, *_ROW_FORMATS)
    if form == MSGPACK and is_block(data):
        return Rows(labelled, laid_out=decode_block(data, labelled))
    large, on_loop = len(data) > SMALL_BODY_BYTES, len(data) <= _LOOP_BYTES and form != CSV
    if (large or form == CSV) and (rows := scan_rows(body, labelled, schema, on_loop=on_loop)):
        return rows
    if form == CSV:
        # Imported here because pyarrow is slow to load, and most servers never see a table.
        from dogvane.formats.files.reader import decode_table

        charset = _CHARSET.search(body.media_type)
        batch, notes = decode_table(data, body.query, schema, labelled, charset and charset[1])
        return Rows(labelled, laid_out=batch, notes=notes)
    sent: list[SentRow] = []
    found = _records(_samples, data, form, "samples", most_features, sent)
    if isinstance(found, Sample):
        rows = Rows(labelled, [found], None, sent or None, single=True)
    else:
        rows = Rows(labelled, found, None, sent or None)
    if large:
        rows.laid_out = rows.batch  # Now, while the caller has this off the event loop.
    return rows


def scan_rows(body: Body, labelled: bool, schema: Schema | None, *, on_loop: bool) -> Rows | None:
    """The fast way to decode JSON, NDJSON and plain CSV. None if the body needs `decode_rows`.

    The readers are imported here because they are slow to load, which must not happen `on_loop`.
    """
    form = _known_format(body.media_type)
    if form in (JSON, NDJSON):
        from dogvane.formats.bodies.json_scanner import scan_samples

        return scan_samples(body.data, lines=form == NDJSON, labelled=labelled, on_loop=on_loop)
    if form == CSV and schema and not _CHARSET.search(body.media_type):
        if on_loop and not _csv_reader_loaded.is_set():
            return None
        from dogvane.formats.bodies.plain_csv import read_plain_csv

        if batch := read_plain_csv(body.data, body.query, schema, labelled, on_loop):
            _csv_reader_loaded.set()
            return Rows(labelled, laid_out=batch)
    return None


def decode_records(decoder: RecordDecoder[T], body: Body, what: str, most_features: int) -> list[T]:
    """Decode one record or a list of them, from JSON, NDJSON or msgpack."""
    form = _format(body.media_type, JSON, NDJSON, MSGPACK)
    decoded = _records(decoder, body.data, form, what, most_features)
    return decoded if isinstance(decoded, list) else [decoded]


def decode_object(body: bytes, media_type: str, most_features: int = _MOST_FEATURES) -> object:
    """Settings, or another small document. An empty body is an empty object."""
    packed = _format(media_type, JSON, MSGPACK) == MSGPACK
    if not body.strip():
        return {}
    try:
        if packed:
            if len(body) > 10 * _MOST_CONTAINERS:
                raise TooLarge("a msgpack document may have at most 1 MB; send it as JSON")
            return msgspec.msgpack.decode(body)
        body = utf8_of(body)
        if body.count(b"[") + body.count(b"{") > _MOST_CONTAINERS:
            raise InvalidInput("the body has too many lists and objects, or is nested too deeply")
        if json_exceeds(body, most := NAMES_PER_FEATURE * max(most_features, _MOST_FEATURES)):
            raise TooLarge(f"the body has over {most:,} values, too many for --max-features")
        return msgspec.json.decode(body)
    except DECODE_ERRORS as error:
        name = "msgpack" if packed else "JSON"
        raise InvalidInput(f"the body is not valid {name}: {cause_of(error)}") from None


def decode_outside(fields: Mapping[bytes, bytes]) -> Sample:
    """Decode a stream entry that another program added with a plain XADD."""
    for key in fields:
        if key not in (b"features", b"label", b"weight"):
            shown = quoted(key.decode(errors="replace"))
            raise InvalidSample(f"unknown field {shown}; the fields are features, label, weight", 0)
    if b"features" not in fields or b"label" not in fields:
        absent = "label" if b"features" in fields else "features"
        raise InvalidSample(f"the field '{absent}' is missing", 0)
    sample = Sample(_samples.features(fields[b"features"], "JSON", MOST_VALUES, 0))
    sample.label = _outside_label(fields[b"label"])
    try:
        sample.weight = float(fields.get(b"weight", 1.0))
    except ValueError:
        raise InvalidSample("the weight must be a number", 0) from None
    return sample


_decode_label = msgspec.json.Decoder(Label).decode
_NO_LABEL = re.compile(rb"[\[{]|(null|NaN|nan|-?Infinity|-?inf)\Z")


def _outside_label(given: bytes) -> Label:
    """Redis has only strings: `1` and `true` are read as in JSON, and `spam` as it stands."""
    try:
        label: Label = _decode_label(given.lower() if given in (b"True", b"False") else given)
    except DECODE_ERRORS:
        if _NO_LABEL.match(given):
            shown = quoted(given.decode(errors="replace"))
            raise InvalidSample(
                f"the label {shown} is not a number, a boolean or a name", 0
            ) from None
        try:
            return given.decode()
        except UnicodeError:
            raise InvalidSample("the label is not UTF-8", 0) from None
    return label


def _records(
    decoder: RecordDecoder[T],
    body: bytes,
    form: str,
    what: str,
    most_features: int,
    sent: list[SentRow] | None = None,
) -> T | list[T]:
    # A model with a low limit hashes the features beyond it, so it takes bodies of the usual size.
    decoded = decoder.decode(body, _SYNTAXES[form], max(most_features, _MOST_FEATURES), sent)
    if isinstance(decoded, list) and not decoded:
        raise InvalidInput(f"the body has no {what}")
    return decoded


@lru_cache(maxsize=64)
def _known_format(media_type: str) -> str | None:
    name = media_type.partition(";")[0].strip().lower()
    return JSON if name.endswith("+json") else _FORMATS.get(name)


def _format(media_type: str, *allowed: str) -> str:
    form = _known_format(media_type)
    if form is None or form not in allowed:
        raise UnsupportedFormat(
            f"the content type {quoted(media_type)} is not read here; send {', '.join(allowed)}"
        )
    return form
