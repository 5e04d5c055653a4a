"""The last rows learned, as a table with a column for each slot that is common enough.

Values are not scaled, so that no tree goes stale when a scale moves. They are float32, measured
from their column's origin, so that a large offset costs them no digits. The table is a ring:
the nth row learned lies at *position* n modulo its length, a power of two. It doubles before it is
full, until it has its final length. A row is also named by how far *back* it is: the newest, 0.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows, bounds_of, value_at
from dogvane.jit.arrays import Floats, Record, Singles, Slots, aligned
from dogvane.jit.compiler import inline, part, unsigned, widened

Positions = NDArray[np.uint16]

FEWEST_ROWS, MOST_ROWS = 1024, 16384
FEWEST_COLUMNS, MOST_COLUMNS = 16, 256
MISSING = -(2.0**123)
"""Far below any value, so that one cut can part the rows that lack a feature from the others."""
NO_CUT = 2.0**127
"""Above any value."""
FREE = -1

COUNTERS = np.dtype(
    [(name, np.int64) for name in ("rows", "width", "numbers", "flags", "seed", "survey_at")]
)
"""`width` columns have been used; `numbers` and `flags` (category values, words) hold one now."""

SCALE, GAIN, RELEVANCE, PROFILE_ROWS = range(4)
"""GAIN is what splits on a column have lately won. RELEVANCE, from 0 to 1, follows from it."""

ORIGIN, FILL, GAPS, CENTRE_ROWS = range(4)
"""Trees that have seen no gap in a number would take a missing value for a very low one. So until
GAPS, a fading count, says that it is often missing, its median stands in for it as FILL."""

_MEDIAN_ROWS, _FEWEST_VALUES = 31, 7
_FAR_SPREADS = 1024
_USUAL_GAPS = 4.0
_SURVEYED_ROWS = FEWEST_ROWS
_COOLING_ROWS = 1024
_LEAST_RELEVANCE = 0.05
_PADDING = 16
"""Without it, the values of one row would all fall in one set of the CPU's cache."""


class Window(NamedTuple):
    counters: Record
    values: Singles
    """[columns, positions]."""
    labels: NDArray[np.uint8]
    weights: Singles
    """A row of weight 0 counts for nothing."""
    owners: Slots
    """Each column's slot, as `Rows` gives it."""
    last_seen: NDArray[np.int64]
    """The last row with a value in each column, or FREE."""
    profile: Floats
    """[PROFILE_ROWS, columns]."""
    centres: Floats
    """[CENTRE_ROWS, columns]."""
    sightings: Slots
    """How often each slot that has no column came lately."""
    column_of: Slots
    """Each slot's column, or FREE. It follows from `owners`."""
    row: Singles
    """The row in hand. Not state."""
    sorted: Floats
    """Scratch for finding a median."""


def new_window(rows: int, columns: int, slots: int) -> Window:
    return Window(
        counters=np.zeros(1, COUNTERS),
        values=aligned(columns, rows + _PADDING, dtype=np.float32),
        labels=np.zeros(rows, np.uint8),
        weights=np.zeros(rows, np.float32),
        owners=np.zeros(columns, np.int32),
        last_seen=np.full(columns, FREE, np.int64),
        profile=np.zeros((PROFILE_ROWS, columns)),
        centres=np.array([[0.0], [MISSING], [0.0]]).repeat(columns, axis=1),
        sightings=np.zeros(slots, np.int32),
        column_of=np.full(slots, FREE, np.int32),
        row=np.full(columns, MISSING, np.float32),
        sorted=np.zeros(_MEDIAN_ROWS),
    )


@inline
def draw(counters: Record, bound: int) -> int:
    """A random integer from 0 to below `bound`, by the recurrence of POSIX's drand48."""
    seed: int = (counters[0].seed * 0x5DEECE66D + 11) & 0xFFFF_FFFF_FFFF
    counters[0].seed = seed
    return unsigned((seed >> 16) * bound >> 32)


@inline
def position_of(window: Window, back: int) -> int:
    return unsigned((window.counters[0].rows - 1 - back) & (len(window.labels) - 1))


@inline
def filled(window: Window) -> int:
    rows: int = window.counters[0].rows
    return min(rows, len(window.labels))


@inline
def read_row(window: Window, rows: Rows, row: int) -> None:
    for column in range(window.counters[0].width):
        window.row[column] = window.centres[FILL, column]
    start, first, count = bounds_of(rows, row)
    for i in range(count):
        slot, value = rows.slots[first + i], value_at(rows, start + i)
        column = window.column_of[max(slot, ~slot)]
        if column != FREE and value == value:
            window.row[column] = value - window.centres[ORIGIN, column]


