"""The batches of one file as one batch, and a batch's rows in another order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dogvane.samples.batch import Batch, Cells, Dense, FeatureType, Labels
from dogvane.samples.sample import cells_of_table


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    labels = [batch.labels for batch in batches if batch.labels is not None]
    weights = None
    if any(batch.weights is not None for batch in batches):
        each = [np.ones(len(b)) if b.weights is None else b.weights for b in batches]
        weights = np.concatenate(each)
    features = _joined_features([batch.features for batch in batches])
    return Batch(features, _joined_labels(labels) if labels else None, weights)


def reordered(batch: Batch, order: NDArray[np.intp]) -> Batch:
    """The rows at these places. Take them with `rows_of`, which renumbers what they share."""
    rows, labels = batch.features, batch.labels
    if isinstance(rows, Dense):
        rows = Dense(rows.values[order], rows.names)
    else:
        sizes = np.diff(rows.starts)[order]
        starts = np.append(0, np.cumsum(sizes))
        cells = np.repeat(rows.starts[order] - starts[:-1], sizes) + np.arange(starts[-1])
        rows = replace(
            rows,
            widths=rows.widths[order],
            starts=starts,
            field=rows.field[cells],
            number=rows.number[cells],
            string=rows.string[cells],
        )
    return Batch(
        rows,
        labels and Labels(labels.codes[order], labels.values),
        None if batch.weights is None else batch.weights[order],
    )


def cells_in(rows: Dense | Cells) -> Cells:
    if isinstance(rows, Cells):
        return rows
    size, width = rows.values.shape
    unspelled = np.full(size * width, -1, np.int32)
    cells = cells_of_table(rows.names or (), rows.values.astype(np.float64), unspelled, [])
    if rows.names is None:
        return replace(cells, fields=tuple(range(width)), widths=np.full(size, width, np.int32))
    return cells


def _joined_features(parts: list[Dense | Cells]) -> Dense | Cells:
    dense = [rows for rows in parts if isinstance(rows, Dense)]
    if len(dense) == len(parts) and len({(r.names, r.values.shape[1]) for r in dense}) == 1:
        values = np.concatenate([rows.values for rows in dense], dtype=np.float64)
        return Dense(values, dense[0].names)
    cells = list(map(cells_in, parts))
    places: dict[tuple[str | int, FeatureType | None], int] = {}
    strings: list[str] = []
    field, string = [], []
    for rows in cells:
        typed = zip(rows.fields, rows.types or [None] * len(rows.fields), strict=True)
        here = [places.setdefault(pair, len(places)) for pair in typed]
        field.append(np.array(here, np.int32)[rows.field])
        string.append(np.where(rows.string < 0, -1, rows.string + len(strings)))
        strings += rows.strings
    types = tuple(kind for _, kind in places)
    return Cells(
        fields=tuple(name for name, _ in places),
        widths=np.concatenate([rows.widths for rows in cells]),
        starts=np.cumsum(np.concatenate([[0], *(np.diff(rows.starts) for rows in cells)])),
        field=np.concatenate(field),
        number=np.concatenate([rows.number for rows in cells]),
        string=np.concatenate(string),
        strings=strings,
        types=types if any(types) else None,
    )


def _joined_labels(parts: list[Labels]) -> Labels:
    if parts[0].values is None:
        return Labels(np.concatenate([labels.codes for labels in parts]))
    values = tuple(dict.fromkeys(value for labels in parts for value in labels.values or ()))
    codes = [
        np.array([values.index(value) for value in labels.values or ()], np.uint8)[labels.codes]
        for labels in parts
    ]
    return Labels(np.concatenate(codes), values)
