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

_LAST = ROWS
"""Where `add_numbers` keeps the last values."""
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
    previous[:, 1] = -1
    for row in range(len(labels)):
        window = windows[(filled + row) // WINDOW_ROWS]
        _add_label(window[0], widened(labels[row]))
        first = starts[row] if len(starts) else row * width
        for cell in range(first, starts[row + 1] if len(starts) else first + width):
            column = columns[field[cell] if len(starts) else cell - first]
            value, spelled = number[cell], string[cell] if len(starts) else -1
            # A set has a cell for each member, and the first speaks for it.
            if column == 0 or (value != value and spelled < 0) or previous[column, 1] == row:
                continue
            sums = window[column]
            sums[PRESENT] += 1
            if kinds[column] == NUMBER and value == value:
                _add_number(sums, value, previous[column, 0])
            else:
                if value == value:
                    digest = widened(value % 2.0**53) * _MIX
                else:
                    digest = _add_string(sums, points, offsets[spelled], offsets[spelled + 1])
                digest = (digest ^ digest >> 29) * _MIX >> 24
                _add_bits(sums, digest)
                value = digest
                sums[CHANGES] += value != previous[column, 0]
            previous[column, 0], previous[column, 1] = value, row


@inline
def _add_across(sums: Floats, values: Floats) -> None:
    """`_add_number` for a whole row. Loops with few arrays and no branch are vectorised."""
    last = sums[_LAST]
    for at in range(len(values)):
        sums[PRESENT, at] += values[at] == values[at]
        sums[LEVEL, at] += values[at] if values[at] == values[at] else 0.0
    for at in range(len(values)):
        nonzero = abs(values[at]) > 0
        sums[MAGNITUDE, at] += _log2(values[at]) * nonzero
        sums[NONZERO, at] += nonzero
    for at in range(len(values)):
        step = values[at] - last[at]
        sums[STEP, at] += _log2(step) * (abs(step) > 0)
        sums[CHANGES, at] += abs(step) > 0
    for at in range(len(values)):
        value, before = values[at], last[at]
        sums[RISES, at] += value > before
        last[at] = value if value == value else before


@kernel
def add_numbers(
    windows: Floats,
    previous: Floats,
    columns: Slots,
    labels: NDArray[np.uint8],
    number: Floats,
    across: Floats,
) -> None:
    """`add_rows` for dense rows whose columns are all numbers. `across` is [SUMS, fields] of 0."""
    filled, width = widened(windows[0, 0, ROWS]), len(columns)
    for at in range(width):
        across[_LAST, at] = previous[columns[at], 0]
    for row in range(len(labels)):
        window = windows[(filled + row) // WINDOW_ROWS]
        _add_label(window[0], widened(labels[row]))
        _add_across(across, number[row * width : (row + 1) * width])
        if (filled + row + 1) % WINDOW_ROWS == 0 or row + 1 == len(labels):
            for at in range(width):
                if columns[at]:
                    previous[columns[at], 0] = across[_LAST, at]
                    for which in range(PRESENT, LEVEL + 1):
                        window[columns[at], which] += across[which, at]
                        across[which, at] = 0.0
