"""Removing the values of ignored features from rows, before anything stores them.

An ignored feature often holds personal data. In an object its name is removed too, since a name
such as `seen_by.u17` can be data. In a list it becomes null, so that the others keep their places.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from dogvane.features.schema import Schema
from dogvane.samples.batch import Batch, Cells, Dense
from dogvane.samples.rows import as_cells, strings_at
from dogvane.samples.sample import Features


def without_ignored(features: Features, schema: Schema) -> Features:
    """One row's features, in the shape in which they were sent."""
    if not schema.ignored:
        return features
    if isinstance(features, dict):
        return _object_without(features, "", schema)
    return [None if _ignores(schema, at) else value for at, value in enumerate(features)]


def json_without_ignored(text: bytes, schema: Schema) -> bytes:
    """The same for features as valid JSON. A text that has nothing to remove stays as it is."""
    if not schema.ignored:
        return text
    features = msgspec.json.decode(text)
    kept = without_ignored(features, schema)
    return text if kept == features else msgspec.json.encode(kept)


def batch_without_ignored(batch: Batch, schema: Schema) -> Batch:
    """The same for a batch, from which the model learns the same as from the whole."""
    if not schema.ignored:
        return batch
    rows = batch.features
    fields = rows.fields if isinstance(rows, Cells) else rows.names or range(rows.values.shape[1])
    ignored = np.array([_ignores(schema, field) for field in fields], np.bool_)
    if not ignored.any():
        return batch
    if isinstance(rows, Cells) or (rows.names and ignored.all()):
        rows = _cells_without(as_cells(rows), ignored)
    elif rows.names:
        rows = Dense(rows.values.compress(~ignored, axis=1), tuple(compress(rows.names, ~ignored)))
    else:
        rows = Dense(rows.values.copy())
        rows.values[:, ignored] = np.nan
    return replace(batch, features=rows)


def _ignores(schema: Schema, field: str | int) -> bool:
    """A field is a name, or a position in a list."""
    if isinstance(field, int):
        field = schema.names[field] if field < len(schema.names) else f"x{field}"
    return schema.ignores(field)


def _object_without(given: dict[str, Any], prefix: str, schema: Schema) -> dict[str, Any]:
    parents = _parents_of(schema.ignored)
    return {
        key: _value_without(value, name, schema) if name in parents else value
        for key, value in given.items()
        if not schema.ignores(name := prefix + key)
    }


def _value_without(value: object, name: str, schema: Schema) -> object:
    if isinstance(value, dict):
        return _object_without(value, name + ".", schema)
    if not isinstance(value, list):
        return value
    # A string in a list is a member of the set `name`. Any other item is named by its position.
    return [
        None
        if schema.ignores(f"{name}.{at}") and not isinstance(item, str)
        else _value_without(item, f"{name}.{at}", schema)
        for at, item in enumerate(value)
    ]


@lru_cache(maxsize=256)
def _parents_of(names: frozenset[str]) -> frozenset[str]:
    """The names of the objects and lists that these features lie within."""
    return frozenset(name[:at] for name in names for at, mark in enumerate(name) if mark == ".")


def _cells_without(cells: Cells, ignored: np.ndarray) -> Cells:
    """`ignored` has a flag for each field."""
    kept_fields = ~ignored | np.array([isinstance(field, int) for field in cells.fields])
    is_kept = kept_fields.take(cells.field)
    kept = np.flatnonzero(is_kept)
    field, number, string = cells.field.take(kept), cells.number.take(kept), cells.string.take(kept)
    blank = ignored.take(field)
    number[blank], string[blank] = np.nan, -1
    # The index −1, which marks a cell without a string, picks the spare flag at the end.
    is_used = np.zeros(len(cells.strings) + 1, np.bool_)
    is_used[string] = True
    new_index = is_used.cumsum(dtype=np.int32) - 1
    new_index[-1] = -1
    return replace(
        cells,
        fields=tuple(compress(cells.fields, kept_fields)),
        types=cells.types and tuple(compress(cells.types, kept_fields)),
        starts=kept.searchsorted(cells.starts),
        field=(kept_fields.cumsum(dtype=np.int32) - 1).take(field),
        number=number,
        string=new_index.take(string),
        strings=strings_at(cells.strings, np.flatnonzero(is_used[:-1])),
    )
