"""Takes rows out of a batch, puts them in another order, and joins batches into one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType, Joined, Labels, cells_of_table
from dogvane.samples.labels import Label
from dogvane.samples.layout import coded_labels, renumbered
from dogvane.samples.values import MOST_LABELS

_FEW_STRINGS = 16


def rows_of(batch: Batch, start: int, stop: int, *, alone: bool = True) -> Batch:
    """Give the rows from `start` to `stop`. Dense rows are not copied.

    With `alone`, the result names no field or label that only the other rows have.
    """
    start, stop, _ = slice(start, stop).indices(len(batch))
    stop = max(start, stop)
    if stop - start == len(batch):
        return batch
    rows = batch.features
    if isinstance(rows, Dense):
        return _taken(batch, slice(start, stop), None, alone)
    cells = slice(rows.starts[start], rows.starts[stop])
    return _taken(batch, slice(start, stop), cells, alone)


def reordered(batch: Batch, order: NDArray[np.intp]) -> Batch:
    """Give the rows at these indices, which may repeat or leave out any."""
    rows = batch.features
    cells = None if isinstance(rows, Dense) else _ranges(rows.starts, order)[0]
    return _taken(batch, order, cells, alone=False)


def joined(batches: Sequence[Batch], classes: Sequence[str] = ()) -> Batch:
    """Join one or more batches, which may have different fields and labels.

    `classes` are those that the model lists: a block's bare label codes are indices into them.
    Cells of different versions are all read by the newest of those versions.
    """
    batches = [batch for batch in batches if len(batch)] or batches[:1]
    if len(batches) == 1:
        return batches[0]
    labels = [batch.labels for batch in batches if batch.labels is not None]
    if 0 < len(labels) < len(batches):
        raise InvalidInput("samples with labels cannot be joined to samples without")
    weights = None
    if any(batch.weights is not None for batch in batches):
        each = [np.ones(len(b)) if b.weights is None else b.weights for b in batches]
        weights = np.concatenate(each)
    features = _joined_features([batch.features for batch in batches])
    return Batch(features, _joined_labels(labels, classes) if labels else None, weights)


def as_cells(rows: Dense | Cells) -> Cells:
    if isinstance(rows, Cells):
        return rows
    size, width = rows.values.shape
    no_strings = np.full(size * width, -1, np.int32)
    cells = cells_of_table(rows.names or (), rows.values.astype(np.float64), no_strings, [])
    if rows.names is None:
        return replace(cells, fields=tuple(range(width)), widths=np.full(size, width, np.int32))
    return cells


def strings_at(strings: Sequence[str], places: NDArray[np.integer]) -> Sequence[str]:
    """Give the strings at these indices. Many that are `Joined` stay so."""
    if not isinstance(strings, Joined) or len(places) < _FEW_STRINGS:
        return [strings[at] for at in places.tolist()]
    characters, offsets = _ranges(strings.offsets, places)
    return Joined(strings.points[characters].tobytes().decode("utf-32-le"), offsets)


def _taken(
    batch: Batch,
    chosen: slice | NDArray[np.intp],
    cells: slice | NDArray[np.int64] | None,
    alone: bool,
) -> Batch:
    """Give the `chosen` rows, whose cells are `cells` unless the rows are dense."""
    rows, labels = batch.features, batch.labels
    if isinstance(rows, Dense):
        rows = Dense(rows.values[chosen], rows.names)
    else:
        fields, field, types = rows.fields, rows.field[cells], rows.types
        if alone:
            met, field = renumbered(field)
            fields = tuple(fields[at] for at in met)
            types = types and tuple(types[at] for at in met)
        widths, string, strings = rows.widths[chosen], rows.string[cells], rows.strings
        if len(widths) < len(batch):
            string, strings = _used_strings(string, strings)
        starts = np.append(0, (rows.starts[1:][chosen] - rows.starts[:-1][chosen]).cumsum())
        number = rows.number[cells]
        rows = Cells(fields, widths, starts, field, number, string, strings, types, rows.version)
    if labels is not None and labels.values is not None and alone:
        labels = coded_labels(labels.codes[chosen], labels.values)
    elif labels is not None:
        labels = Labels(labels.codes[chosen], labels.values)
    return Batch(rows, labels, None if batch.weights is None else batch.weights[chosen])


def _ranges(
    bounds: NDArray[np.int64], chosen: NDArray[np.integer]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """List the indices from bounds[c] to bounds[c + 1] for each chosen c, and their new bounds."""
    starts = bounds[:-1][chosen]
    lengths = bounds[1:][chosen] - starts
    ends = np.append(0, lengths.cumsum())
    return np.arange(ends[-1]) + (starts - ends[:-1]).repeat(lengths), ends


def _used_strings(
    string: NDArray[np.int32], strings: Sequence[str]
) -> tuple[NDArray[np.int32], Sequence[str]]:
    """Drop most of the strings that no cell refers to, and renumber the references."""
    string, given = string.copy(), string >= 0
    wanted = string[given]
    if not isinstance(strings, Joined):
        kept, string[given] = renumbered(wanted)
        return string, [strings[index] for index in kept]
    first, last = (int(wanted.min()), int(wanted.max())) if len(wanted) else (0, -1)
    if last - first < 2 * len(wanted):
        offsets, string[given] = strings.offsets[first : last + 2], wanted - first
        return string, Joined(strings.text[offsets[0] : offsets[-1]], offsets - offsets[0])
    used, string[given] = np.unique(wanted, return_inverse=True)
    return string, Joined.of(strings_at(strings, used))


def _joined_features(parts: list[Dense | Cells]) -> Dense | Cells:
    dense = [rows for rows in parts if isinstance(rows, Dense)]
    if len(dense) == len(parts) and len({(r.names, r.values.shape[1]) for r in dense}) == 1:
        return Dense(np.concatenate([rows.values for rows in dense], dtype=float), dense[0].names)
    cells = list(map(as_cells, parts))
    strings = [Joined.of(rows.strings) for rows in cells]
    places: dict[tuple[str | int, FeatureType | None], int] = {}
    field, string, count = [], [], 0
    for rows in cells:
        typed = zip(rows.fields, rows.types or [None] * len(rows.fields), strict=True)
        here = [places.setdefault(pair, len(places)) for pair in typed]
        field.append(np.array(here, np.int32)[rows.field])
        string.append(np.where(rows.string < 0, -1, rows.string + count))
        count += len(rows.strings)
    types = tuple(kind for _, kind in places)
    text, offsets = "".join(one.text for one in strings), [one.offsets for one in strings]
    return Cells(
        fields=tuple(name for name, _ in places),
        widths=np.concatenate([rows.widths for rows in cells]),
        starts=_joined_bounds([rows.starts for rows in cells]),
        field=np.concatenate(field),
        number=np.concatenate([rows.number for rows in cells]),
        string=np.concatenate(string),
        strings=Joined(text, _joined_bounds(offsets)),
        types=types if any(types) else None,
        version=max(rows.version for rows in [p for p in parts if isinstance(p, Cells)] or cells),
    )


def _joined_bounds(parts: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    return np.append(0, np.concatenate(list(map(np.diff, parts))).cumsum())


def _joined_labels(parts: list[Labels], classes: Sequence[str]) -> Labels:
    if all(labels.values is None for labels in parts):
        return Labels(np.concatenate([labels.codes for labels in parts]))
    # A dict takes 1, 1.0 and True for one key, but they can be the names of different classes.
    places: dict[tuple[type, Label], int] = {}
    codes = []
    for labels in parts:
        values = labels.values or classes or range(MOST_LABELS)
        used, indices = renumbered(labels.codes)
        here = [places.setdefault((type(values[at]), values[at]), len(places)) for at in used]
        if len(places) > MOST_LABELS:
            raise InvalidInput(f"the samples have more than {MOST_LABELS} different labels")
        codes.append(np.array(here, np.uint8)[indices])
    return Labels(np.concatenate(codes), tuple(value for _, value in places))
