"""Curves: beside its line, a number has a weight for each of a range of buckets.

A line is clipped, and cannot bend. The buckets lie on the number's scale before the clip, and widen
away from its centre, so that a far tail gets weights of its own from few rows.
"""

import numpy as np

from dogvane.features.rows import Rows, bounds_of, value_at
from dogvane.jit.arrays import Record, Slots
from dogvane.jit.compiling import inline, kernel, part, unsigned
from dogvane.jit.lanes import load, store
from dogvane.rules.auto.scaler import CENTRE, COUNT, GAIN, SHIFT
from dogvane.rules.auto.state import WEIGHT, State

SIDE = 20
BUCKETS = 2 * SIDE
_FINE = 8
"""So many buckets on either side widen four to an octave, and those further out two."""
_FINENESS = 0.6
EDGES = (2 ** (np.r_[1:_FINE, _FINE : 2 * SIDE - _FINE : 2] / 4) - 1) / _FINENESS
"""From the centre, in standard deviations: from 0.3 to 300."""
FEWEST_VALUES = 16
"""Before so many, a number's scale moves too much for its buckets to mean anything."""
MOST_CURVES = 512


@kernel
def allot_curves(curve_of: Slots, counts: Record, rows: Rows, most: int) -> None:
    """Give each number a curve, in the order in which their first values come."""
    lacking = rows.width < 0
    for i in range(rows.width):
        lacking |= curve_of[rows.slots[i]] < 0
    for row in range(rows.size if lacking and counts[0].curves < most else 0):
        start, first, size = bounds_of(rows, row)
        for i in range(size):
            slot, x = rows.slots[first + i], value_at(rows, start + i)
            if slot >= 0 and curve_of[slot] < 0 and x == x and counts[0].curves < most:
                curve_of[slot] = counts[0].curves
                counts[0].curves += 1


@inline
def _bucket_of(raw: float) -> int:
    ratio = abs(raw) * _FINENESS + 1.0
    ratio *= ratio
    # The exponent of a fourth power counts quarter octaves, at a fraction of a logarithm's cost.
    quarters = (int(np.float64(ratio * ratio).view(np.int64)) >> 52) - 1023
    passed = min(quarters, (quarters + _FINE) >> 1, SIDE - 1)
    return SIDE + (passed ^ -(raw < 0))


@part
def _extend(state: State, curve: int, bucket: int) -> None:
    """New buckets start with the weights of the outermost, which stood in for them until now."""
    low, high = state.reach[curve, 0], state.reach[curve, 1]
    if low > high:
        low = high = bucket
    edge, first = min(max(bucket, low), high), curve * BUCKETS
    for head in range(state.clock[0].heads):
        weights = load(state.curves, (head, first + edge, WEIGHT))
        for new in range(min(edge, bucket), max(edge, bucket) + 1):
            store(state.curves, (head, first + new, WEIGHT), weights)
    state.reach[curve, 0], state.reach[curve, 1] = min(low, bucket), max(high, bucket)


@inline
def bucket_at(state: State, slot: int, x: float, learning: bool) -> int:
    """Where in `curves` a value lies, or −1. Beyond what has been met, a curve is level."""
    at, scaler = unsigned(slot), state.scaler
    curve = state.curve_of[at]
    if curve < 0 or x != x or scaler[COUNT, at] < FEWEST_VALUES:
        return -1
    bucket = _bucket_of((x - scaler[CENTRE, at]) * scaler[GAIN, at] + scaler[SHIFT, at])
    low, high = state.reach[unsigned(curve), 0], state.reach[unsigned(curve), 1]
    if not low <= bucket <= high:
        if learning:
            _extend(state, curve, bucket)
        else:
            bucket = min(max(bucket, low), max(high, 0))
    found: int = curve * BUCKETS + bucket
    return found


@inline
def find_buckets(state: State, rows: Rows, row: int, learning: bool) -> int:
    """Fill `buckets` for a row that the scaler has yet to see, and count them."""
    (start, first, size), found = bounds_of(rows, row), 0
    for i in range(size):
        slot = rows.slots[np.uint64(first + i)]
        if slot >= 0:
            bucket = bucket_at(state, slot, value_at(rows, start + i), learning)
            state.buckets[unsigned(found)] = bucket
            found += bucket >= 0 and found + 1 < len(state.buckets)
    return found
