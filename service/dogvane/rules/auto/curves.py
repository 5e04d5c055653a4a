"""Curves: beside its line, a number has a weight for each of a range of buckets.

A line is clipped, and cannot bend. The buckets lie on the number's scale before the clip, and widen
away from its centre, so that a far tail gets weights of its own from few rows.
"""

import numpy as np

from dogvane.features.rows import Rows, bounds_of, value_at, values_at
from dogvane.jit.arrays import Record, Slots
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.jit.lanes import (
    LANE,
    WIDTH,
    Lanes,
    each,
    exponent,
    greater,
    lesser,
    load,
    store,
    total,
    where,
)
from dogvane.rules.auto.scaler import CENTRE, COUNT, GAIN, HIGH, LOW, SHIFT
from dogvane.rules.auto.state import WEIGHT, ScaledRow, State
from dogvane.rules.block import BUCKETS

SIDE = BUCKETS // 2
_FINE = 16
"""So many buckets on either side widen four to an octave, and those further out two."""
_FINENESS = 0.6
EDGES = (2 ** (np.r_[1:_FINE, _FINE : 2 * SIDE - _FINE : 2] / 4) - 1) / _FINENESS
"""From the centre, in standard deviations: from 0.3 to 300."""
FEWEST_VALUES = 16
"""Before so many, a number's scale moves too much for its buckets to mean anything."""
MOST_CURVES = 512
LOWEST, HIGHEST = range(2)


@inline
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
def _bucket_of(raw: Lanes) -> Lanes:
    """Of one value or of eight."""
    ratio = greater(raw, 0.0 - raw) * _FINENESS + 1.0
    ratio = lesser(ratio * ratio, 1e30)
    # An exponent counts octaves, at a fraction of a logarithm's cost.
    passed = lesser(lesser(exponent(ratio * ratio), exponent(ratio) + _FINE // 2), SIDE - 1.0)
    return where(raw < 0.0, (SIDE - 1.0) - passed, SIDE + passed)


@part
def _extend(state: State, curve: int, bucket: int) -> None:
    """New buckets start with the weights of the outermost, which stood in for them until now."""
    low, high = state.reach[LOWEST, curve], state.reach[HIGHEST, curve]
    if low > high:
        low = high = bucket
    edge, first = min(max(bucket, low), high), curve * BUCKETS
    for head in range(state.clock[0].heads):
        weights = load(state.curves, (head, first + edge, WEIGHT))
        for new in range(min(edge, bucket), max(edge, bucket) + 1):
            store(state.curves, (head, first + new, WEIGHT), weights)
    state.reach[LOWEST, curve], state.reach[HIGHEST, curve] = min(low, bucket), max(high, bucket)


@inline
def _bucket_at(state: State, slot: int, x: float, learning: bool) -> int:
    """Where in `curves` a value lies, or −1. Beyond what has been met, a curve is level."""
    at, scaler = unsigned(slot), state.scaler
    curve = state.curve_of[at]
    if curve < 0 or x != x or scaler[COUNT, at] < FEWEST_VALUES:
        return -1
    if scaler[LOW, at] == scaler[HIGH, at]:
        return -1  # The one bucket of a number that has never varied would be a second bias.
    bucket = int(_bucket_of((x - scaler[CENTRE, at]) * scaler[GAIN, at] + scaler[SHIFT, at]))
    low, high = state.reach[LOWEST, unsigned(curve)], state.reach[HIGHEST, unsigned(curve)]
    if not low <= bucket <= high:
        if learning:
            _extend(state, curve, bucket)
        else:
            bucket = min(max(bucket, low), max(high, 0))
    found: int = curve * BUCKETS + bucket
    return found


@inline
def _find_leading(state: State, rows: Rows, row: int) -> bool:
    """Eight at a time. False unless the nth value has the nth curve, and a bucket it has met."""
    scaler, width, odd = state.scaler, rows.width, each(0.0)
    for i in range(0, width, WIDTH):
        x, curve = values_at(rows, row * width + i, width - i), load(LANE, 0) + i
        raw = (x - load(scaler, (CENTRE, i))) * load(scaler, (GAIN, i)) + load(scaler, (SHIFT, i))
        bucket = _bucket_of(raw)
        # A curve that has met a bucket has had its FEWEST_VALUES, and has varied.
        low, high = load(state.reach, (LOWEST, i)), load(state.reach, (HIGHEST, i))
        astray = load(state.curve_of, i) - curve
        # In numbers, since joining masks is slow without AVX-512. A missing value makes a NaN.
        fault = greater(greater(low - bucket, bucket - high), astray * astray + (x - x))
        odd += where(curve < width, fault, 0.0)
        store(state.buckets, i, curve * BUCKETS + bucket)
    return bool(total(odd) == 0.0)


@inline
def find_buckets(state: State, rows: Rows, row: int, learning: bool) -> int:
    """Fill `buckets` for a row that the scaler has yet to see, and count them."""
    if rows.leading and rows.width <= state.counts[0].curves and _find_leading(state, rows, row):
        return rows.width
    (start, first, size), found = bounds_of(rows, row), 0
    for i in range(size):
        slot = rows.slots[np.uint64(first + i)]
        if slot >= 0:
            bucket = _bucket_at(state, slot, value_at(rows, start + i), learning)
            state.buckets[unsigned(found)] = bucket
            found += bucket >= 0
    return found


@inline
def bucket_of_input(state: State, row: ScaledRow, i: int, met: int) -> int:
    """The bucket of a row's ith input, or −1. `met` of the inputs before it have one."""
    bucket = widened(state.buckets[unsigned(met)])
    own = met < row.curves and bucket // BUCKETS == state.curve_of[unsigned(row.slots[i])]
    return bucket if own else -1
