"""What a rule's compiled steps are given, and what they fill in.

A *slot* is the place of one weight: a numeric feature, a category's value, a word or a hash bucket.
A *head* is one weight vector: a binary model has one, any other has one for each class.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Slots
from dogvane.jit.compiler import inline
from dogvane.jit.lanes import WIDTH

SPAN_ROWS = 64

CLOCK = np.dtype([(name, np.int64) for name in ("age", "slots", "heads", "longest")])
"""`age` counts the rows behind the weights, so a rollback rewinds it. `slots` and `heads` are those
in use as of the last row learned, which may be fewer than the batch in hand will bring.
`longest` is the most values in a row so far."""


class Task(NamedTuple):
    """What is asked of any rule."""

    many: bool
    """Whether there is a head for each class."""
    bias: float
    """1, or 0 for a model without one."""
    positive: int
    """With many heads, the positive class, or −1."""
    cut: float
    """The threshold, as a logit."""


class Answers(NamedTuple):
    """The labels of some rows, and what was predicted earlier for those whose label is late."""

    codes: NDArray[np.uint8]
    weights: Floats
    """Empty if all are 1."""
    served: NDArray[np.int64]
    """[rows, SERVED_COLUMNS], or empty."""
    scores: Floats
    marks: Floats
    """[..., kept marks]: a row has SERVED_HEADS of these and of `scores`, from SERVED_AT on."""


SERVED_CLASS, SERVED_AT, SERVED_HEADS, SERVED_FRESH, SERVED_LAG, SERVED_COLUMNS = range(6)
"""SERVED_CLASS is −1 if none was. SERVED_FRESH is 0 if the marks were made by weights that have
since been replaced. SERVED_LAG counts the versions since they were made."""


class Trace(NamedTuple):
    """What a rule leaves for the monitors. Each array counts rows from the start of the span."""

    chosen: NDArray[np.uint8]
    """The class that was predicted for each row, before it was learned."""
    odds: NDArray[np.float32]
    """The log-odds given to the truth; or the margin on its side, where there are none."""
    wanted: NDArray[np.bool_]
    """The monitors set this for the rows that they want to see as the linear weights do."""
    starts: NDArray[np.int64]
    slots: Slots
    inputs: Floats
    """Those of row k lie from starts[k] to starts[k + 1], without the bias. Others have none."""


class Span(NamedTuple):
    """At most SPAN_ROWS rows, from `start` to `stop`."""

    rows: Rows
    answers: Answers
    start: int
    stop: int
    trace: Trace


def new_trace(cells: int) -> Trace:
    """With room for so many values in one span."""
    return Trace(
        np.empty(SPAN_ROWS, np.uint8),
        np.empty(SPAN_ROWS, np.float32),
        np.zeros(SPAN_ROWS, np.bool_),
        np.zeros(SPAN_ROWS + 1, np.int64),
        np.empty(cells, np.int32),
        np.empty(cells + WIDTH),
    )


@inline
def weight_of(answers: Answers, row: int) -> float:
    weight: float = answers.weights[row] if len(answers.weights) else 1.0
    return weight


@inline
def is_outgrown(answers: Answers, row: int, age: int) -> bool:
    """Whether a row was served before the model had learned a quarter of what it knows now.

    Where labels take a month, the first month's marks were all made before any had come.
    """
    return bool(4 * answers.served[row, SERVED_LAG] > 3 * age)


@inline
def admit(clock: Record, rows: Rows, row: int) -> None:
    """Bring into use the slots that came with a row."""
    clock[0].slots = max(clock[0].slots, rows.extents[row if rows.width < 0 else 0])
