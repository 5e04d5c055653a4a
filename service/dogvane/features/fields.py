"""Prepares a batch's cells for the look-up of their slots, and lists those that were not found."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from dogvane.features.cell_order import in_order
from dogvane.features.cell_values import IGNORED, NO_ROOM, UNTYPED, CellValues, kind_of
from dogvane.features.lookup import CROWD, FIRST_COUNTER, HASHED, NEW, NOBODY, Source, Target
from dogvane.features.schema import Growth, Schema
from dogvane.features.splitter import Split
from dogvane.features.term import TAG, VALUE
from dogvane.jit.arrays import frozen
from dogvane.samples.batch import Cells

MOST_LISTED = 20
"""The most unknown names and values that are listed for one row."""


class Fields(NamedTuple):
    """What the schema says of each field of some cells."""

    names: list[str]
    places: NDArray[np.int64]
    """Its index in the schema, or HASHED or NEW."""
    ranks: NDArray[np.int32]
    """Its rank by its place, with NEW and then HASHED last."""
    seeds: NDArray[np.int64]
    """The hash of its name."""
    kinds: NDArray[np.int8]
    counters: NDArray[np.int64]
    """Where its terms are counted, in `Table.term_counts`."""
    settled: bool
    """Whether all this will stay true as the schema grows, until the next patch."""


def describe(cells: Cells, schema: Schema, growth: Growth | None) -> Fields:
    """`growth` is what the cells of a prediction would add."""
    coming = dict(growth.fields) if growth else {}
    listed = schema.names[: schema.width or 0]
    if growth and growth.width:
        new = (name for name in coming if name not in schema.index)
        listed = [*schema.names, *new][: growth.width]
    names, places, seeds, kinds, counters, settled = [], [], [], [], [], growth is None
    for field, hint in zip(cells.fields, cells.types or [None] * len(cells.fields), strict=True):
        beyond = isinstance(field, int) and field >= len(listed)
        name = field if isinstance(field, str) else "" if beyond else listed[field]
        is_new = name in coming
        if growth and schema.limits.edition > 2 and name not in schema.index:
            # A prediction must not depend on the new names in the other rows of its batch.
            is_new = isinstance(field, int) or schema.has_room_for(name)
        place = HASHED if beyond else schema.index.get(name, NEW if is_new else HASHED)
        if beyond or schema.ignores(name):
            kind, settled = IGNORED, settled and not beyond
        else:
            kind = kind_of(schema, name, schema.type_of(name) or hint)
            settled = settled and place >= 0 and schema.settled_type_of(name) is not None
        names.append(name)
        places.append(place)
        seeds.append(xxhash.xxh3_64_intdigest(name.encode()) >> 1)
        kinds.append(NO_ROOM if kind == UNTYPED and place == HASHED else kind)
        counters.append(counter_of(schema, name, place))
    placed = np.array(places, np.int64)
    unsigned = placed.view(np.uint64)
    ranks = np.sort(unsigned).searchsorted(unsigned).astype(np.int32)
    described = np.array(seeds, np.int64), np.array(kinds, np.int8), np.array(counters, np.int64)
    return Fields(names, placed, ranks, *described, settled)


def counter_of(schema: Schema, name: str, place: int) -> int:
    if place == NEW:
        return NOBODY
    return CROWD if place == HASHED or name in schema.crowd else FIRST_COUNTER + place


def split_ahead(cells: Cells, schema: Schema) -> None:
    """Find the cells' terms now, to spare the thread that will learn them.

    The result is used once, and only by a model that reads each field as this schema does.
    """
    fields = describe(cells, schema, None)
    if fields.settled:
        # The result refers to its cells. With a copy there is no cycle, so it is freed promptly.
        cells.split_ahead[_reading(fields, schema)] = _split(replace(cells), fields, schema)


def _reading(fields: Fields, schema: Schema) -> object:
    """All that `_split` depends on, besides the cells."""
    return fields.kinds.tobytes(), fields.seeds.tobytes(), schema.limits.edition


def _split(cells: Cells, fields: Fields, schema: Schema) -> tuple[CellValues, Split]:
    values = CellValues(cells, fields.kinds, schema.limits.edition)
    return values, Split(values, fields.seeds)


def source_of(cells: Cells, fields: Fields, schema: Schema) -> tuple[Source, Split]:
    ready = cells.split_ahead and cells.split_ahead.pop(_reading(fields, schema), None)
    values, split = ready or _split(cells, fields, schema)
    starts, field = frozen(cells.starts, np.int64), frozen(cells.field, np.int32)
    source = Source(
        frozen(cells.widths, np.int32),
        schema.width or 0,
        starts,
        in_order(starts, field, fields.ranks),
        field,
        frozen(values.cells.number, np.float64),
        values.kinds,
        split.spans,
        split.terms,
        fields.places,
        fields.seeds,
        fields.counters,
        cells.version == 1,
    )
    return source, split


def unknown_in(
    given: Cells, source: Source, target: Target, fields: Fields, split: Split
) -> dict[int, list[str]]:
    """List each row's unknown names and values. Words are left out: most texts have a new one."""
    news = target.news[: target.progress[0]["news"]]
    if fields.settled and not len(news):
        return {}
    is_new = (fields.places == NEW) & (fields.kinds != IGNORED)
    cells, terms = news[
        (split.terms[news[:, 1], TAG] == VALUE) & ~is_new[source.field[news[:, 0]]]
    ].T
    if is_new.any():
        present = (given.number == given.number) | (given.string >= 0)
        present &= source.kinds != IGNORED
        named = np.flatnonzero(is_new[source.field] & present)
        cells, terms = np.append(cells, named), np.append(terms, np.full(len(named), -1))
    order = np.argsort(cells, kind="stable")
    cells, terms = cells[order], terms[order]
    rows = source.starts.searchsorted(cells, side="right") - 1
    unknown: dict[int, list[str]] = {}
    values = iter(split.names_of(cells[terms >= 0], terms[terms >= 0]))
    for row, field, term in zip(
        rows.tolist(), source.field[cells].tolist(), terms.tolist(), strict=True
    ):
        listed, name = unknown.setdefault(row, []), fields.names[field]
        name += next(values) if term >= 0 else ""
        if len(listed) < MOST_LISTED and name not in listed:
            listed.append(name)
    return unknown
