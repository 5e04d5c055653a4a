"""Reading from a batch what history needs: each row's entities, its times and its numbers."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidSample, quoted
from dogvane.features.cell_values import of_each_string
from dogvane.features.schema import Schema
from dogvane.history.cell_kernels import Keys, Places, gather
from dogvane.history.sums import Distinct, distinct_of
from dogvane.jit.arrays import Floats, frozen
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType, Joined, cells_of_table
from dogvane.samples.rows import as_cells
from dogvane.samples.spellings import means_missing, number_in
from dogvane.samples.times import seconds_of_feature
from dogvane.settings import entity_parts


@dataclass(frozen=True, slots=True)
class Events:
    """The rows of a batch, as history sees them."""

    keys: Keys
    """[rows, entities], with 0 where a row has no such entity."""
    distinct: Distinct
    places: Places
    """[rows, entities]: indices into the distinct keys, or -1."""
    times: Floats
    """As the rows state them, or NaN."""
    other_times: dict[str, Floats]
    """The other time features, if the model has the setting `time`."""
    number_names: tuple[str, ...]
    numbers: Floats
    """[rows, number names]"""
    list_names: tuple[str, ...]
    """The names of the values of rows that came as lists."""

    def numbers_of(self, names: tuple[str, ...]) -> Floats:
        """The columns with these names, which are NaN where the batch has none."""
        if names == self.number_names:
            return self.numbers
        chosen = np.full((len(self.numbers), len(names)), np.nan)
        for column, name in enumerate(names):
            if name in self.number_names:
                chosen[:, column] = self.numbers[:, self.number_names.index(name)]
        return chosen


def gets_features(batch: Batch, schema: Schema) -> bool:
    """False if the rows surely get no derived feature: most models with only `time` have none."""
    settings, rows = schema.settings, batch.features
    if settings.entities or settings.time is None:
        return bool(settings.entities)
    names = rows.fields if isinstance(rows, Cells) else rows.names or schema.names
    return any(
        not isinstance(name, str)
        or (schema.settled_type_of(name) in (None, "time") and not schema.ignores(name))
        for name in names
        if name != settings.time
    )


def read_events(batch: Batch, schema: Schema) -> Events:
    """Raises InvalidSample for a time that cannot be read."""
    return _read(batch, schema, with_times=True)


def read_numbers(batch: Batch, schema: Schema) -> Events:
    """As `read_events`, less the times, for rows that may predate the setting `time`."""
    return _read(batch, schema, with_times=False)


def _read(batch: Batch, schema: Schema, *, with_times: bool) -> Events:
    settings, list_names = schema.settings, _list_names(batch.features, schema)
    rows = as_cells(with_names(batch.features, list_names))
    entities = tuple(settings.entities or ())
    named, types = Batch(rows), _types_of(rows, batch, schema)
    parts = {part for entity in entities for part in entity_parts(entity)}
    usable = [name for name in types if name != settings.time and name not in parts]
    number_names = tuple(sorted(name for name in usable if entities and types[name] == "number"))
    keys, numbers, quoted_count = _gathered(rows, entities, number_names)
    if quoted_count:
        keys, numbers, _ = _gathered(_unquoted(rows, number_names), entities, number_names)
    times, other_times = np.full(len(batch), np.nan), {}
    if with_times and settings.time is not None:
        times = seconds_of_feature(named, settings.time)
        _check_times(rows, settings.time, times)
        others = sorted(name for name in usable if types[name] == "time")
        other_times = {name: seconds_of_feature(named, name) for name in others}
    distinct, places = distinct_of(entities, keys)
    return Events(keys, distinct, places, times, other_times, number_names, numbers, list_names)


def key_of(values: Sequence[str]) -> int:
    """The key of the entity whose parts have these values."""
    names = [str(at) for at in range(len(values))]
    numbers, strings = np.full((1, len(values)), np.nan), np.arange(len(values), dtype=np.int32)
    rows = cells_of_table(names, numbers, strings, values)
    return int(_gathered(rows, ("+".join(names),), ())[0][0, 0])


def with_names(rows: Dense | Cells, list_names: tuple[str, ...]) -> Dense | Cells:
    """The rows as objects, so that more features can be added to them."""
    if not (width := _list_width(rows)):
        return rows
    names = (*list_names[:width], *(f"x{at}" for at in range(len(list_names), width)))
    if isinstance(rows, Dense):
        return Dense(rows.values, names)
    fields = tuple(names[field] if isinstance(field, int) else field for field in rows.fields)
    return replace(rows, fields=fields, widths=np.full_like(rows.widths, -1))


def _list_width(rows: Dense | Cells) -> int:
    if isinstance(rows, Dense):
        return 0 if rows.names else int(rows.values.shape[1])
    return max([field + 1 for field in rows.fields if isinstance(field, int)], default=0)


def _list_names(rows: Dense | Cells, schema: Schema) -> tuple[str, ...]:
    if not (width := _list_width(rows)):
        return ()
    schema.check(Batch(rows))  # Once the values have names, a list's wrong length would not show.
    return tuple(schema.names[:width])


def _types_of(rows: Cells, batch: Batch, schema: Schema) -> Mapping[str, FeatureType | None]:
    """The type of each feature that is not ignored, as it will be once the batch is learned."""
    types = {str(name): schema.types.get(str(name)) for name in rows.fields}
    types = {name: kind for name, kind in types.items() if not schema.ignores(name)}
    unsettled = None in types.values() or not schema.tentative.keys().isdisjoint(types)
    if unsettled and (growth := schema.check(Batch(batch.features), lenient=True)):
        types |= {name: kind for name, kind in growth.fields if name in types}
    return types


def _gathered(
    rows: Cells, entities: tuple[str, ...], number_names: tuple[str, ...]
) -> tuple[Keys, Floats, int]:
    id_columns, number_columns, parts = _columns(rows.fields, entities, number_names)
    size, strings = len(rows.widths), Joined.of(rows.strings)
    keys = np.empty((size, len(entities)), np.uint64)
    numbers = np.full((size, len(number_names)), np.nan)
    quoted_count = gather(
        frozen(rows.starts, np.int64),
        frozen(rows.field, np.int32),
        frozen(rows.number, np.float64),
        frozen(rows.string, np.int32),
        frozen(strings.points, np.uint32),
        frozen(strings.offsets, np.int64),
        id_columns,
        number_columns,
        parts,
        np.zeros((size, parts.size), np.uint64),
        keys,
        numbers,
    )
    return keys, numbers, quoted_count


def _unquoted(rows: Cells, number_names: tuple[str, ...]) -> Cells:
    chosen = np.array([field in number_names for field in rows.fields])[rows.field]
    cells, number = (
        np.flatnonzero(chosen & (rows.string >= 0) & np.isnan(rows.number)),
        rows.number.copy(),
    )
    number[cells] = of_each_string(rows, cells, number_in).astype(np.float64)
    return replace(rows, number=number)


@functools.lru_cache(maxsize=64)
def _columns(
    fields: tuple[str | int, ...], entities: tuple[str, ...], number_names: tuple[str, ...]
) -> tuple[Places, Places, Places]:
    """The arguments of `gather` that follow from the names alone."""
    each = [entity_parts(entity) for entity in entities]
    ids = list(dict.fromkeys(part for names in each for part in names))
    parts = np.full((len(each), max(map(len, each), default=0)), -1, np.int64)
    for row, names in enumerate(each):
        parts[row, : len(names)] = [ids.index(name) for name in names]

    def columns_in(names: Sequence[str]) -> NDArray[np.int64]:
        index: dict[str | int, int] = {name: at for at, name in enumerate(names)}
        return np.array([index.get(field, -1) for field in fields], np.int64)

    return columns_in(ids), columns_in(number_names), parts


def _check_times(rows: Cells, name: str, times: Floats) -> None:
    """A row may have no time, but one that it has must be readable."""
    if not math.isnan(times.sum()):
        return
    cells = np.flatnonzero(np.array([field == name for field in rows.fields], bool)[rows.field])
    owners = rows.starts.searchsorted(cells, side="right") - 1
    given = (rows.string[cells] >= 0) | ~np.isnan(rows.number[cells])
    suspect = given & np.isnan(times[owners])
    for cell, row in zip(cells[suspect].tolist(), owners[suspect].tolist(), strict=True):
        value = rows.strings[rows.string[cell]] if rows.string[cell] >= 0 else rows.number[cell]
        if not means_missing(str(value)):
            reason = f"{quoted(str(value))} is not a time, such as 2026-03-01T22:15:00Z"
            raise InvalidSample(reason, row, name)
