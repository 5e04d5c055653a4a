"""The sums that are kept of each feature over a window of predicted rows.

None depends on what is usual, so any replica can take them, and those of two windows add up.
"""

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiler import inline, kernel, widened

WINDOW_ROWS = 128

NUMBER, CATEGORY, TEXT, TIME, LABEL = range(5)
"""The kinds of column. The last is the predicted label, which is column 0."""

ROWS, PRESENT, CHANGES, RISES, STEP, NONZERO, MAGNITUDE, LEVEL, UPPER, LOWER, FIRST_BIT = range(11)
"""STEP and MAGNITUDE sum logarithms, of each change and of each value that is not 0.

A category has no list of values: each bit of a value's hash splits them into two random halves.
"""
BITS = 6
SUMS = FIRST_BIT + BITS

_LAST_VALUE, _LAST_ROW = range(2)
_ENDS = 32
"""Of a long string, only so many characters at each end are read."""
_CASES = np.array([chr(c).isupper() + 2 * chr(c).islower() for c in range(0x2000)], np.uint8)
_MIX = 0x2545F4914F6CDD1D


@inline
def _log2(value: float) -> float:
    """Of its size, to within 0.05: a double's bits are its exponent and then its fraction."""
    return widened(np.float64(abs(value)).view(np.int64)) * 2.0**-52 - 1022.95


@inline
def _add_number(sums: Floats, value: float, previous: float) -> None:
    sums[LEVEL] += value
    if value != 0:
        sums[NONZERO] += 1
        sums[MAGNITUDE] += _log2(value)
    if abs(value - previous) > 0:
        sums[CHANGES] += 1
        sums[RISES] += value > previous
        sums[STEP] += _log2(value - previous)


@inline
def _add_bits(sums: Floats, bits: int) -> None:
    for bit in range(BITS):
        sums[FIRST_BIT + bit] += bits >> bit & 1


@inline
def _add_label(sums: Floats, code: int) -> None:
    sums[ROWS] += 1
    sums[PRESENT] += 1
    _add_bits(sums, code)


@inline
def _add_string(sums: Floats, points: NDArray[np.uint32], start: int, stop: int) -> int:
    """Gives its hash."""
    digest, cases, at = stop - start, 0, start
    while at < stop:
        point = widened(points[at])
        digest = (digest ^ point) * _MIX
        cases |= _CASES[point] if point < len(_CASES) else 0
        at = max(at + 1, stop - _ENDS) if at + 1 == start + _ENDS else at + 1
    sums[UPPER] += cases & 1
    sums[LOWER] += cases >> 1
    return digest


@kernel
def add_rows(
    windows: Floats,
    previous: Floats,
    kinds: Slots,
    columns: Slots,
    labels: NDArray[np.uint8],
    starts: NDArray[np.int64],
    field: Slots,
    number: Floats,
    string: Slots,
    points: NDArray[np.uint32],
    offsets: NDArray[np.int64],
) -> None:
    """Add rows to `windows`, [windows, columns, SUMS], the first of which may be partly filled.

    The last six are those of `Cells`; dense rows have only `number`. `columns` gives each field's
    column, or 0. `previous` is [columns, 2]: the last value, and the last row that had one.
    """
    filled, width = widened(windows[0, 0, ROWS]), len(columns)
    previous[:, _LAST_ROW] = -1
    for row in range(len(labels)):
        window = windows[(filled + row) // WINDOW_ROWS]
        _add_label(window[0], widened(labels[row]))
        first = starts[row] if len(starts) else row * width
        for cell in range(first, starts[row + 1] if len(starts) else first + width):
            column = columns[field[cell] if len(starts) else cell - first]
            value, spelled = number[cell], string[cell] if len(starts) else -1
            # A set has a cell for each member, and the first speaks for it.
            missing = value != value and spelled < 0
            if column == 0 or missing or previous[column, _LAST_ROW] == row:
                continue
            sums = window[column]
            sums[PRESENT] += 1
            if kinds[column] == NUMBER and value == value:
                _add_number(sums, value, previous[column, _LAST_VALUE])
            else:
                if value == value:
                    digest = widened(value % 2.0**53) * _MIX
                else:
                    digest = _add_string(sums, points, offsets[spelled], offsets[spelled + 1])
                digest = (digest ^ digest >> 29) * _MIX >> 24
                _add_bits(sums, digest)
                value = digest
                sums[CHANGES] += value != previous[column, _LAST_VALUE]
            previous[column, _LAST_VALUE], previous[column, _LAST_ROW] = value, row
