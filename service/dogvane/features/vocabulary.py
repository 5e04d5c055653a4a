"""Which slot each feature, category value and word has, and the rows that the kernels read.

Every feature of the schema has a slot. Up to `max_features` values and words get one too, with a
name, but no one feature may take them all. The others share a block of hash buckets.
"""

import copy
import secrets
from collections.abc import Sequence
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features import lookup
from dogvane.features.fields import Fields, describe, source_of, unknown_in
from dogvane.features.lookup import FIRST_COUNTER, Source, Table, Target
from dogvane.features.rows import Rows
from dogvane.features.schema import Growth, Schema
from dogvane.features.splitter import Split
from dogvane.jit.arrays import Floats, Slots, frozen
from dogvane.jit.compiler import unchecked
from dogvane.jit.lanes import WIDTH
from dogvane.samples.batch import Cells, Dense, FeatureType, cells_of_table
from dogvane.samples.limits import SHARE, Limits
from dogvane.samples.rows import as_cells
from dogvane.settings import Settings

_look_up = unchecked(lookup.look_up)
_MOST_REMEMBERED_FIELDS = 1024
_SALT = secrets.randbits(63) | 1
_NO_DOUBLES, _NO_SINGLES = frozen(np.zeros(0), np.float64), frozen(np.zeros(0), np.float32)
_NO_STARTS, _NO_OWNERS = np.zeros(0, np.int64), np.zeros(0, np.int32)


class _Columns(NamedTuple):
    """How to read dense rows of one layout."""

    order: NDArray[np.intp] | None
    """The columns to take, if not all of them as they stand."""
    leading: bool
    tail: tuple[NDArray[np.int64], Slots, Slots, Slots, Slots, Floats]
    """The last fields of their `Rows`."""


