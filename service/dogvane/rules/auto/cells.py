"""Allotting cells.

With many classes, a rare word or value gets a weight only in the classes that it was seen with.
"""

from dogvane.jit.arrays import Slots
from dogvane.jit.compiler import part
from dogvane.jit.lanes import WIDTH, load, store
from dogvane.rules.auto.fast_members import JOINT, JOINT_PLACES
from dogvane.rules.auto.state import (
    AGILE_COLUMNS,
    FIRST_CELL,
    STEADY_COLUMNS,
    VARIANCE,
    State,
)

SHARED_PLACES = 1024
"""Those that came first, which are the common ones, get a weight in every class."""
CELL_BYTES = 8 * AGILE_COLUMNS + 4 * STEADY_COLUMNS + 1


@part
def allot(state: State, head: int, slots: Slots, size: int, own: bool) -> None:
    """Give a head a row's cells, while there is room. `own`: the row is of its class."""
    counts = state.counts[0]
    for i in range(size):
        # The bias stands last, and must not be the one for which no room is left.
        place = slots[i - 1 if i else size - 1] + 1
        blank, cell = state.cell_of[head, place], counts.cells
        if blank >= FIRST_CELL or cell == len(state.agile) or not (own or place < SHARED_PLACES):
            continue
        for column in range(0, AGILE_COLUMNS, WIDTH):
            store(state.agile, (cell, column), load(state.agile, (blank, column)))
        for column in range(0, STEADY_COLUMNS, WIDTH):
            store(state.steady, (cell, column), load(state.steady, (blank, column)))
        if place < JOINT_PLACES:
            state.agile[cell, VARIANCE + JOINT] = 0.0
        state.cell_of[head, place], state.cell_heads[cell] = cell, head
        counts.cells += 1
