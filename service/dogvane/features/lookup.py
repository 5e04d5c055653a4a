"""Finds or allots the slot of each number and each term, and writes the rows that a rule reads.

A row's new features get their slots first, then its new terms, in the order of the schema.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features.cell_values import NUMBER
from dogvane.features.splitter import AHEAD, mixed
from dogvane.features.term import FORMER, KEY, TAG, Terms
from dogvane.jit.arrays import Floats, Record, Slots
from dogvane.jit.compiler import inline, kernel, unsigned, widened
from dogvane.jit.lanes import prefetch

Integers = NDArray[np.int64]

# The place of a field that the schema has no room for, and of one that is new to a prediction.
HASHED, NEW = -1, -2
# In `Target.news`, in the place of a cell.
FIELD, BUCKETS = -1, -2
NOBODY, CROWD, FIRST_COUNTER = range(3)
"""In `Table.term_counts`: the entry of a feature that is new to a prediction, which stays 0; the
one that all hashed features and `Schema.crowd` share; and that of the schema's first feature."""

SIZES = np.dtype([(name, np.int64) for name in ("slots", "fields", "named", "buckets_at")])
PROGRESS = np.dtype([(name, np.int64) for name in ("row", "news", "longest", "slots")])
_UNSEEN = 1 << 30


class Table(NamedTuple):
    sizes: Record
    most_named: int
    share: int
    """A feature's term gets a slot while it has fewer than this many times the slots that are left.

    It is 0 in edition 2, in which any term gets one while any is left, and features use them too.
    """
    buckets: int
    spare: int
    """A slot that has no weight, for the names in a prediction that have never been learned."""
    salt: int
    """A random odd multiplier for the hash table, so that no input can be made to collide."""
    places: Slots
    """A hash table of slots by key, with −1 for empty. Its length is four times that of `keys`."""
    keys: Integers
    """[slots]: 0 for a slot that is not in `places`."""
    field_slots: Slots
    term_counts: Integers
    """How many terms have slots, for each feature."""


class Source(NamedTuple):
    widths: NDArray[np.int32]
    width: int
    """Of the model's lists. The rest of a longer list is left out."""
    starts: Integers
    order: NDArray[np.int32]
    field: NDArray[np.int32]
    number: Floats
    kinds: NDArray[np.int8]
    spans: NDArray[np.int32]
    terms: Terms
    places: Integers
    """[fields]: in the schema, or HASHED or NEW."""
    seeds: Integers
    counters: Integers
    former: bool
    """Whether the rows were stored by version 1."""


class Target(NamedTuple):
    progress: Record
    """The next row, the count of `news`, and the sizes that `seen` and `keys` must allow for."""
    starts: Integers
    slots: Slots
    values: Floats
    owners: Slots
    extents: Slots
    news: NDArray[np.int32]
    """[..., 2]: for each slot allotted, a cell and its term, or FIELD and a place, or BUCKETS.

    In a prediction: the terms that would have got one.
    """
    seen: Integers
    """A hash set of a row's slots. Each is marked with its row, so that it is never cleared."""


@inline
def _place(places: Slots, keys: Integers, salt: int, key: int) -> int:
    """Where a key is in `places`, or where it would go."""
    last = len(places) - 1
    at = (key * salt >> 32) & last
    while places[unsigned(at)] >= 0 and keys[unsigned(places[unsigned(at)])] != key:
        at = (at + 1) & last
    return at


@kernel
def place_keys(places: Slots, keys: Integers, salt: int) -> None:
    for slot in range(len(keys)):
        if keys[slot]:
            places[_place(places, keys, salt, keys[slot])] = slot


@inline
def _is_new(seen: Integers, salt: int, row: int, slot: int) -> bool:
    last, marked = len(seen) - 1, (row + 1) << 32 | slot
    at = (slot * salt >> 32) & last
    while seen[unsigned(at)] >> 32 > row:
        if seen[unsigned(at)] == marked:
            return False
        at = (at + 1) & last
    seen[unsigned(at)] = marked
    return True


