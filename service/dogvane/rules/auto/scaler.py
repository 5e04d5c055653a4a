"""Standardizes each number by running estimates of its mean and spread that resist outliers.

    z = clip((x − centre)·gain + shift, ±CLIP)

The functions take one feature or eight, and give the same result either way.
"""

import math

import numpy as np

from dogvane.features.rows import Rows, bounds_of, value_at, values_at
from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiler import inline, unsigned
from dogvane.jit.lanes import (
    LANE,
    WIDTH,
    Lanes,
    any_of,
    each,
    greater,
    lesser,
    load,
    root,
    store,
    total,
    where,
)

COUNT, FIRST_ROW, LOW, HIGH, CENTRE, VARIANCE, GAIN, SHIFT, LAST, JUMP, JUMPS, SCALER_ROWS = range(
    12
)
"""JUMP is near the median of a feature's changes between values, of which it had JUMPS."""
# Of `State.usual`: running means over whole rows.
SQUARED, CHANGES, LAST_LABEL, LONG_CHANGES, ONES, USUAL = range(6)
USUAL_ROWS, LONG_ROWS = 512, 8192

CLIP = 3.5
BIAS_INPUT = 2.0
OUTLIER = 6.0
"""A value moves the statistics as if it lay at most so many deviations out."""
MEMORY = 32768.0
SETTLED = 1024.0
"""After this many values, a feature's statistics are fed one row in THINNING."""
THINNING = 8.0


@inline
def _scaled(x: Lanes, count: Lanes, centre: Lanes, gain: Lanes, shift: Lanes, age: int) -> Lanes:
    z = greater(lesser((x - centre) * gain + shift, CLIP), -CLIP)
    # A feature that turns up late counts as a word does: by being there.
    novel = 1.0 if age >= 8 else 0.0
    return where(count > 0.0, z, where(x > 0.0, novel, where(x < 0.0, -novel, 0.0)))


@inline
def _updated_statistics(
    x: Lanes, step: Lanes, age: int, limit: float, old: tuple[Lanes, ...]
) -> tuple[Lanes, ...]:
    count, first_row, low, high, centre, variance, last, jump, jumps = old
    first = count == 0.0
    first_row = where(first, age - min(age, 32), first_row)
    low, high = where(first, x, low), where(first, x, high)
    count = count + step
    # A feature that is nearly always the same has hardly any variance, and all else that it says
    # would count as an outlier. So its scale is never so fine that its usual jump passes the clip.
    moved = where(first, 0.0, greater(x - last, last - x))
    pace = 1.0 + greater(1.0 / (jumps + 1.0), 1 / 256)
    nearer = where(moved > jump, jump * pace, jump / pace)
    nearer = where(jumps < 4.0, where(jumps > 0.0, lesser(jump, moved), moved), nearer)
    jump, jumps = where(moved > 0.0, nearer, jump), where(moved > 0.0, jumps + 1.0, jumps)
    finest = where(jumps > 3.0, jump * (1 / CLIP), 0.0)
    # A value counts only as far as earlier ones reached, so no single one can wreck the scale.
    d = greater(lesser(x, high), low) - centre
    reach = where(
        (count > 12.0) & (variance > 0.0), limit * greater(root(variance), finest), math.inf
    )
    d = greater(lesser(d, reach), 0.0 - reach)
    rate = step / greater(lesser(count - 2.0, MEMORY), 1.0)
    centre = where(count <= 3.0, greater(lesser(x, high), low), centre + d * rate)
    variance = (1.0 - rate) * (variance + d * d * rate)

    # Centring would erase a count or a flag that is sent only when it is not zero. The more often
    # a feature is absent, the more it is measured from zero instead.
    present = count / greater(age + 1.0 - first_row, 1.0)
    varies = variance > 0.0
    sparse = where(varies, 1.0 - 4.0 * present, lesser(7.5 - 8.0 * present, 1.0))
    sparse = greater(sparse, 0.0)
    size = root(variance + centre * centre)
    from_zero = where(size > 0.0, sparse / size, 0.0)
    gain = where(varies, (1.0 - sparse) / greater(root(variance), finest), 0.0) + from_zero
    low, high, shift = lesser(low, x), greater(high, x), centre * from_zero
    return count, first_row, low, high, centre, variance, gain, shift, x, jump, jumps


@inline
def _has_no_gaps(rows: Rows, start: int, count: int) -> bool:
    sums = each(0.0)
    for i in range(0, count, WIDTH):
        sums += values_at(rows, start + i, count - i)
    return not math.isnan(total(sums))


