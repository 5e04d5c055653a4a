"""Samples as users give them, one by one or as arrays, and how they become a well-formed batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from dogvane.errors import InvalidInput, InvalidSample
from dogvane.samples.batch import VERSION, Batch, Cells, Dense, Joined, Labels
from dogvane.samples.labels import Label
from dogvane.samples.layout import cells_of_table, laid_out
from dogvane.samples.values import (
    MOST_LABELS,
    check_names,
    check_numbers,
    checked_weights,
    id_fault,
    label_fault,
    weight_fault,
)

__all__ = [
    "Features",
    "Sample",
    "Value",
    "batch_of",
    "batch_of_arrays",
    "cells_of_table",
    "coded_labels",
    "labels_of",
    "rows_of",
]

Value = float | int | bool | str | None
Features = list[Value] | dict[str, Any]
"""Values by position, or an event, which may have objects and lists in it."""


class Sample(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """One event. Its values are checked when it joins a batch."""

    features: Features
    label: Label | None = None
    weight: float = 1.0
    id: str | int | None = None


def batch_of(samples: Sequence[Sample], labelled: bool = True, version: int = VERSION) -> Batch:
    """Lay samples out in columns, or raise InvalidSample. Rows of numbers become dense."""
    if not samples:
        raise InvalidInput("there are no samples")
    features = laid_out([sample.features for sample in samples])
    if version != VERSION and isinstance(features, Cells):
        features = replace(features, version=version)
    for row, sample in enumerate(samples):
        if sample.id is not None and (fault := id_fault(sample.id)):
            raise InvalidSample(fault, row)
    if not labelled:
        return Batch(features)
    labels = labels_of([sample.label for sample in samples])
    return Batch(features, labels, _weights_of([sample.weight for sample in samples]))


def batch_of_arrays(
    values: ArrayLike,
    labels: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    *,
    missing: bool = True,
) -> Batch:
    """A batch of a [rows, width] array of numbers. NaN is a missing value, if `missing` allows."""
    table = _numbers(values, "the features")
    if table.ndim != 2 or not table.size:
        raise InvalidInput(f"the features must have rows and columns, not the shape {table.shape}")
    rows, width = table.shape
    if names is not None:
        if len(names) != width:
            raise InvalidInput(f"there are {len(names)} names for {width} columns")
        check_names(names)
        names = tuple(map(str, names))
    table = np.require(table, np.float32 if table.dtype == np.float32 else np.float64, ["C", "A"])
    check_numbers(table, names, missing=missing)
    batch = Batch(Dense(table, names))
    if labels is not None:
        given = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
        batch = replace(batch, labels=_labels_of_array(_one_a_row(given, rows, "label")))
    if weights is not None:
        given = _one_a_row(_numbers(weights, "the weights"), rows, "weight")
        batch = replace(batch, weights=checked_weights(given.astype(np.float64)))
    return batch


def rows_of(batch: Batch, start: int, stop: int, *, alone: bool = True) -> Batch:
    """The rows start to stop. Dense rows are not copied.

    `alone`: as they would be had they come alone, naming no field or label of the other rows.
    """
    start, stop, _ = slice(start, stop).indices(len(batch))
    stop = max(start, stop)
    if stop - start == len(batch):
        return batch
    features, labels = batch.features, batch.labels
    if isinstance(features, Dense):
        features = Dense(features.values[start:stop], features.names)
    else:
        features = _some_cells(features, start, stop, alone)
    if labels is not None and labels.values is not None and alone:
        labels = coded_labels(labels.codes[start:stop], labels.values)
    elif labels is not None:
        labels = Labels(labels.codes[start:stop], labels.values)
    return Batch(features, labels, None if batch.weights is None else batch.weights[start:stop])


def labels_of(labels: Sequence[Any]) -> Labels:
    """Code labels in order of first appearance."""
    # 1, 1.0 and True are one key to a dict, and need not be one label to a model.
    mixed = len(set(map(type, labels))) > 1
    keys = list(zip(map(type, labels), labels, strict=True)) if mixed else labels
    try:
        distinct = dict.fromkeys(keys)
    except TypeError:
        row = next(row for row, label in enumerate(labels) if label_fault(_plain(label)))
        raise InvalidSample(str(label_fault(labels[row])), row) from None
    values = []
    for code, key in enumerate(distinct):
        label = _plain(key[1] if mixed else key)
        fault = label_fault(label)
        if code == MOST_LABELS:
            fault = f"more than {MOST_LABELS} different labels; a label must name a class"
        if fault:
            raise InvalidSample(fault, keys.index(key))
        distinct[key] = code
        values.append(label)
    codes = bytes(map(distinct.__getitem__, keys))  # type: ignore[arg-type]
    return Labels(np.frombuffer(codes, np.uint8), tuple(values))


def coded_labels(codes: NDArray[Any], values: Sequence[Label]) -> Labels:
    """Labels from codes into `values`, keeping only those that occur, in the order met."""
    used, recoded = _in_order_met(codes)
    return Labels(recoded.astype(np.uint8), tuple(values[code] for code in used))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _weights_of(weights: list[Any]) -> NDArray[np.float64] | None:
    if weights.count(1.0) == len(weights):
        return None
    for row, weight in enumerate(weights):
        if fault := weight_fault(weight):
            raise InvalidSample(fault, row)
    return np.array(weights, np.float64)


def _numbers(given: ArrayLike, what: str) -> NDArray[Any]:
    try:
        numbers = np.asarray(given)
    except ValueError:
        raise InvalidInput(f"{what} must be rows of one length") from None
    if numbers.dtype.kind not in "biuf":
        raise InvalidInput(f"{what} must be an array of numbers, not of {numbers.dtype}")
    return numbers


def _one_a_row(given: NDArray[Any], rows: int, what: str) -> NDArray[Any]:
    if given.shape != (rows,):
        raise InvalidInput(f"{rows} rows need one {what} each, not the shape {given.shape}")
    return given


def _labels_of_array(labels: NDArray[Any]) -> Labels:
    if labels.dtype.kind in "biuf" and ((ones := labels == 1) | (labels == 0)).all():
        both = np.array([0, 1], labels.dtype).tolist()
        return coded_labels(ones.view(np.uint8), both)
    return labels_of(labels.tolist())


def _in_order_met(codes: NDArray[Any]) -> tuple[list[int], NDArray[np.int32]]:
    """The distinct codes in order of first appearance, and each code's place among them."""
    if codes.dtype == np.uint8:
        # Searching bytes is far quicker than sorting them.
        raw = codes.tobytes()
        used = sorted((c for c in range(int(codes.max(initial=0)) + 1) if c in raw), key=raw.find)
    elif (count := int(codes.max(initial=-1)) + 1) <= len(codes):
        first = np.full(count, len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        used = first.argsort()[: np.count_nonzero(first < len(codes))].tolist()
    else:
        distinct, first = np.unique(codes, return_index=True)
        used = distinct[np.argsort(first)].tolist()
    places = np.zeros(max(used, default=0) + 1, np.int32)
    places[used] = np.arange(len(used))
    return used, places.take(codes)


def _some_joined(strings: Joined, wanted: NDArray[np.int32]) -> tuple[Joined, NDArray[Any]]:
    """Strings among which these are, and their places there. It makes no object for each."""
    first, last = (int(wanted.min()), int(wanted.max())) if len(wanted) else (0, -1)
    if last - first < 2 * len(wanted):
        offsets = strings.offsets[first : last + 2]
        return Joined(strings.text[offsets[0] : offsets[-1]], offsets - offsets[0]), wanted - first
    used, places = np.unique(wanted, return_inverse=True)
    starts = strings.offsets[used]
    lengths = strings.offsets[used + 1] - starts
    offsets = np.append(0, lengths.cumsum())
    points = strings.points[np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)]
    return Joined(points.tobytes().decode("utf-32-le"), offsets), places


def _some_cells(cells: Cells, start: int, stop: int, alone: bool) -> Cells:
    part = slice(cells.starts[start], cells.starts[stop])
    fields, field, types = cells.fields, cells.field[part], cells.types
    if alone:
        met, field = _in_order_met(field)
        fields, types = tuple(fields[at] for at in met), types and tuple(types[at] for at in met)
    string = cells.string[part].copy()
    spelled = string >= 0
    strings: Sequence[str]
    if isinstance(cells.strings, Joined):
        strings, string[spelled] = _some_joined(cells.strings, string[spelled])
    else:
        used, string[spelled] = _in_order_met(string[spelled])
        strings = [cells.strings[index] for index in used]
    return Cells(
        fields=fields,
        widths=cells.widths[start:stop],
        starts=cells.starts[start : stop + 1] - cells.starts[start],
        field=field,
        number=cells.number[part],
        string=string,
        strings=strings,
        types=types,
        version=cells.version,
    )
