"""Request bodies and outside stream entries, decoded by their content type.

Whatever the bytes, these functions return or raise a DogvaneError. Samples are returned with the
right shape; their values are checked by `batch_of`, once many small requests have been merged.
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
from dogvane.formats.bodies.documents import (
    DECODE_ERRORS,
    NAMES_PER_FEATURE,
    Documents,
    syntax_fault,
    utf8_of,
)
from dogvane.formats.bodies.tokens import json_exceeds
from dogvane.samples.batch import Batch
from dogvane.samples.labels import Label
from dogvane.samples.layout import MOST_VALUES
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Features, Sample, batch_of
from dogvane.samples.values import id_fault, label_fault, weight_fault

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
    # Any table is told by its first bytes.
    PARQUET: CSV,
    "application/parquet": CSV,
    "application/x-parquet": CSV,
    ARROW: CSV,
    "application/vnd.apache.arrow.file": CSV,
}
_CHARSET = re.compile(r';\s*charset="?(?!utf-?(?:8|16)\b|(?:us-)?ascii)([\w.:-]+)', re.I)
"""Those left out are found from the bytes, and many programs name them without looking."""
_SCANNED_BYTES = 4096
"""For a smaller body, preparing the scanner costs more than it saves."""
_LOOP_BYTES = 16_384
"""No larger body is decoded on the event loop."""
_MOST_CONTAINERS = 100_000
"""An empty list takes a byte or two to send, and 56 to hold."""
_MOST_FEATURES = Limits().max_features


class LateLabel(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: str | int
    label: Label
    features: Features | None = None
    weight: float = 1.0
    amend: bool = False


_samples = Documents(Sample)
_late_labels = Documents(LateLabel)
_table_scanned = threading.Event()
T = TypeVar("T")


@lru_cache(maxsize=64)
def is_table(media_type: str) -> bool:
    return _FORMATS.get(media_type.partition(";")[0].strip().lower()) == CSV


def decode_samples(
    body: bytes,
    media_type: str,
    *,
    query: Mapping[str, str],
    schema: Schema | None,
    most_features: int = _MOST_FEATURES,
) -> list[Sample] | Batch:
    """`most_features` stands in for the schema's limit where there is no model yet."""
    decoded = _decode(body, media_type, query, schema, True, most_features)
    return [decoded] if isinstance(decoded, Sample) else decoded


def decode_queries(
    body: bytes, media_type: str, *, query: Mapping[str, str], schema: Schema | None
) -> tuple[list[Sample] | Batch, bool]:
    """Rows to predict, and whether the body was one object, which is answered by one."""
    decoded = _decode(body, media_type, query, schema, False, _MOST_FEATURES)
    return ([decoded], True) if isinstance(decoded, Sample) else (decoded, False)


def decode_table(
    body: bytes, media_type: str, query: Mapping[str, str], schema: Schema | None, labelled: bool
) -> tuple[Batch, list[str]]:
    """Also gives the notes on how it was read."""
    # Imported here because pyarrow is slow to load, and most servers never see a table.
    from dogvane.formats.bodies.csv_scanning import scan_table
    from dogvane.formats.files import reader

    charset = _CHARSET.search(media_type)
    if schema and not charset and (batch := scan_table(body, query, schema, labelled)):
        _table_scanned.set()
        return batch, []
    return reader.decode_table(body, query, schema, labelled, charset and charset[1])


def scan_at_once(
    body: bytes, media_type: str, query: Mapping[str, str], schema: Schema
) -> Batch | None:
    """Labelled rows, if kernels that are loaded can read them with little help from Python.

    A table's columns must be known, so it reads alike however the schema has grown since.
    """
    form = _FORMATS.get(media_type.partition(";")[0].strip().lower())
    if form in (JSON, NDJSON):
        from dogvane.formats.bodies.json_scanner import scan_samples

        return scan_samples(body, lines=form == NDJSON, labelled=True, on_loop=True)
    if form != CSV or not _table_scanned.is_set() or _CHARSET.search(media_type):
        return None
    from dogvane.formats.bodies.csv_scanning import scan_table

    return scan_table(body, query, schema, True, on_loop=True)


def decode_labels(
    body: bytes, media_type: str, most_features: int = _MOST_FEATURES
) -> list[LateLabel]:
    """Late labels, fully checked. An id that came as an integer is given as its digits."""
    form = _format(media_type, JSON, NDJSON, MSGPACK)
    decoded = _records(_late_labels, body, form, "labels", most_features)
    labels = decoded if isinstance(decoded, list) else [decoded]
    for row, late in enumerate(labels):
        if fault := id_fault(late.id) or label_fault(late.label) or weight_fault(late.weight):
            raise InvalidSample(fault, row)
        late.id = str(late.id)
    if any(late.features is not None for late in labels):
        rows = [{} if late.features is None else late.features for late in labels]
        batch_of([Sample(features) for features in rows], labelled=False)
    return labels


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
        raise InvalidInput(f"the body is not valid {name}: {syntax_fault(error)}") from None


def decode_outside(fields: Mapping[bytes, bytes]) -> Sample:
    """An entry that another program added with a plain XADD."""
    for key in fields:
        if key not in (b"features", b"label", b"weight"):
            shown = quoted(key.decode(errors="replace"))
            raise InvalidSample(f"unknown field {shown}; the fields are features, label, weight", 0)
    if b"features" not in fields or b"label" not in fields:
        absent = "label" if b"features" in fields else "features"
        raise InvalidSample(f"the field '{absent}' is missing", 0)
    sample = Sample(_samples.features(fields[b"features"], msgspec.json, MOST_VALUES, 0))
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


def _decode(
    body: bytes,
    media_type: str,
    query: Mapping[str, str],
    schema: Schema | None,
    labelled: bool,
    most_features: int,
) -> Sample | list[Sample] | Batch:
    form = _FORMATS.get(media_type) or _format(
        media_type, JSON, NDJSON, CSV, MSGPACK, PARQUET, ARROW
    )
    if form == MSGPACK and is_block(body):
        return decode_block(body, labelled)
    if form == CSV:
        return decode_table(body, media_type, query, schema, labelled)[0]
    if form != MSGPACK and len(body) > _SCANNED_BYTES:
        # Imported here because it loads numba, which the commands that only send must not.
        from dogvane.formats.bodies.json_scanner import scan_samples

        lines, on_loop = form == NDJSON, len(body) <= _LOOP_BYTES
        scanned = scan_samples(body, lines=lines, labelled=labelled, on_loop=on_loop)
        if scanned is not None:
            return scanned
    most_features = schema.limits.max_features if schema else most_features
    return _records(_samples, body, form, "samples", most_features)


def _records(
    documents: Documents[T], body: bytes, form: str, what: str, most_features: int
) -> T | list[T]:
    decode = documents.json if form == JSON else documents.lines
    # What a small model hashes is no dearer to decode than what a usual one keeps.
    most = max(most_features, _MOST_FEATURES)
    decoded = (documents.msgpack if form == MSGPACK else decode)(body, most)
    if isinstance(decoded, list) and not decoded:
        raise InvalidInput(f"the body has no {what}")
    return decoded


def _format(media_type: str, *allowed: str) -> str:
    name = media_type.partition(";")[0].strip().lower()
    form = JSON if name.endswith("+json") else _FORMATS.get(name)
    if form is None or form not in allowed:
        raise UnsupportedFormat(
            f"the content type {quoted(media_type)} is not read here; send {', '.join(allowed)}"
        )
    return form
