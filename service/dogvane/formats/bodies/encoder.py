"""A batch as request bodies that the server decodes to the same rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec

from dogvane.formats.bodies.blocks import encode_block
from dogvane.formats.bodies.decoder import JSON, MSGPACK
from dogvane.samples.batch import Batch, Cells, is_table
from dogvane.samples.rows import as_cells, rows_of
from dogvane.samples.sample import Sample, Value


def encode_batch(batch: Batch) -> tuple[bytes, str]:
    """The body and its content type: a block if the rows are a table, else JSON samples."""
    rows = batch.features
    if isinstance(rows, Cells) and (rows.types is None or not is_table(rows)):
        return msgspec.json.encode(list(_samples(batch, rows))), JSON
    return encode_block(batch), MSGPACK


def samples_of(batch: Batch) -> Iterator[Sample]:
    """The rows as a user would send them. In a table, a category is then a plain string."""
    rows = as_cells(batch.features)
    return _samples(batch, rows, as_sets=not is_table(rows))


def pieces(batch: Batch, most_rows: int, most_bytes: int) -> Iterator[Batch]:
    """Equal pieces of a batch, each of about that many bytes at most."""
    rows = batch.features
    size = rows.number.nbytes if isinstance(rows, Cells) else rows.values.nbytes
    count = max(-(-len(batch) // most_rows), -(-size // most_bytes), 1)
    step = -(-len(batch) // count)
    return (rows_of(batch, start, start + step) for start in range(0, len(batch), step))


def _samples(batch: Batch, rows: Cells, as_sets: bool = True) -> Iterator[Sample]:
    strings, fields = [*rows.strings, None], rows.field.tolist()
    hints = rows.types or (None,) * len(rows.fields)
    cells = zip(rows.number.tolist(), rows.string.tolist(), fields, strict=True)
    values = [_value(number, strings[at], hints[field]) for number, at, field in cells]
    labels = batch.labels
    for row, (start, stop) in enumerate(pairwise(rows.starts.tolist())):
        sample = Sample(values[start:stop])
        if rows.widths[row] < 0:
            sample.features = _event(rows, fields[start:stop], values[start:stop], as_sets)
        if labels is not None:
            code = int(labels.codes[row])
            sample.label = code if labels.values is None else labels.values[code]
        if batch.weights is not None:
            sample.weight = float(batch.weights[row])
        yield sample


def _event(rows: Cells, fields: list[int], values: list[Value], as_sets: bool) -> dict[str, Any]:
    """A string that is known to be a category goes as a set, which no first value can mistype."""
    event: dict[str, Any] = {}
    for field, value in zip(fields, values, strict=True):
        name = str(rows.fields[field])
        if as_sets and rows.types and rows.types[field] == "category" and isinstance(value, str):
            event.setdefault(name, []).append(value)
        else:
            event[name] = value
    return event


def _value(number: float, string: str | None, hint: str | None) -> Value:
    if string is None:
        return None if number != number else number
    # Outside a file's column, only an integer too large for a float has a spelling as well.
    return string if number != number or hint not in (None, "number") else int(string)
