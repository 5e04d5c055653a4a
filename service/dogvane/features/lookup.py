"""Turns cells into slots: splits text into words, and finds or allots a slot for each name.

A category's value or a word is known by a 64-bit hash of it and its feature. A row's new features
get their slots first, then its new values and words, in the order of the schema.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Record, Slots
from dogvane.jit.compiling import inline, kernel, part, unsigned, widened
from dogvane.jit.lanes import prefetch

Integers = NDArray[np.int64]

# What a field is. The schema has no room for a LOOSE one, whose every value speaks for itself.
NUMBER, CATEGORY, TEXT, LOOSE = range(4)
# What a character is. A script without spaces gives each character, and each pair, as a word.
SPACE, LETTER, DIGIT, SYMBOL, UNSPACED = range(5)
# What a new slot is for. DIGITS stands for all numbers of one length in a text.
FIELD, VALUE, WORD, DIGITS, BUCKETS = range(5)
# The place of a field that the schema has no room for, and of one that is new to a prediction.
HASHED, NEW = -1, -2

SIZES = np.dtype([(name, np.int64) for name in ("slots", "fields", "named", "buckets_at")])
_UNSEEN = 1 << 30
_PRIME = 0x100000001B3


class Table(NamedTuple):
    sizes: Record
    most_named: int
    buckets: int
    spare: int
    """A slot that has no weight, for the names in a prediction that have never been learned."""
    salt: int
    """Odd. It only places keys in `places`, so that no input can be made to crowd one place."""
    places: Slots
    """Open addressing: a slot, or −1. Its length is a power of two, four times that of `keys`."""
    keys: Integers
    """[slots]: 0 for a slot that is not in `places`."""
    field_slots: Slots


class Source(NamedTuple):
    widths: NDArray[np.int32]
    starts: Integers
    field: NDArray[np.int32]
    number: Floats
    string: NDArray[np.int32]
    fields: Integers
    """[fields, 3]: the place in the schema, or HASHED or NEW; the kind; the hash of the name."""
    points: NDArray[np.uint32]
    offsets: Integers
    """String s is points[offsets[s]:offsets[s + 1]], and as text it is string s + `folded`."""
    folded: int
    wordy: NDArray[np.bool_]
    """For each string, whether it is text when a LOOSE field holds it."""
    characters: NDArray[np.uint8]


class Target(NamedTuple):
    progress: Integers
    """The next row, the entries in `news`, and the room that the next row needs."""
    starts: Integers
    slots: Slots
    values: Floats
    extents: Slots
    news: Integers
    """[..., 4]: for each slot allotted, what it is for, its field, and its span in `points`."""
    work: Integers
    """[3, room]"""
    seen: Slots
    """[4 * room]"""


@part
def _sift(keys: Integers, at: int, count: int) -> None:
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += child + 1 < count and keys[child + 1] > keys[child]
        if keys[at] >= keys[child]:
            return
        keys[at], keys[child], at = keys[child], keys[at], child


@part
def _sort(keys: Integers, count: int) -> None:
    """By insertion while that is cheap, as it is for a short or nearly sorted row; else by heap."""
    moves = 0
    for i in range(1, count):
        key, j = keys[i], i
        while j > 0 and keys[j - 1] > key:
            keys[j], j = keys[j - 1], j - 1
        keys[j], moves = key, moves + i - j
        if moves > 32 * count:
            for at in range(count // 2, -1, -1):
                _sift(keys, at, count)
            for last in range(count - 1, 0, -1):
                keys[0], keys[last] = keys[last], keys[0]
                _sift(keys, last - last, last)
            return


@inline
def _mixed(key: int) -> int:
    key = (key ^ key >> 32 & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
    return (key ^ key >> 29 & 0x7FFFFFFFF) | 1


@inline
def _home(table: Table, key: int) -> int:
    """Where the search for a key starts."""
    return (key * table.salt >> 32) & len(table.places) - 1


@inline
def _place(table: Table, key: int) -> int:
    """Where a key is in `places`, or where it would go."""
    last = len(table.places) - 1
    at = _home(table, key)
    while table.places[at] >= 0 and table.keys[table.places[at]] != key:
        at = (at + 1) & last
    return at


@kernel
def place_keys(table: Table) -> None:
    for slot in range(len(table.keys)):
        if table.keys[slot]:
            table.places[_place(table, table.keys[slot])] = slot


@inline
def _allot(table: Table, target: Target, about: tuple[int, int, int, int], count: int) -> int:
    for column in range(4):
        target.news[target.progress[1], column] = about[column]
    target.progress[1] += 1
    slot: int = table.sizes[0].slots
    table.sizes[0].slots += count
    return slot


@inline
def _slot_of(
    table: Table, target: Target, key: int, about: tuple[int, int, int, int], learning: bool
) -> int:
    sizes = table.sizes[0]
    at = _place(table, key)
    slot: int = table.places[at]
    if slot >= 0:
        return slot
    if sizes.named < table.most_named and about[0] != BUCKETS:
        if learning:
            slot = table.places[at] = _allot(table, target, about, 1)
            table.keys[slot] = key
            sizes.named += 1
            return slot
    else:
        if learning and sizes.buckets_at < 0:
            sizes.buckets_at = _allot(table, target, (BUCKETS, 0, 0, 0), table.buckets)
        if sizes.buckets_at >= 0:
            return int(sizes.buckets_at + ((key >> 1 & 0xFFFFFFFF) * table.buckets >> 32))
    return _UNSEEN | (key >> 1 & _UNSEEN - 1)


@inline
def _hashed(points: NDArray[np.uint32], start: int, stop: int, key: int) -> int:
    for at in range(start, stop):
        key = (key ^ widened(points[at])) * _PRIME
    return key


@part
def _split(source: Source, string: int, seed: int, found: Integers) -> int:
    """Put a text's words in `found`, as (key, kind, start, stop), and count them."""
    points, characters = source.points, source.characters
    at, end, count = source.offsets[string], source.offsets[string + 1], 0
    while at < end:
        start, kind, key, digits = at, characters[points[at]], seed, 0
        if kind == LETTER or kind == DIGIT:  # noqa: SIM109
            while at < end and LETTER <= characters[points[unsigned(at)]] <= DIGIT:
                point = widened(points[unsigned(at)])
                digits += characters[point] == DIGIT
                key, at = (key ^ (point + 32 if 65 <= point <= 90 else point)) * _PRIME, at + 1
        else:
            key, at = (key ^ widened(points[at])) * _PRIME, at + 1
            if kind == SPACE:
                continue
        found[count, 0], found[count, 1], found[count, 2], found[count, 3] = key, WORD, start, at
        count += 1
        if kind == UNSPACED and at < end and characters[points[at]] == UNSPACED:
            key, what, stop = (key ^ widened(points[at])) * _PRIME, WORD, at + 1
        elif digits == at - start >= 3:
            key, what, stop = (seed ^ -digits) * _PRIME, DIGITS, at
        else:
            continue
        found[count, 0], found[count, 1], found[count, 2], found[count, 3] = key, what, start, stop
        count += 1
    return count


