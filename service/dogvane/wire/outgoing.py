"""A batch as request bodies that the server decodes to the same rows."""

from collections.abc import Iterator
from itertools import pairwise

import msgspec

from dogvane.samples.batch import Batch, Cells
from dogvane.samples.building import Sample, Value, rows_of
from dogvane.wire.blocks import encode_block
from dogvane.wire.bodies import JSON, MSGPACK


def encode_batch(batch: Batch) -> tuple[bytes, str]:
    """The body and its content type: a block if the rows are a table, else JSON samples."""
    rows = batch.features
    if isinstance(rows, Cells) and rows.types is None:
        return msgspec.json.encode(list(_samples(batch, rows))), JSON
    return encode_block(batch), MSGPACK


def pieces(batch: Batch, most_rows: int, most_bytes: int) -> Iterator[Batch]:
    """Equal pieces of a batch, each of about that many bytes at most."""
    rows = batch.features
    size = rows.number.nbytes if isinstance(rows, Cells) else rows.values.nbytes
    count = max(-(-len(batch) // most_rows), -(-size // most_bytes), 1)
    step = -(-len(batch) // count)
    return (rows_of(batch, start, start + step) for start in range(0, len(batch), step))


def _samples(batch: Batch, rows: Cells) -> Iterator[Sample]:
    cells = zip(rows.number.tolist(), rows.string.tolist(), strict=True)
    values = [_value(number, rows.strings[at] if at >= 0 else None) for number, at in cells]
    names = [str(rows.fields[field]) for field in rows.field.tolist()]
    labels = batch.labels
    for row, (start, stop) in enumerate(pairwise(rows.starts.tolist())):
        sample = Sample(values[start:stop])
        if rows.widths[row] < 0:
            sample.features = dict(zip(names[start:stop], values[start:stop], strict=True))
        if labels is not None:
            code = int(labels.codes[row])
            sample.label = code if labels.values is None else labels.values[code]
        if batch.weights is not None:
            sample.weight = float(batch.weights[row])
        yield sample


def _value(number: float, string: str | None) -> Value:
    if number != number:
        return string
    # Only an integer too large for a float has a spelling as well.
    return number if string is None else int(string)
