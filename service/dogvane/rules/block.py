"""What a rule's compiled steps are given and fill in, and how scores become a predicted class.

A *slot* is the place of one weight: a numeric feature, a category's value, a word or a hash bucket.
A *head* is one weight vector: a binary model has one, any other has one for each class.
A row's *marks* are the scores of the rule's members, which a late label is later compared with.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Singles, Slots
from dogvane.jit.compiler import inline, part
from dogvane.jit.lanes import WIDTH, greater, lesser

SPAN_ROWS = 64
BUCKETS = 48
"""Of the curve that a rule may have for each number."""

CLOCK = np.dtype([(name, np.int64) for name in ("age", "slots", "heads", "longest")])
"""`age` counts the rows behind the weights, so a rollback rewinds it. `slots` and `heads` are those
in use as of the last row learned, which may be fewer than the batch in hand will bring.
`longest` is the most values in a row so far."""


class Task(NamedTuple):
    """The settings that every rule needs."""

    many: bool
    """Whether there is a head for each class."""
    bias: float
    """1, or 0 for a model without one."""
    positive: int
    """With many heads, the positive class, or −1."""
    cut: float
    """The threshold, as a logit."""


SERVED = np.dtype([(name, np.int64) for name in ("chosen", "first_head", "heads", "fresh", "lag")])
"""The prediction that was given out for a row whose label came later. `chosen` is its class, or −1
if there was none. Its scores and marks take `heads` rows from `first_head` on. `lag` counts the
versions since then, and `fresh` is 0 if a rollback has replaced the weights that made it."""


class Answers(NamedTuple):
    """The labels of some rows, and what was predicted earlier for those whose label is late."""

    codes: NDArray[np.uint8]
    weights: Floats
    """Empty if all are 1."""
    served: Record
    """One SERVED record for each row, or empty if no label is late."""
    scores: Floats
    marks: Floats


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
    buckets: Slots
    """Which bucket of its curve each input is in, or −1. A rule with no curves leaves it."""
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
    """An empty trace that can hold `cells` values."""
    return Trace(
        np.empty(SPAN_ROWS, np.uint8),
        np.empty(SPAN_ROWS, np.float32),
        np.zeros(SPAN_ROWS, np.bool_),
        np.zeros(SPAN_ROWS + 1, np.int64),
        np.empty(cells, np.int32),
        np.empty(cells, np.int32),
        np.empty(cells + WIDTH),
    )


@inline
def weight_of(answers: Answers, row: int) -> float:
    weight: float = answers.weights[row] if len(answers.weights) else 1.0
    return weight


@inline
def was_served_too_early(answers: Answers, row: int, age: int) -> bool:
    """Whether a row was predicted before the model had learned a quarter of its rows.

    Where labels take a month, the first month's marks were all made before any had come.
    """
    return bool(4 * answers.served[row].lag > 3 * age)


@inline
def admit(clock: Record, rows: Rows, row: int) -> None:
    """Start to use any slots that were first seen in this row."""
    clock[0].slots = max(clock[0].slots, rows.extents[row if rows.width < 0 else 0])


NO_CLASS = 255
LARGEST_LOGIT = 16.0


@inline
def bounded(logit: float) -> float:
    result: float = greater(lesser(logit, LARGEST_LOGIT), -LARGEST_LOGIT)
    return result


@part
def best_of(scores: Floats, heads: int, but: int) -> int:
    """The head with the highest score, other than `but`."""
    best = NO_CLASS
    for head in range(heads):
        if head != but and (best == NO_CLASS or scores[head] > scores[best]):
            best = head
    return best


@part
def odds_among(scores: Floats, heads: int, chosen: int) -> float:
    """The log-odds of one class under the softmax of the scores."""
    if chosen >= heads:
        return -LARGEST_LOGIT
    others = 0.0
    for head in range(heads):
        if head != chosen:
            others += math.exp(lesser(scores[head] - scores[chosen], 100.0))
    return bounded(-math.log(others))


@inline
def odds_of(task: Task, scores: Floats, heads: int, chosen: int) -> float:
    if task.many:
        return odds_among(scores, heads, chosen)
    return bounded(scores[0] * (2.0 * chosen - 1.0))


@inline
def choose(task: Task, scores: Floats, heads: int) -> int:
    """The class to predict, given the threshold."""
    if not task.many:
        return int(bounded(scores[0]) >= task.cut)
    refused = -1
    if task.cut != 0 and 0 <= task.positive < heads:
        if odds_among(scores, heads, task.positive) >= task.cut or heads == 1:
            return task.positive
        refused = task.positive
    return best_of(scores, heads, refused)


State = Any
"""A NamedTuple of a rule's own arrays and numbers. Three of its fields are read by the model:

clock   the record that the rule was made with
scores  [heads]: each head's score for the row in hand
marks   [heads, at least `kept_marks`]: what a prediction keeps, to be judged by later
"""


@inline
def _nothing_beyond(state: State, renewed: bool) -> tuple[float, float]:
    return 0.0, 0.0


@inline
def _no_bends(state: State, into: Singles) -> None:
    pass


class Steps(NamedTuple):
    learn: Callable[[State, Task, Span], None]
    """Predict each row, note that in the trace, then learn it, and keep the clock."""
    score: Callable[[State, Task, Rows, int], None]
    """Fill `scores` and `marks` for one row, and learn nothing."""
    explain: Callable[[State, Task, Rows, int, int], int]
    """Count a row's slots into `rows.places`, with their shares of a head's score in `inputs`."""
    direction: Callable[[State, int, Floats, Floats], None]
    """Write the weights to publish, [heads, slots] for so many slots, and the biases."""
    steady_direction: Callable[[State, int, Floats, Floats], None]
    """The same for the drift detector, which needs weights that never jump."""
    bends: Callable[[State, Singles], None] = _no_bends
    """Write the curves of the first slots into the first lane of [heads, slots, BUCKETS, lanes]."""
    turn_beyond: Callable[[State, bool], tuple[float, float]] = _nothing_beyond
    """The share of the score that is beyond its linear part, and that part's cosine with the
    reference. With True, that part as it stands first becomes the reference."""
