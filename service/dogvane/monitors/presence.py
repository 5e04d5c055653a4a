"""Which features are in most of the rows that a model learns, measured on a sample of the rows.

The input alarms use it to notice a feature that the model relies on and that predictions lack.
"""

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows, bounds_of, value_at
from dogvane.jit.arrays import Singles, Slots
from dogvane.jit.compiler import part

MOST_SLOTS = 4096
SHARE, SAMPLED_AT, COLUMNS = range(3)
"""SHARE is a fading share of the sampled rows. It was last brought up to date at SAMPLED_AT."""

_KEPT = 31 / 32
_FIRST_ROWS, _GAP_ROWS = 128, 61
"""The first rows are all sampled, and later one in a prime number, to keep out of step."""
_CYCLE = 1 << 23
"""Samples are numbered modulo this, which a float32 holds exactly."""


def _samples_in(age: int) -> int:
    return min(age, _FIRST_ROWS + (age - _FIRST_ROWS + _GAP_ROWS - 1) // _GAP_ROWS)


_count_samples = part(_samples_in)


@part
def note_presence(presence: Singles, rows: Rows, start: int, stop: int, age: int) -> None:
    """`age` is how many rows had been learned before row `start`."""
    row = start if age < _FIRST_ROWS else start + (_FIRST_ROWS - age) % _GAP_ROWS
    while row < stop:
        (at, first, size), now = bounds_of(rows, row), _count_samples(age + row - start + 1)
        for i in range(size):
            slot, x = rows.slots[first + i], value_at(rows, at + i)
            slot = slot if slot >= 0 else rows.owners[first + i]
            if (
                x == x
                and 0 <= slot < len(presence)
                and presence[slot, SAMPLED_AT] != (now & _CYCLE - 1)
            ):
                gap = (now - int(presence[slot, SAMPLED_AT])) & _CYCLE - 1
                kept = _KEPT if gap == 1 else _KEPT ** float(gap)
                presence[slot, SHARE] = presence[slot, SHARE] * kept + (1 - _KEPT)
                presence[slot, SAMPLED_AT] = now & _CYCLE - 1
        row += 1 if age + row - start < _FIRST_ROWS else _GAP_ROWS


def shares(presence: Singles, slots: Slots, age: int) -> NDArray[np.float64]:
    """For each of these features' slots, the share of the latest rows that had it, or 0."""
    found, watched = np.zeros(len(slots)), slots < len(presence)
    own = presence[slots[watched]].astype(np.float64)
    gaps = (_samples_in(age) - own[:, SAMPLED_AT]) % _CYCLE
    found[watched] = own[:, SHARE] * _KEPT**gaps
    return found
