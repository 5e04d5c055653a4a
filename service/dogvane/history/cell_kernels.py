"""Compiled loops over a batch's cells: hashing entities' ids, and appending derived features.

An id's hash is the name of its record in Redis and in backups, so it must never change.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, kernel

Keys = NDArray[np.uint64]
Places = NDArray[np.int64]

_LARGEST_EXACT = 2.0**53
_ZERO, _NINE, _POINT, _MINUS = b"09.-"


@inline
def _mixed(key: np.uint64, value: int | np.uint64) -> np.uint64:
    key = (key ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return key ^ (key >> np.uint64(32))


@inline
def _key_of_string(points: NDArray[np.uint32], start: int, stop: int) -> np.uint64:
    """420.0 is the id 420, since pandas writes a column of integers so once it has a gap."""
    first = end = start + (points[start] == _MINUS)
    while end < stop and _ZERO <= points[end] <= _NINE:
        end += 1
    last = end + 1
    while last < stop and points[last] == _ZERO:
        last += 1
    whole = first < end and end + 1 < last == stop and points[end] == _POINT
    key = np.uint64(1)
    for at in range(start, end if whole else stop):
        key = _mixed(key, points[at])
    return key


@inline
def _key_of_number(number: float) -> np.uint64:
    """A whole number has the key of its digits."""
    if number != math.floor(number) or abs(number) > _LARGEST_EXACT:
        fraction, exponent = math.frexp(number)
        return _mixed(_mixed(np.uint64(2), exponent), int(fraction * _LARGEST_EXACT))
    key = _mixed(np.uint64(1), _MINUS) if number < 0 else np.uint64(1)
    whole, unit = int(abs(number)), 1
    while unit * 10 <= whole:
        unit *= 10
    while unit:
        key, unit = _mixed(key, _ZERO + whole // unit % 10), unit // 10
    return key


@kernel
def gather(
    starts: Places,
    field: NDArray[np.int32],
    number: Floats,
    string: NDArray[np.int32],
    points: NDArray[np.uint32],
    offsets: Places,
    id_columns: Places,
    number_columns: Places,
    parts: Places,
    ids: Keys,
    keys: Keys,
    numbers: Floats,
) -> int:
    """Fill `keys` and `numbers` from cells. An entity that lacks a part keeps the key 0.

    `id_columns` and `number_columns` give each field's column in `ids` and `numbers`, or -1.
    `parts` has a row for each entity: the columns of `ids` that make it up, and then -1.
    Gives how many of the numbers came as strings, and so were left missing.
    """
    quoted = 0
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            if number_columns[field[cell]] >= 0:
                numbers[row, number_columns[field[cell]]] = number[cell]
                quoted += string[cell] >= 0 and math.isnan(number[cell])
            column, at = id_columns[field[cell]], string[cell]
            if column < 0:
                continue
            # The members of a set are added up, so that their order does not matter.
            if at >= 0:
                if offsets[at] < offsets[at + 1]:
                    ids[row, column] += _key_of_string(points, offsets[at], offsets[at + 1])
            elif not math.isnan(number[cell]):
                ids[row, column] += _key_of_number(number[cell])
        for entity in range(len(parts)):
            key, complete = np.uint64(0), True
            for part in parts[entity]:
                if part >= 0:
                    key = _mixed(key + np.uint64(1), ids[row, part])
                    complete &= ids[row, part] != 0
            keys[row, entity] = key if complete else np.uint64(0)
    return quoted


@kernel
def find_distinct(
    keys: Keys, table: Places, places: Places, distinct: Keys, bounds: Places
) -> None:
    """List each entity's distinct keys between its `bounds`, and give each row their `places`.

    `table` is room for a hash table: a power of two, and at least twice the number of rows.
    """
    mask, count = len(table) - 1, 0
    table[:] = -1
    for entity in range(keys.shape[1]):
        bounds[entity] = first = count
        for row in range(len(keys)):
            key = keys[row, entity]
            slot = np.int64(key >> np.uint64(1)) & mask
            while table[slot] >= first and distinct[table[slot]] != key:
                slot = (slot + 1) & mask
            if key != 0 and table[slot] < first:
                table[slot], distinct[count] = count, key
                count += 1
            places[row, entity] = table[slot] if key != 0 else -1
    bounds[keys.shape[1]] = count


@kernel
def append_cells(
    starts: Places,
    field: NDArray[np.int32],
    number: Floats,
    string: NDArray[np.int32],
    first_field: int,
    values: NDArray[np.float32],
    new_starts: Places,
    new_field: NDArray[np.int32],
    new_number: Floats,
    new_string: NDArray[np.int32],
) -> None:
    """Copy cells, and after each row's own add its `values`, in the fields from `first_field`."""
    new_starts[0] = at = 0
    for row in range(len(values)):
        for cell in range(starts[row], starts[row + 1]):
            new_field[at], new_number[at], new_string[at] = field[cell], number[cell], string[cell]
            at += 1
        for column in range(values.shape[1]):
            new_field[at], new_string[at] = first_field + column, -1
            new_number[at] = values[row, column]
            at += 1
        new_starts[row + 1] = at
