"""Judging windows of sums against what is usual.

A gauge follows one mean of one feature, such as its share of missing values. Its spread from
window to window is measured, never assumed, so a feature that wanders or comes in bursts has a
wide band. Readings outside the band make a run, during which nothing is learned. A run that lasts
is an alarm; one that ends sooner was a burst, and widens the band.
"""

import math
from typing import get_args

import numpy as np

from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiler import inline, kernel
from dogvane.monitors.inputs import sums as s
from dogvane.monitors.inputs.shapes import Cause

CAUSES: tuple[Cause, ...] = get_args(Cause)
"""The earlier explains the later: a feature that sticks has also shifted."""
_MISSING, _STUCK, _SCALE, _CASE, _SHIFT = range(5)

# How a reading can be wrong: it is all but 0, it is too low, or it is too far off either way.
_SILENT, _LOW, _OFF, _NEVER = range(4)
_NUMBERS, _VALUES = 1 << s.NUMBER, 1 << s.CATEGORY | 1 << s.LABEL
_WORDS, _FEATURES = 1 << s.CATEGORY | 1 << s.TEXT, (1 << s.LABEL) - 1

RULES = np.array(
    [
        (_FEATURES, s.PRESENT, s.ROWS, _MISSING, _SILENT, 0.0),
        (_FEATURES, s.PRESENT, s.ROWS, _MISSING, _LOW, 0.2),
        (_FEATURES, s.CHANGES, s.PRESENT, _STUCK, _SILENT, 0.0),
        (_NUMBERS, s.MAGNITUDE, s.NONZERO, _SCALE, _OFF, math.log2(50)),
        (_NUMBERS, s.STEP, s.CHANGES, _SCALE, _OFF, math.log2(5)),
        (_WORDS, s.UPPER, s.PRESENT, _CASE, _OFF, 0.25),
        (_WORDS, s.LOWER, s.PRESENT, _CASE, _OFF, 0.25),
        (_NUMBERS, s.RISES, s.CHANGES, _SHIFT, _NEVER, 0.0),
        (_NUMBERS, s.LEVEL, s.PRESENT, _SHIFT, _OFF, 0.0),
        (_NUMBERS, s.NONZERO, s.PRESENT, _SHIFT, _OFF, 0.2),
        *((_VALUES, s.FIRST_BIT + bit, s.PRESENT, _SHIFT, _OFF, 0.2) for bit in range(s.BITS)),
    ],
    [(name, np.int64) for name in ("kinds", "sum", "count", "cause", "test")] + [("least", float)],
)
"""A gauge for each: on which columns, the mean of what, and the least change that matters."""
GONE, PRESENT, CHANGES, MAGNITUDE, STEP, UPPER, LOWER, RISES, LEVEL, NONZERO, FIRST_BIT = range(11)

# A gauge: its next reading so far, its last, what is usual, and the run.
SUM, COUNT, ROWS, NOW, NOW_ROWS, AGE, USUAL, VARIANCE = range(8)
RUN, RUN_ROWS, RUN_SUM, RUN_SQUARES, CALM, RAISED_AT, FIELDS = range(8, 15)

ARMED_AGE = 8
_FEWEST_VALUES = 8
_MEMORY, _SHORT_MEMORY, _SPREAD_MEMORY = 64.0, 4.0, 128.0
"""In readings. The short one is for shifts, so that only a sudden one counts."""
_DEVIATIONS, _SILENT_DEVIATIONS, _YOUTH = 5.0, 4.0, 6.0
_PATIENCE_WINDOWS = (6, 6, 7, 7, 9)
"""By cause, so that the one that explains the others is known first."""
_FEWEST_IN_RUN = 3
_CALM_READINGS = 4


@inline
def _least_shift(gauges: Floats, at: int, kind: int) -> float:
    """A counter, a clock or a value that seldom changes is expected to move on."""
    changes = gauges[CHANGES, USUAL]
    if kind != s.LABEL and (changes < 0.02 or gauges[RISES, USUAL] > 0.9):
        return math.inf
    if at != LEVEL:
        return float(RULES[at].least)
    step, spread = 2 ** gauges[STEP, USUAL], math.sqrt(gauges[LEVEL, VARIANCE])
    wanders = spread > 0.4 * step * changes
    return max(step / 2, 4 * _DEVIATIONS * spread if wanders else 0.0)