@inline
def _has_room(table: Table, counter: int) -> bool:
    """Whether a new term that counts here gets a slot. See `Vocabulary.full_counters`."""
    left = table.most_named - table.sizes[0].named
    return bool(left > 0 and (table.share == 0 or table.term_counts[counter] < table.share * left))


@kernel
def look_up(table: Table, source: Source, target: Target, learning: bool) -> bool:
    """Continue from `target.progress`. Give False if an array must grow before the next row."""
    sizes, progress, news = table.sizes[0], target.progress[0], target.news
    places, keys, salt = table.places, table.keys, table.salt
    terms, spans = source.terms, source.spans
    mask = len(places) - 1
    for row in range(progress.row, len(source.widths)):
        first, last, out = source.starts[row], source.starts[row + 1], target.starts[row]
        size = last - first
        fields = max(min(widened(source.widths[row]), source.width), sizes.fields)
        for at in range(first, last):
            size += spans[unsigned(at), 1] - spans[unsigned(at), 0]
            fields = max(fields, source.places[unsigned(source.field[unsigned(at)])] + 1)
        progress.row, progress.longest = row, max(progress.longest, size)
        progress.slots = sizes.slots + size + fields - sizes.fields
        if sizes.buckets_at < 0 and 2 * progress.slots > table.most_named:
            progress.slots += table.buckets
        if 4 * size > len(target.seen) or (learning and progress.slots > len(keys)):
            return False
        while learning and sizes.fields < fields:
            news[progress.news, 0], news[progress.news, 1] = FIELD, sizes.fields
            table.field_slots[sizes.fields], progress.news = sizes.slots, progress.news + 1
            sizes.slots, sizes.fields = sizes.slots + 1, sizes.fields + 1
            sizes.named += table.share == 0

        previous = -1
        for at in range(first, last):
            cell = unsigned(source.order[unsigned(at)])
            field, term, end = unsigned(source.field[cell]), widened(spans[cell, 0]), spans[cell, 1]
            place, value, numeric = source.places[field], 1.0, source.kinds[cell] == NUMBER
            owner = table.field_slots[unsigned(place)] if 0 <= place < sizes.fields else -1
            if numeric:
                value = source.number[cell]
                if value != value or place == previous >= 0:
                    continue
                if owner >= 0:
                    target.slots[unsigned(out)] = target.owners[unsigned(out)] = owner
                    target.values[unsigned(out)], out, previous = value, out + 1, place
                    continue
            # A number with no slot of its own is one term, whose key is that of its name.
            while term < end + numeric:
                key = mixed(source.seeds[field]) if numeric else terms[unsigned(term), KEY]
                prefetch(places, (terms[unsigned(term + AHEAD - 1), KEY] * salt >> 32) & mask)
                home = unsigned(_place(places, keys, salt, key))
                slot, scaled = widened(places[home]), numeric and place != HASHED
                former = not numeric and terms[unsigned(term), TAG] == FORMER
                if former and slot < 0 and not source.former:
                    term += 1
                    continue
                if slot < 0:
                    slot = _UNSEEN | (key >> 1 & _UNSEEN - 1)
                    if not numeric and _has_room(table, source.counters[field]):
                        news[progress.news, 0], news[progress.news, 1] = cell, term
                        progress.news += 1
                        if learning:
                            slot = places[home] = sizes.slots
                            keys[slot], sizes.slots, sizes.named = key, slot + 1, sizes.named + 1
                            table.term_counts[source.counters[field]] += 1
                    elif not scaled:
                        if learning and sizes.buckets_at < 0:
                            news[progress.news, 0], progress.news = BUCKETS, progress.news + 1
                            sizes.buckets_at, sizes.slots = sizes.slots, sizes.slots + table.buckets
                        if sizes.buckets_at >= 0:
                            slot = sizes.buckets_at + (
                                (key >> 1 & 0xFFFFFFFF) * table.buckets >> 32
                            )
                if _is_new(target.seen, salt, row, slot):
                    slot = table.spare if slot >= _UNSEEN else slot
                    target.slots[unsigned(out)] = slot if scaled else ~slot
                    target.owners[unsigned(out)] = owner
                    target.values[unsigned(out)], out = value, out + 1
                term += 1 + former
        target.starts[row + 1], target.extents[row] = out, sizes.slots
    return True
