"""How large each feature's values are, for a rule that takes them as they come."""

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline
from dogvane.rules.block import Trace

MOST_SLOTS = 1024
COUNT, SIZE = range(2)
"""Of the values that are not 0."""

_MEMORY = 256.0
_FEWEST_VALUES = 10
_UNEQUAL = 100


@inline
def note_sizes(sizes: Floats, age: int, rows: int, trace: Trace) -> None:
    """From the rows in the trace: all at first, then those of one span in 64."""
    if len(sizes) and (age < 256 or age >> 6 & 63 == 0):
        for cell in range(trace.starts[rows]):
            slot, size = trace.slots[cell], abs(trace.inputs[cell])
            if slot < len(sizes) and size > 0:
                count = sizes[slot, COUNT] = min(sizes[slot, COUNT] + 1, _MEMORY)
                sizes[slot, SIZE] += (size - sizes[slot, SIZE]) / count


def unequal(sizes: Floats) -> tuple[int, int] | None:
    """The slots of the largest and of the smallest, if they are very different."""
    if not (len(sizes) and len(known := np.flatnonzero(sizes[:, COUNT] >= _FEWEST_VALUES))):
        return None
    found = sizes[known, SIZE]
    largest, smallest = int(known[found.argmax()]), int(known[found.argmin()])
    return (largest, smallest) if sizes[largest, SIZE] > _UNEQUAL * sizes[smallest, SIZE] else None