@inline
def _is_odd(gauges: Floats, at: int, kind: int) -> bool:
    rule, gauge = RULES[at], gauges[at]
    off = gauge[NOW] - gauge[USUAL]
    if gauge[AGE] < ARMED_AGE or rule.test == _NEVER:
        return False
    if rule.test == _SILENT:
        return bool(gauge[NOW] < 0.02 * gauge[USUAL])
    if off * off <= _DEVIATIONS**2 * gauge[VARIANCE]:
        return False
    band = _DEVIATIONS * (1 + _YOUTH / gauge[AGE]) * math.sqrt(gauge[VARIANCE])
    if abs(off) <= band or off * gauge[RUN_SUM] < 0 or (rule.test == _LOW and off > 0):
        return False
    if at == STEP and not gauge[RUN]:
        # Steps alone grow when a feature gets noisier, and a wandering size alone may pass by 0.
        grown = gauges[MAGNITUDE, NOW] - gauges[MAGNITUDE, USUAL]
        if grown * math.copysign(1.0, off) < 1:
            return False
    if rule.cause != _SHIFT:
        return bool(abs(off) > rule.least)
    halfway = abs(gauge[RUN_SUM]) / gauge[RUN] / 2 if gauge[RAISED_AT] else 0.0
    return bool(abs(off) > max(halfway, _least_shift(gauges, at, kind)))


@inline
def _has_lasted(gauge: Floats, at: int, kind: int) -> bool:
    windows = _PATIENCE_WINDOWS[RULES[at].cause] + 2 * (kind == s.LABEL)
    if gauge[RUN_ROWS] < windows * s.WINDOW_ROWS or gauge[RUN] < _FEWEST_IN_RUN:
        return False
    if RULES[at].test != _SILENT:
        return True
    # What is rare anyway must stay away for longer, and more so if it has seldom been seen.
    usual = gauge[USUAL]
    variance = max(gauge[VARIANCE], usual * (1 - usual) / gauge[COUNT])
    doubt = 1 + _YOUTH / gauge[AGE] + 16 / (usual * gauge[COUNT] * min(gauge[AGE], _MEMORY))
    return bool(gauge[RUN] * usual**2 > _SILENT_DEVIATIONS**2 * doubt * variance)


@inline
def _learn(gauge: Floats, memory: float, least: float) -> None:
    """From this reading, and from the run that it ends."""
    off, readings = gauge[NOW] - gauge[USUAL], gauge[RUN] + 1
    square = off * off if gauge[AGE] else 0.0
    most = max(16 * gauge[VARIANCE], (least / 4) ** 2)
    if gauge[AGE] >= ARMED_AGE and most > 0:
        # A window that a fault began in must not widen the band for the next.
        square = min(square, most)
    age = gauge[AGE] = gauge[AGE] + readings
    gauge[USUAL] += (gauge[RUN_SUM] + off) / max(min(age, memory), readings)
    surplus = gauge[RUN_SQUARES] + square - readings * gauge[VARIANCE]
    gauge[VARIANCE] += surplus / max(min(age - 1, _SPREAD_MEMORY), readings)


@inline
def _read(gauges: Floats, at: int, kind: int, predictions: float) -> None:
    gauge = gauges[at]
    gauge[NOW], gauge[NOW_ROWS] = gauge[SUM] / gauge[COUNT], gauge[ROWS]
    if _is_odd(gauges, at, kind):
        off = gauge[NOW] - gauge[USUAL]
        gauge[RUN] += 1
        gauge[RUN_ROWS] += gauge[ROWS]
        gauge[RUN_SUM] += off
        gauge[RUN_SQUARES] += off * off
        gauge[CALM] = max(0.0, gauge[CALM] - 1)
        if not gauge[RAISED_AT] and _has_lasted(gauge, at, kind):
            gauge[RAISED_AT] = predictions
    elif gauge[RAISED_AT] and gauge[CALM] + 1 < _CALM_READINGS:
        gauge[CALM] += 1
    else:
        if not (gauge[RAISED_AT] or (at == MAGNITUDE and gauges[STEP, RUN])):
            _learn(gauge, _SHORT_MEMORY if RULES[at].cause == _SHIFT else _MEMORY, RULES[at].least)
        if gauge[RUN]:
            gauge[RUN:] = 0.0
    gauge[SUM] = gauge[COUNT] = gauge[ROWS] = 0.0


@kernel
def judge(state: Floats, kinds: Slots, windows: Floats, predictions: float) -> float:
    """Take in some windows, and give the new count of predictions.

    `state` is [columns, gauges, FIELDS]. A window may have any number of rows.
    """
    for window in range(len(windows)):
        rows, alarmed = windows[window, 0, s.ROWS], False
        predictions += rows
        for column in range(len(kinds) - 1, -1, -1):
            gauges, sums, kind = state[column], windows[window, column], kinds[column]
            explained = alarmed and column == 0
            for at in range(len(RULES)):
                rule, gauge = RULES[at], gauges[at]
                if not rule.kinds >> kind & 1:
                    continue
                gauge[SUM] += sums[rule.sum]
                gauge[COUNT] += rows if rule.count == s.ROWS else sums[rule.count]
                gauge[ROWS] += rows
                if gauge[ROWS] >= s.WINDOW_ROWS and gauge[COUNT] >= _FEWEST_VALUES:
                    _read(gauges, at, kind, predictions)
                if explained and rule.cause == _SHIFT:
                    gauge[AGE:] = 0.0  # It is measured afresh once the fault is mended.
                elif gauge[RAISED_AT]:
                    alarmed, explained = True, explained or rule.cause != _SHIFT
    return predictions