@inline
def _kind_of(source: Source, cell: int) -> int:
    kind: int = source.fields[source.field[cell], 1]
    if kind != LOOSE:
        return kind
    if source.number[cell] == source.number[cell] or source.string[cell] < 0:
        return NUMBER
    return TEXT if source.wordy[source.string[cell]] else CATEGORY


@inline
def _room_for(source: Source, row: int) -> int:
    room = 1
    for cell in range(source.starts[row], source.starts[row + 1]):
        room += 1
        if source.string[cell] >= 0 and _kind_of(source, cell) == TEXT:
            string = source.string[cell] + source.folded
            room += 2 * (source.offsets[string + 1] - source.offsets[string])
    return room


@kernel
def look_up(table: Table, source: Source, target: Target, found: Integers, learning: bool) -> bool:
    """Go on from `target.progress`. False: the next row needs more room, which that says."""
    order, slots, origins = target.work[0], target.work[1], target.work[2]
    sizes, seen = table.sizes[0], target.seen
    for row in range(target.progress[0], len(source.widths)):
        first, cells = source.starts[row], source.starts[row + 1] - source.starts[row]
        room, out = _room_for(source, row), target.starts[row]
        target.progress[0], target.progress[2] = row, room
        if room > len(order) or out + room > len(target.slots):
            return False
        fields = widened(source.widths[row])
        for i in range(cells):
            place = source.fields[source.field[first + i], 0]
            order[i], fields = (place & _UNSEEN - 1) << 32 | i, max(fields, place + 1)
        room = target.progress[2] = room + max(fields - sizes.fields, 0)
        named = min(sizes.named + room, table.most_named)
        if learning and (named > len(table.keys) or target.progress[1] + room > len(target.news)):
            return False

        _sort(order, cells)
        while learning and sizes.fields < fields:
            table.field_slots[sizes.fields] = _allot(table, target, (FIELD, sizes.fields, 0, 0), 1)
            sizes.fields, sizes.named = sizes.fields + 1, sizes.named + 1

        # An origin is the cell of a number, −2 − that of a hashed number, or −1 for the value 1.
        count = 0
        for i in range(cells):
            cell = first + (order[i] & 0xFFFFFFFF)
            field, string, kind = (
                widened(source.field[cell]),
                source.string[cell],
                _kind_of(source, cell),
            )
            place, seed, words = source.fields[field, 0], source.fields[field, 2], 1
            if kind == NUMBER:
                if source.number[cell] != source.number[cell]:
                    continue
                if 0 <= place < sizes.fields:
                    slots[count], origins[count] = table.field_slots[place], cell
                    count += 1
                    continue
                found[0, 0], found[0, 1] = seed, BUCKETS if place == HASHED else FIELD
            elif string < 0:
                continue
            elif kind == CATEGORY:
                start, stop = source.offsets[string], source.offsets[string + 1]
                found[0, 0] = _hashed(source.points, start, stop, ~seed)
                found[0, 1], found[0, 2], found[0, 3] = VALUE, start, stop
            else:
                words = _split(source, string + source.folded, seed, found)
            for word in range(words):
                found[word, 0] = _mixed(found[word, 0])
                prefetch(table.places, _home(table, found[word, 0]))
            for word in range(words):
                prefetch(table.keys, table.places[_home(table, found[word, 0])])
            for word in range(words):
                key, what = found[word, 0], found[word, 1]
                slot, origin = _UNSEEN | (key >> 1 & _UNSEEN - 1), cell
                if what != FIELD:
                    about = (what, field, found[word, 2], found[word, 3])
                    slot = _slot_of(table, target, key, about, learning)
                    origin = -2 - cell if kind == NUMBER else -1
                slots[count], origins[count] = slot, origin
                count += 1

        # A word counts once. `seen` is a hash set of this row's slots, with few collisions.
        last = 1
        while last < 8 * count and 2 * last + 1 < len(seen):
            last = 2 * last + 1
        for at in range(last + 1):
            seen[at] = -1
        for i in range(count):
            slot, origin, at = slots[i], origins[i], (slots[i] * table.salt >> 32) & last
            while seen[at] >= 0 and seen[at] != slot:
                at = (at + 1) & last
            if seen[at] < 0:
                seen[at], slot = slot, table.spare if slot >= _UNSEEN else slot
                target.slots[out] = slot if origin >= 0 else ~slot
                target.values[out] = (
                    1.0 if origin == -1 else source.number[max(origin, -2 - origin)]
                )
                out += 1
        target.starts[row + 1], target.extents[row] = out, sizes.slots
    return True
