"""Builds a checked batch from samples, whether they are given one by one or as arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from dogvane.errors import InvalidInput, InvalidSample
from dogvane.samples.batch import VERSION, Batch, Cells, Dense, Labels
from dogvane.samples.labels import Label
from dogvane.samples.layout import coded_labels, laid_out
from dogvane.samples.values import (
    MOST_LABELS,
    check_names,
    check_numbers,
    checked_weights,
    id_fault,
    label_fault,
    weight_fault,
)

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
    labels = _labels_of([sample.label for sample in samples])
    return Batch(features, labels, _weights_of([sample.weight for sample in samples]))


def batch_of_arrays(
    values: ArrayLike,
    labels: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    *,
    missing: bool = True,
) -> Batch:
    """Build a batch from a [rows, width] array. NaN is a missing value, if `missing` allows."""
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


def _labels_of(labels: Sequence[Any]) -> Labels:
    """Check the labels, and number them in order of first appearance."""
    # A dict takes 1, 1.0 and True for one key, but they can be the names of different classes.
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
    return _labels_of(labels.tolist())