class Vocabulary:
    def __init__(self, limits: Limits, spare: int) -> None:
        """The first `spare` slots may have starting weights, even before they have names."""
        self.names: list[str] = []
        self.slot_of: dict[str, int] = {}
        sizes, keys = np.array([(0, 0, 0, -1)], lookup.SIZES), np.zeros(0, np.int64)
        places, field_slots = np.full(1, -1, np.int32), np.zeros(0, np.int32)
        most, share = limits.max_features, SHARE if limits.edition > 2 else 0
        arrays = places, keys, field_slots, np.zeros(FIRST_COUNTER, np.int64)
        self.table = Table(sizes, most, share, max(16, most // 4), spare, _SALT, *arrays)
        self.sizes: Any = sizes[0]
        self._fields: dict[object, Fields] = {}
        self._columns: dict[tuple[str, ...] | int, _Columns] = {}
        self._ignored = frozenset[str]()
        """What was ignored when the two caches above were filled."""

    @property
    def field_slots(self) -> Slots:
        return self.table.field_slots[: self.sizes["fields"]]

    @property
    def term_counts(self) -> NDArray[np.int64]:
        return self.table.term_counts[: FIRST_COUNTER + self.sizes["fields"]]

    def full_counters(self) -> NDArray[np.bool_]:
        """For each entry of `term_counts`, whether its new terms are hashed."""
        left, share = self.table.most_named - int(self.sizes["named"]), self.table.share
        return (
            self.term_counts >= share * left if share else np.full(len(self.term_counts), left <= 0)
        )

    def copy(self) -> "Vocabulary":
        """Another with the same slots, which shares no array with this one."""
        twin, table = copy.copy(self), self.table
        arrays = {key: it.copy() for key, it in table._asdict().items() if hasattr(it, "copy")}
        twin.table, twin.sizes = table._replace(**arrays), arrays["sizes"][0]
        twin.names, twin.slot_of = self.names.copy(), self.slot_of.copy()
        twin._fields, twin._columns = self._fields.copy(), {}
        return twin

    def saved(self) -> tuple[list[str], Slots, NDArray[np.int64], int]:
        """Give the first four arguments of `restore`."""
        keys = np.trim_zeros(self.table.keys, "b")
        return self.names, self.field_slots, keys, int(self.sizes["buckets_at"])

    def restore(
        self,
        names: Sequence[str],
        field_slots: Slots,
        keys: NDArray[np.int64],
        buckets_at: int,
        term_counts: NDArray[np.int64],
    ) -> None:
        """Take on a saved vocabulary, which the caller has checked."""
        named = len(names) - (self.table.buckets if buckets_at >= 0 else 0)
        named -= len(field_slots) if self.table.share else 0
        self.table.sizes[0] = (len(names), len(field_slots), named, buckets_at)
        self.table = self.table._replace(
            field_slots=field_slots.copy(), keys=keys.copy(), term_counts=term_counts.copy()
        )
        self._make_room(len(keys))
        self._name(names)

    def admit(self, schema: Schema) -> None:
        """Give a slot to each of the schema's features that has none."""
        fields, slots = int(self.sizes["fields"]), len(self.names)
        if new := schema.names[fields:]:
            added = np.arange(slots, slots + len(new), dtype=np.int32)
            self._make_room_for_fields(len(schema.names))
            self.table.field_slots[fields : len(schema.names)] = added
            for size in ("slots", "fields") if self.table.share else ("slots", "fields", "named"):
                self.sizes[size] += len(new)
            self._name(new)

    def rows_of(
        self, features: Dense | Cells, schema: Schema, learning: bool, growth: Growth | None = None
    ) -> Rows:
        """Look up the slots. New features must be in `schema` to learn, or else in `growth`."""
        rows = self._dense_rows(features, schema, learning, growth)
        return rows if isinstance(rows, Rows) else self._sparse(rows, schema, learning, growth)[0]

    def rows_to_score(
        self, features: Dense | Cells, schema: Schema, growth: Growth | None
    ) -> tuple[Rows, dict[int, list[str]]]:
        """Also gives, by row, the names and values that have never been learned."""
        cells = self._dense_rows(features, schema, False, growth)
        if isinstance(cells, Rows):
            return cells, {}
        rows, found = self._sparse(cells, schema, False, growth)
        return rows, unknown_in(cells, *found)

    def _dense_rows(
        self, features: Dense | Cells, schema: Schema, learning: bool, growth: Growth | None
    ) -> Rows | Cells:
        """Give `Rows` for a table of known numbers, which needs no look-up, or else cells."""
        if schema.ignored != self._ignored:
            self._ignored, self._fields, self._columns = schema.ignored, {}, {}
        if isinstance(features, Cells):
            return features
        values = features.values
        layout = values.shape[1] if features.names is None else features.names
        columns = self._columns.get(layout)
        if columns is None:
            if learning:
                self.admit(schema)
            columns = self._lay_out(layout, schema) if growth is None else None
            if columns is None:
                return as_cells(features)
        if columns.order is not None:
            values = values.take(columns.order, axis=1)
        doubles, singles = _NO_DOUBLES, _NO_SINGLES
        if values.itemsize == 4:
            singles = frozen(values.ravel(), np.float32)
        else:
            doubles = frozen(values.ravel(), np.float64)
        return Rows(len(values), values.shape[1], columns.leading, doubles, singles, *columns.tail)

    def _lay_out(self, layout: tuple[str, ...] | int, schema: Schema) -> _Columns | None:
        if isinstance(layout, int) and layout != schema.width:
            return None
        given = schema.names[:layout] if isinstance(layout, int) else layout
        taken = [column for column, name in enumerate(given) if not schema.ignores(name)]
        places = [schema.index.get(given[column], -1) for column in taken]
        kinds = {schema.type_of(given[column]) for column in taken}
        if kinds != {"number"} or min(places) < 0 or max(places) >= self.sizes["fields"]:
            return None
        slots = self.field_slots[places]
        whole = len(taken) == len(given) and places == sorted(places)
        order = None if whole else np.array(taken)[np.argsort(slots)]
        ordered = np.append(np.sort(slots), -1).astype(np.int32)
        extents, room = np.array([len(self.names)], np.int32), len(taken) + WIDTH
        tail = (_NO_STARTS, ordered, _NO_OWNERS, extents, np.empty(room, np.int32), np.empty(room))
        columns = _Columns(order, int(slots.max()) < len(taken), tail)
        _remember(self._columns, layout, columns)
        return columns

    def _sparse(
        self, cells: Cells, schema: Schema, learning: bool, growth: Growth | None
    ) -> tuple[Rows, tuple[Source, Target, Fields, Split]]:
        fields = self._fields.get(cells.fields)
        if fields is None:
            fields = describe(cells, schema, growth)
            if fields.settled and len(fields.names) <= _MOST_REMEMBERED_FIELDS:
                _remember(self._fields, cells.fields, fields)
        source, split = source_of(cells, fields, schema)
        target = self._find_slots(source, split.count, len(schema.names), learning)
        if learning:
            self._name(self._new_names(source, target, fields, split, schema))
            self.admit(schema)
        values, room = frozen(target.values, np.float64), target.progress[0]["longest"] + 1 + WIDTH
        parts = (target.starts, target.slots, target.owners, target.extents)
        scratch = (np.empty(room, np.int32), np.empty(room))
        rows = Rows(len(cells.widths), -1, False, values, _NO_SINGLES, *parts, *scratch)
        return rows, (source, target, fields, split)

    def _find_slots(self, source: Source, terms: int, fields: int, learning: bool) -> Target:
        rows, most = len(source.widths), len(source.field) + terms
        if learning:
            self._make_room_for_fields(fields)
        target = Target(
            np.zeros(1, lookup.PROGRESS),
            np.zeros(rows + 1, np.int64),
            np.empty(most + WIDTH, np.int32),
            np.empty(most + WIDTH),
            np.empty(most + WIDTH, np.int32),
            np.empty(rows, np.int32),
            np.empty((terms + learning * fields + 1, 2), np.int32),
            np.zeros(512, np.int64),
        )
        while not _look_up(self.table, source, target, learning):
            _, _, longest, slots = target.progress[0].tolist()
            if learning:
                self._make_room(slots)
            if 4 * longest > len(target.seen):
                target = target._replace(seen=np.zeros(8 << longest.bit_length(), np.int64))
        return target

    def _new_names(
        self, source: Source, target: Target, fields: Fields, split: Split, schema: Schema
    ) -> list[str]:
        if not (count := target.progress[0]["news"]):
            return []
        news, names = target.news[:count], list[str]()
        cells, terms = news[news[:, 0] >= 0].T
        owners = map(fields.names.__getitem__, source.field[cells].tolist())
        of_terms = map(add, owners, split.names_of(cells, terms))
        for cell, place in news.tolist():
            if cell >= 0:
                names.append(next(of_terms))
            elif cell == lookup.FIELD:
                names.append(schema.names[place])
            else:
                names += [f"#{bucket}" for bucket in range(self.table.buckets)]
        return names

    def _name(self, names: Sequence[str]) -> None:
        if not names:
            return
        for slot, name in enumerate(names, len(self.names)):
            while self.slot_of.setdefault(name, slot) != slot:
                name += f"#{slot}"
            self.names.append(name)
        self.table = self.table._replace(spare=max(self.table.spare, len(self.names)))

    def _make_room_for_fields(self, count: int) -> None:
        table = self.table
        if count > len(table.field_slots):
            more = (0, count * 3 // 2 - len(table.field_slots))
            self.table = table._replace(
                field_slots=np.pad(table.field_slots, more),
                term_counts=np.pad(table.term_counts, more),
            )

    def _make_room(self, slots: int) -> None:
        table = self.table
        if 4 * slots > len(table.places):
            length = 1 << int(4 * slots - 1).bit_length()
            keys = np.zeros(length // 4, np.int64)
            keys[: len(table.keys)] = table.keys
            self.table = table._replace(places=np.full(length, -1, np.int32), keys=keys)
            lookup.place_keys(self.table.places, keys, table.salt)


def warm_up() -> None:
    """Compile all that `rows_of` may need, or load it from the cache."""
    no_numbers, first_string = np.full((1, 1), np.nan), np.zeros((1, 1), np.int32)
    cells = cells_of_table(["a"], no_numbers, first_string, ["2000-01-01"])
    kinds: list[tuple[FeatureType, int]] = [
        ("category", 2),
        ("category", 3),
        ("text", 3),
        ("time", 3),
    ]
    for kind, edition in kinds:
        schema = Schema(Settings(), Limits(edition=edition))
        schema.extend(Growth(fields=[("a", kind)]))
        Vocabulary(schema.limits, 0).rows_of(cells, schema, learning=True)


def _remember(layouts: dict[Any, Any], key: object, value: object) -> None:
    if len(layouts) >= 8:
        layouts.clear()
    layouts[key] = value
