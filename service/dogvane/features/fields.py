"""Prepares a batch's cells for the look-up of their slots, and lists those that were not found."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from dogvane.features.cell_order import in_order
from dogvane.features.feature_type import TAG, VALUE
from dogvane.features.lookup import HASHED, NEW, Source, Target
from dogvane.features.registry import STRING_TYPES, type_of_string
from dogvane.features.schema import Growth, Schema
from dogvane.features.terms import IGNORED, KINDS, LOOSE, NUMBER, Split
from dogvane.jit.arrays import frozen
from dogvane.samples.batch import Cells, FeatureType

MOST_LISTED = 20
"""The most unknown names and values that are listed for one row."""
_KIND_OF: dict[FeatureType | None, int] = {None: LOOSE, "number": NUMBER}
_KIND_OF |= {spec.name: kind for kind, spec in enumerate(KINDS)}


class Fields(NamedTuple):
    names: list[str]
    places: NDArray[np.int64]
    """Each field's index in the schema, or HASHED or NEW."""
    ranks: NDArray[np.int32]
    """Each field's rank by its place, with NEW and then HASHED last."""
    seeds: NDArray[np.int64]
    kinds: NDArray[np.int8]
    present: set[int]
    """The different kinds."""
    settled: bool
    """Whether all this will stay true as the schema grows, and until `ignore` changes."""


def describe(cells: Cells, schema: Schema, growth: Growth | None) -> Fields:
    coming = dict(growth.fields) if growth else {}
    listed = schema.names
    if growth and growth.width:
        listed = [*listed, *(name for name in coming if name not in schema.index)]
    names = [name if isinstance(name, str) else listed[name] for name in cells.fields]
    places, seeds, kinds, settled = [], [], [], growth is None
    for name, hint in zip(names, cells.types or [None] * len(names), strict=True):
        places.append(schema.index.get(name, NEW if name in coming else HASHED))
        seeds.append(xxhash.xxh3_64_intdigest(name.encode()) >> 1)
        if schema.ignores(name):
            kinds.append(IGNORED)
        else:
            kinds.append(_KIND_OF[schema.type_of(name) or coming.get(name) or hint])
            settled = settled and places[-1] >= 0 and name in schema.types
    placed = np.array(places, np.int64)
    unsigned = placed.view(np.uint64)
    ranks = np.sort(unsigned).searchsorted(unsigned).astype(np.int32)
    described = (np.array(seeds, np.int64), np.array(kinds, np.int8), set(kinds))
    return Fields(names, placed, ranks, *described, settled)


def source_of(cells: Cells, fields: Fields, schema: Schema) -> tuple[Source, Split]:
    kinds, present = fields.kinds.take(cells.field), fields.present
    if schema.declared or cells.types:
        cells = _with_numbers_spelled(cells, kinds)
    if LOOSE in present:
        present = present | _type_each(cells, kinds)
    split = Split(cells, kinds, present, fields.seeds)
    starts, field = frozen(cells.starts, np.int64), frozen(cells.field, np.int32)
    source = Source(
        frozen(cells.widths, np.int32),
        starts,
        in_order(starts, field, fields.ranks),
        field,
        frozen(cells.number, np.float64),
        kinds,
        split.spans,
        split.terms,
        fields.places,
        fields.seeds,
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
        named = np.flatnonzero(is_new[source.field] & present)
        cells, terms = np.append(cells, named), np.append(terms, np.full(len(named), -1))
    order = np.argsort(cells, kind="stable")
    cells, terms = cells[order], terms[order]
    rows = source.starts.searchsorted(cells, side="right") - 1
    unknown: dict[int, list[str]] = {}
    for row, cell, term in zip(rows.tolist(), cells.tolist(), terms.tolist(), strict=True):
        listed = unknown.setdefault(row, [])
        if len(listed) < MOST_LISTED:
            name = fields.names[source.field.item(cell)]
            name += split.name_of(source.kinds.item(cell), term) if term >= 0 else ""
            if name not in listed:
                listed.append(name)
    return unknown


def _type_each(cells: Cells, kinds: NDArray[np.int8]) -> set[int]:
    """Replace LOOSE by the kind of the cell's own value, and give those that occur."""
    loose = kinds == LOOSE
    kinds[loose] = NUMBER
    loose &= np.isnan(cells.number) & (cells.string >= 0)
    strings = cells.string[loose].tolist()
    # As in version 1, or a stored model would look in other buckets than those that it taught.
    kind_of = {at: _KIND_OF[type_of_string(cells.strings[at], 1)] for at in set(strings)}
    kinds[loose] = [kind_of[at] for at in strings]
    return set(kind_of.values())


def _with_numbers_spelled(cells: Cells, kinds: NDArray[np.int8]) -> Cells:
    """Give a string to each number in a category or a time, such as 420 or seconds since 1970."""
    bare = (kinds < NUMBER) & (cells.string < 0) & (cells.number == cells.number)
    if not bare.any():
        return cells
    string, strings = cells.string.copy(), list(cells.strings)
    for spec in STRING_TYPES.values():
        if spec.numbers:
            chosen = bare & (kinds == _KIND_OF[spec.name])
            numbers, places = np.unique(cells.number[chosen], return_inverse=True)
            string[chosen] = places + len(strings)
            strings += spec.numbers.spelled(numbers)
    return replace(cells, string=string, strings=strings)
