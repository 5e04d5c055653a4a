"""Reading a row, whichever form it has."""

from dogvane.core.kernels.compiling import inline
from dogvane.core.kernels.lanes import Lanes, load_some, prefetch
from dogvane.core.kernels.layout import Answers, Learner, Rows

AHEAD = 1024


@inline
def bounds_of(rows: Rows, row: int) -> tuple[int, int, int]:
    """Where a row's values start, where its slots start, and how many it has."""
    if rows.width >= 0:
        return row * rows.width, 0, rows.width
    start = rows.starts[row]
    return start, start, rows.starts[row + 1] - start


@inline
def value_at(rows: Rows, at: int) -> float:
    value: float = rows.doubles[at] if len(rows.doubles) else rows.singles[at]
    return value


@inline
def values_at(rows: Rows, at: int, count: int) -> Lanes:
    """Eight values of a dense row, with zeros past its end."""
    # Each mispredicted branch stops the CPU from reading ahead by itself.
    if len(rows.doubles):
        prefetch(rows.doubles, at + AHEAD)
        return load_some(rows.doubles, at, count)
    prefetch(rows.singles, at + AHEAD)
    return load_some(rows.singles, at, count)


@inline
def weight_of(answers: Answers, row: int) -> float:
    weight: float = answers.weights[row] if len(answers.weights) else 1.0
    return weight


@inline
def admit(learner: Learner, rows: Rows, row: int) -> None:
    """Bring into use the slots that came with a row."""
    clock = learner.clock[0]
    clock.slots = max(clock.slots, rows.extents[row if rows.width < 0 else 0])