@inline
def _scale_leading(
    scaler: Floats, rows: Rows, row: int, age: int, feed: float, limit: float
) -> Lanes:
    start, _, width = bounds_of(rows, row)
    squares = each(0.0)
    for i in range(0, width, WIDTH):
        x = values_at(rows, start + i, width - i)
        count, centre = load(scaler, (COUNT, i)), load(scaler, (CENTRE, i))
        inside = load(LANE, 0) < width - i
        z = _scaled(x, count, centre, load(scaler, (GAIN, i)), load(scaler, (SHIFT, i)), age)
        z = where(inside, z, 0.0)
        store(rows.inputs, i, z)
        squares += z * z
        step = where(inside, where(count < SETTLED, 1.0, feed), 0.0)
        due = step > 0.0
        if feed >= 0 and any_of(due):
            low, high = load(scaler, (LOW, i)), load(scaler, (HIGH, i))
            old = (
                count,
                load(scaler, (FIRST_ROW, i)),
                low,
                high,
                centre,
                load(scaler, (VARIANCE, i)),
            )
            jumping = (load(scaler, (LAST, i)), load(scaler, (JUMP, i)), load(scaler, (JUMPS, i)))
            new = _updated_statistics(x, step, age, limit, (*old, *jumping))
            for k in range(SCALER_ROWS):
                store(scaler, (k, i), where(due, new[k], load(scaler, (k, i))))
    return squares


@inline
def _scale_any(
    scaler: Floats, rows: Rows, row: int, age: int, feed: float, limit: float
) -> tuple[Lanes, int]:
    start, first, count = bounds_of(rows, row)
    squares, unscaled, kept = each(0.0), 0.0, 0
    for i in range(count):
        slot, x = rows.slots[np.uint64(first + i)], value_at(rows, start + i)
        if x != x:
            continue
        if slot < 0:
            slot, z = ~slot, greater(lesser(x, CLIP), -CLIP)
            unscaled += z * z
        else:
            s = scaler[:, unsigned(slot)]
            z = _scaled(x, s[COUNT], s[CENTRE], s[GAIN], s[SHIFT], age)
            step = 1.0 if s[COUNT] < SETTLED else feed
            if feed >= 0 and step > 0:
                old = (s[COUNT], s[FIRST_ROW], s[LOW], s[HIGH], s[CENTRE], s[VARIANCE])
                new = _updated_statistics(x, step, age, limit, (*old, s[LAST], s[JUMP], s[JUMPS]))
                for k in range(SCALER_ROWS):
                    s[k] = new[k]
            squares += where(load(LANE, 0) == (slot & WIDTH - 1), z * z, 0.0)
        rows.places[unsigned(kept)], rows.inputs[unsigned(kept)] = slot, z
        kept += 1
    rows.places[kept] = -1
    return squares + where(load(LANE, 0) == 0, unscaled, 0.0), kept


@inline
def scale_row(
    scaler: Floats, rows: Rows, row: int, age: int, bias: float, feed: float, limit: float
) -> tuple[Slots, int, float]:
    """Fill `rows.inputs`, the bias last. Gives their slots, their count and their squared length.

    `feed` is what the row counts for in the statistics of a settled feature; below 0, the scaler
    is left as it is.
    """
    if rows.leading and _has_no_gaps(rows, row * rows.width, rows.width):
        squares, count = _scale_leading(scaler, rows, row, age, feed, limit), rows.width
        slots = rows.slots
    else:
        squares, count = _scale_any(scaler, rows, row, age, feed, limit)
        slots = rows.places
    rows.inputs[count] = bias * BIAS_INPUT
    return slots, count + 1, total(squares) + bias * BIAS_INPUT * BIAS_INPUT


@inline
def length_factor(squared: float, usual: Floats) -> float:
    """The factor that brings a row of this squared length to a length near 1.

    Dividing by the row's own length tames outliers. But it also weakens the bias in long rows,
    which overstates the probability of a rare class. So the more seldom the label changes, the
    more the usual length stands in for the row's own.
    """
    own = min(0.02 + 2 * usual[CHANGES], 1.0)
    return 1 / math.sqrt(own * squared + (1 - own) * usual[SQUARED]) if squared > 1e-20 else 0.0


@inline
def label_variety(usual: Floats) -> float:
    """What a row is worth as evidence: 1 where labels are mixed, less where they seldom change."""
    variety: float = min(4 * usual[LONG_CHANGES] + 1e-3, 1.0)
    return variety


@inline
def note_row(usual: Floats, squared: float, label: int, age: int, held: bool) -> None:
    """While members are `held`, so is what `length_factor` reads."""
    rate = 0.0 if held else 1 / min(age + 1, USUAL_ROWS)
    usual[SQUARED] += (squared - usual[SQUARED]) * rate
    usual[CHANGES] += ((label != usual[LAST_LABEL]) - usual[CHANGES]) * rate
    rate = 1 / min(age + 2, LONG_ROWS)
    usual[LONG_CHANGES] += ((label != usual[LAST_LABEL]) - usual[LONG_CHANGES]) * rate
    usual[ONES] += ((label == 1) - usual[ONES]) * rate
    usual[LAST_LABEL] = label