@inline
def add_row(window: Window, rows: Rows, row: int, label: int, weight: float) -> None:
    """Keep the row in hand, after giving a column to each of its slots that has earned one."""
    counters = window.counters[0]
    start, first, count = bounds_of(rows, row)
    for i in range(count):
        owner, value = rows.slots[first + i], value_at(rows, start + i)
        slot = max(owner, ~owner)
        if value != value:
            continue
        if window.column_of[slot] != FREE:
            window.last_seen[window.column_of[slot]] = counters.rows
            continue
        window.sightings[slot] += 1
        # Each column raises the bar, so that only the common words and values get one.
        needed = 1 + counters.numbers // 8 if owner >= 0 else 2 + counters.flags**2 // 32
        if window.sightings[slot] < needed or counters.numbers + counters.flags >= len(
            window.owners
        ):
            continue
        column = 0
        while column < counters.width and window.last_seen[column] != FREE:
            column += 1
        if column == counters.width:
            counters.width += 1
            for position in range(filled(window)):
                window.values[column, position] = MISSING
        window.owners[column], window.column_of[slot], window.sightings[slot] = owner, column, 0
        window.row[column], window.last_seen[column] = value, counters.rows
        window.centres[ORIGIN, column], window.centres[GAPS, column] = 0.0, 0.0
        counters.numbers += owner >= 0
        counters.flags += owner < 0

    position = position_of(window, widened(-1))
    for column in range(counters.width):
        window.values[column, position] = window.row[column]
        if window.last_seen[column] != counters.rows:
            window.centres[GAPS, column] += 1
            if window.centres[GAPS, column] > _USUAL_GAPS:
                window.centres[FILL, column] = MISSING
    window.labels[position], window.weights[position] = label, weight
    counters.rows += 1
    if counters.rows % _COOLING_ROWS == 0:
        for slot in range(len(window.sightings)):
            window.sightings[slot] >>= 1


@part
def measure_columns(window: Window) -> None:
    """Measure each column on the newest rows, and free those that hold no value any more."""
    counters, profile = window.counters[0], window.profile
    rows = counters.rows
    counters.survey_at = rows + min(rows // 4 + 1, 256)
    best = 1e-9
    for column in range(counters.width):
        best = max(best, profile[GAIN, column])
    for column in range(counters.width):
        owner, values = window.owners[column], window.values[column]
        if 0 <= window.last_seen[column] < rows - len(window.labels):
            window.last_seen[column] = window.column_of[max(owner, ~owner)] = FREE
            counters.numbers -= owner >= 0
            counters.flags -= owner < 0
        count, origin, total, squares = 0, 0.0, 0.0, 0.0
        for back in range(min(rows, _SURVEYED_ROWS)):
            value = float(values[position_of(window, back)])
            if value > MISSING:
                origin = origin if count else value
                count, total = count + 1, total + (value - origin)
                squares += (value - origin) * (value - origin)
        mean = total / max(count, 1)
        variance = squares / max(count, 1) - mean * mean
        # Even where all values are the same, a missing one has to be far from them.
        profile[SCALE, column] = 1 / math.sqrt(variance) if variance > 1e-60 else 1e-30
        relevance = math.sqrt((profile[GAIN, column] + 1e-9) / best)
        profile[RELEVANCE, column] = min(relevance, 1.0) if relevance > _LEAST_RELEVANCE else 0.0
        profile[GAIN, column] *= 0.8


@part
def recentre(window: Window, column: int) -> float:
    """Renew a column's FILL, and move its origin if its values lie far off. Returns that move."""
    values, found, centres, count = window.values[column], window.sorted, window.centres, 0
    for back in range(min(filled(window), _MEDIAN_ROWS)):
        value, at = values[position_of(window, back)], count
        while value > MISSING and at > 0 and found[at - 1] > value:
            found[at], at = found[at - 1], at - 1
        if value > MISSING:
            found[at], count = value, count + 1
    complete = centres[GAPS, column] <= _USUAL_GAPS and count == _MEDIAN_ROWS
    centres[FILL, column], centres[GAPS, column] = MISSING, centres[GAPS, column] * 0.8
    if count < _FEWEST_VALUES or window.owners[column] < 0:
        return 0.0
    median, spread = found[count // 2], found[3 * count // 4] - found[count // 4]
    # Values that all look alike may differ beyond a float32's digits. But once it has an origin,
    # a small count that seldom changes needs no other.
    spread = spread or (1.0 if centres[ORIGIN, column] else 0.0)
    move: float = median if abs(median) > _FAR_SPREADS * spread else 0.0
    centres[ORIGIN, column] += move
    for position in range(filled(window) if move else 0):
        values[position] -= move if values[position] > MISSING else 0.0
    if complete:
        centres[FILL, column] = median - move
    return move
