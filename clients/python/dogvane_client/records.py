"""Packs rows that come one at a time, as dicts and lists, into request bodies."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import msgpack

from dogvane_client.errors import InvalidInput, InvalidSample, invalid_sample
from dogvane_client.values import builtin, is_absent

BODY_BYTES = 1_000_000
"""Large enough to make a request's own cost small, and under the default limit of most proxies."""

Record = Mapping[str, Any]
_END = object()
_SAMPLE_KEYS = {"features", "label", "weight", "id"}


class Packed(NamedTuple):
    start: int
    """The row of the caller's input with which this body begins."""
    body: bytes


def is_table(given: object) -> bool:
    """Whether this is a 2-D array, an array of records or a data frame."""
    if len(getattr(given, "shape", ())) >= 2:
        return True
    return getattr(getattr(given, "dtype", None), "names", None) is not None


def is_row(given: Any) -> bool:
    """Whether this is the features of one sample, and not many rows."""
    if isinstance(given, Mapping):
        return True
    if is_table(given) or not isinstance(given, Sized) or isinstance(given, str | bytes):
        return False
    rows: Any = given
    return len(given) > 0 and not _holds_values(next(iter(rows)))


def samples(
    given: Iterable[Any], labels: str | Iterable[Any] | None, weights: str | Iterable[Any] | None
) -> Iterator[Record]:
    rows: Iterable[Any] = [given] if isinstance(given, Mapping) else given
    records = (_record(row, number, labels is None) for number, row in enumerate(_many(rows)))
    _check_lengths(rows, labels=labels, weights=weights)
    labelled = _adding(records, "label", labels)
    for number, record in enumerate(_adding(labelled, "weight", weights)):
        yield record if "label" in record else _moved(record, "label", "label", number)


def queries(rows: Iterable[Any], ids: str | Iterable[Any] | None) -> Iterator[Record]:
    records = (_record(row, number, False) for number, row in enumerate(_many(rows)))
    _check_lengths(rows, ids=ids)
    return _adding(records, "id", ids)


def late_labels(given: Iterable[Any]) -> Iterator[Record]:
    for number, row in enumerate([given] if isinstance(given, Mapping) else _many(given)):
        if isinstance(row, tuple | list) and len(row) == 2:
            record, withdraws = {"id": row[0], "label": row[1]}, False
        elif isinstance(row, Mapping):
            record, withdraws = dict(row), row.get("label") is None
        else:
            raise invalid_sample('a label is {"id": …, "label": …} or an (id, label) pair', number)
        # A null label withdraws the earlier one, so a gap in the data must never be sent as null.
        if not withdraws and _is_gap(record["label"]):
            raise invalid_sample("the label is missing; to take one back, use `withdraw`", number)
        yield record


def check_batch_size(batch_size: int | None) -> None:
    if batch_size is not None and batch_size < 1:
        raise InvalidInput("`batch_size` must be at least 1")


def _is_gap(label: object) -> bool:
    if isinstance(label, str | int):
        return False
    return is_absent(label) or bool(getattr(label, "mask", False)) or label != label


def packed(
    records: Iterable[Record], most_rows: int | None, most_bytes: int = BODY_BYTES
) -> Iterator[Packed]:
    packer = msgpack.Packer(default=builtin)
    parts: list[bytes] = []
    start = size = 0

    def cut() -> Packed:
        nonlocal start, size
        batch = Packed(start, b"".join([packer.pack_array_header(len(parts)), *parts]))
        start, size = start + len(parts), 0
        parts.clear()
        return batch

    for number, record in enumerate(records):
        try:
            part = packer.pack(record)
        except (TypeError, ValueError, OverflowError) as error:
            raise _unpackable(record, number, error) from None
        if parts and size + len(part) > most_bytes:
            yield cut()
        parts.append(part)
        size += len(part)
        if len(parts) == most_rows:
            yield cut()
    if parts:
        yield cut()


def _holds_values(value: object) -> bool:
    if isinstance(value, dict | list):
        return True
    if isinstance(value, str | bytes):
        return False
    return isinstance(value, Mapping | Sequence) or getattr(value, "ndim", 0) > 0


def _many(rows: Any) -> Iterable[Any]:
    if isinstance(rows, str | bytes | os.PathLike) or not isinstance(rows, Iterable):
        raise InvalidInput(f"expected dicts, lists, an array or a data frame, not {rows!r:.40}")
    return rows


def _record(row: Any, number: int, labelled: bool) -> Record:
    """One row as a request has it. `labelled` says that the row holds its own label."""
    if isinstance(row, dict | Mapping):
        # A raw event may have a field named "features". Its other keys tell it from a sample.
        whole = _holds_values(row.get("features")) and (labelled or row.keys() <= _SAMPLE_KEYS)
        return row if whole else {"features": row}
    if not _holds_values(row):
        raise invalid_sample(f"a row is a dict or a list of features, not {row!r:.40}", number)
    if labelled and isinstance(row, tuple | list) and len(row) == 2 and _holds_values(row[0]):
        return {"features": row[0], "label": row[1]}
    return {"features": row}


def _check_lengths(rows: object, **columns: object) -> None:
    for name, column in columns.items():
        if column is None or isinstance(column, str):
            continue
        if not isinstance(column, Iterable):
            raise InvalidInput(f"`{name}` must hold one value for each row, or name a column")
        if isinstance(rows, Sized) and isinstance(column, Sized) and len(rows) != len(column):
            raise InvalidInput(f"there are {len(rows)} rows, but {len(column)} {name}")


def _adding(
    records: Iterator[Record], field: str, source: str | Iterable[Any] | None
) -> Iterator[Record]:
    if source is None:
        yield from records
    elif isinstance(source, str):
        yield from (_moved(record, source, field, n) for n, record in enumerate(records))
    else:
        values = iter(source)
        for number, record in enumerate(records):
            if (value := next(values, _END)) is _END:
                raise invalid_sample(f"the {field}s ended before the rows did", number)
            yield {**record, field: value}


def _moved(record: Record, column: str, field: str, number: int) -> Record:
    """The record with one of its features taken out to be its label, weight or id."""
    features = record["features"]
    if not isinstance(features, Mapping) or column not in features:
        if column == field and field in record:
            return record
        raise invalid_sample(f"it has no {column!r}", number)
    rest = dict(features)
    return {**record, field: rest.pop(column), "features": rest}


def _unpackable(record: Record, number: int, error: Exception) -> InvalidSample:
    reason = "the text is not valid Unicode" if isinstance(error, UnicodeError) else str(error)
    features = record.get("features")
    for name, value in features.items() if isinstance(features, Mapping) else ():
        try:
            msgpack.packb({name: value}, default=builtin)
        except (TypeError, ValueError, OverflowError):
            return invalid_sample(reason, number, str(name))
    return invalid_sample(reason, number)
