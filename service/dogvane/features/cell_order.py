"""Puts each row's cells in the order of their fields' ranks, in linear time."""

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.compiler import inline, kernel, unchecked, unsigned

Int32s = NDArray[np.int32]


def in_order(starts: NDArray[np.int64], field: Int32s, ranks: Int32s) -> Int32s:
    """The cells' indices, row by row. Those of one rank keep their order.

    `starts` and `field` are frozen, and a rank is less than the number of fields.
    """
    order = np.empty(len(field), np.int32)
    scratch = np.empty(2 * len(field) + len(ranks) + len(starts), np.int32)
    _order(starts, field, ranks, order, scratch)
    return order


@unchecked
@kernel
def _order(
    starts: NDArray[np.int64], field: Int32s, ranks: Int32s, order: Int32s, scratch: Int32s
) -> None:
    """Most senders give every row the same fields, and then only the first is sorted."""
    rows = len(starts) - 1
    width, unlike = starts[min(rows, 1)], 0
    for row in range(rows):
        unlike |= starts[row + 1] - starts[row] - width
    if not unlike:
        for cell in range(len(field) - width):
            unlike |= field[unsigned(cell + width)] - field[unsigned(cell)]
    rows, width = (rows, len(field)) if unlike else (min(rows, 1), width)
    _sort(starts[: rows + 1], field[:width], ranks, order, scratch)
    for cell in range(width, len(field)):
        order[unsigned(cell)] = order[unsigned(cell - width)] + width


@inline
def _sort(
    starts: NDArray[np.int64], field: Int32s, ranks: Int32s, order: Int32s, scratch: Int32s
) -> None:
    """A counting sort of all the cells by rank, and another by row."""
    cells, ordered = len(field), True
    for row in range(len(starts) - 1):
        last = 0
        for cell in range(starts[row], starts[row + 1]):
            rank = ranks[unsigned(field[unsigned(cell)])]
            order[unsigned(cell)], ordered, last = cell, ordered & (rank >= last), rank
        if not ordered:
            break
    if ordered:
        return
    ranked, row_of, ends, next_in_row = 0, cells, 2 * cells, 2 * cells + len(ranks)
    for rank in range(len(ranks)):
        scratch[ends + rank] = 0
    for row in range(len(starts) - 1):
        scratch[next_in_row + row] = starts[row]
        for cell in range(starts[row], starts[row + 1]):
            scratch[unsigned(row_of + cell)] = row
            scratch[unsigned(ends + ranks[unsigned(field[unsigned(cell)])])] += 1
    total = 0
    for rank in range(len(ranks)):
        scratch[ends + rank], total = total, total + scratch[ends + rank]
    for cell in range(cells):
        at = unsigned(ends + ranks[unsigned(field[unsigned(cell)])])
        scratch[unsigned(ranked + scratch[at])] = cell
        scratch[at] += 1
    for place in range(cells):
        cell = scratch[unsigned(ranked + place)]
        at = unsigned(next_in_row + scratch[unsigned(row_of + cell)])
        order[unsigned(scratch[at])] = cell
        scratch[at] += 1
