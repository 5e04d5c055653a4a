"""The arrays that the kernels work on, and where each quantity lies in them.

A *slot* is the place of one weight: a numeric feature, a category's value, a word or a hash bucket.
A *head* is one weight vector: a binary model has one, any other has one for each class.
Every array has room for more slots than are in use, to a multiple of eight, and that room holds
what a new slot starts with.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record
from dogvane.jit.compiling import inline

AUTO, NORMALIZED, STANDARD = range(3)
BY_WIDTH, GIVEN, PINNED = range(3)
NO_CLASS = 255
LARGEST_LOGIT = 16.0

# Columns of `Learner.marks`. The first TOKEN_MARKS of them are kept for a late label.
NOW, MEAN, SCORE, PROBABILITY, SPREAD, BELIEF, MARKS = 0, 8, 16, 17, 24, 32, 40
TOKEN_MARKS = 17

# Columns of `Learner.members`, after NOW and MEAN.
VARIANCE, MEMBER_COLUMNS = 16, 24

CLOCK = np.dtype(
    [(name, np.int64) for name in ("age", "slots", "heads", "longest", "work", "swept_at")]
)
"""`age` counts the rows behind the weights, so a rollback rewinds it. `slots` and `heads` are those
in use as of the last row learned, which may be fewer than the batch in hand will bring.
`longest` is the most values in a row so far; `work` counts those since the last sweep."""

RECENT = np.dtype(
    [
        (name, np.int64)
        for name in ("next", "filled", "since_turn", "primed", "leader", "previous", "missed")
    ]
)
"""`next` and `filled` are the ring's. `primed`: whether `earlier` is from the last window's end.
`leader` and `previous` are the baselines' guesses; `missed` counts mistakes for the detector."""

LIFE = np.dtype([(name, np.int64) for name in ("samples", "mistakes", "points", "stride")])


class Tuning(NamedTuple):
    """The settings, as the kernels need them."""

    rule: int
    many: bool
    """Whether there is a head for each class."""
    bias: float
    """1, or 0 for a model without one."""
    eta: float
    anneal_after: float
    anneal_power: float
    anneal_floor: float
    positive: int
    """With many heads, the positive class, or −1."""
    cut: float
    """The threshold, as a logit."""
    reference: int
    plane: bool
    """Whether the first two slots are features, so that with only those an angle has a sign."""
    sensitivity: float


class Learner(NamedTuple):
    """All that a prediction depends on. The arrays of the other rules are empty."""

    clock: Record
    marks: Floats
    """[heads, MARKS]: what each head made of the row in hand. Not state."""
    weights: Floats
    """[heads + 1, slots], for the plain rules. The last row is spare, for trying a step."""
    factors: Floats
    """[heads, ...]: what a head keeps besides its slots; see `plain` and `bank`."""
    members: Floats
    """[heads, 1 + slots, MEMBER_COLUMNS], for `auto`. The bias comes first."""
    covariance: Floats
    jury: Floats
    scaler: Floats
    usual: Floats


class Watch(NamedTuple):
    """All that is measured about a learner."""

    recent: Record
    life: Record
    outcomes: NDArray[np.uint32]
    """[window], a ring: the truth, the prediction, and each baseline's, a byte each."""
    odds: NDArray[np.float32]
    """[window]: the log-odds that the prediction gave to the truth."""
    class_counts: NDArray[np.int64]
    direction: Floats
    """[heads, slots]: the weights as last worked out, at any length. Not state."""
    biases: Floats
    reference: Floats
    """[slots], from the settings. Not state."""
    anchor: Floats
    """[heads, slots]: the weights that the angle is measured from, once `turns` says so."""
    earlier: Floats
    """[heads, slots]: the weights when the last full window ended."""
    turns: Floats
    """[heads, 3]: ANCHORED, ROTATION and ANGLE. −9 is an angle that is not defined."""
    history: Floats
    """[points, 5]: the sample, the angle and the three rolling errors."""
    drift: Floats


ANCHORED, ROTATION, ANGLE = range(3)
UNDEFINED = -9.0


class Answers(NamedTuple):
    """The labels of some rows, and what was predicted earlier for those whose label is late."""

    codes: NDArray[np.uint8]
    weights: Floats
    """Empty if all are 1."""
    served: NDArray[np.int64]
    """[rows, 4] or empty: SERVED_CLASS (−1 if none was), SERVED_AT, SERVED_HEADS, SERVED_FRESH."""
    marks: Floats
    """[..., TOKEN_MARKS]: a row has SERVED_HEADS of these, from SERVED_AT on."""


SERVED_CLASS, SERVED_AT, SERVED_HEADS, SERVED_FRESH = range(4)

Span = tuple[Rows, Answers, int, int, NDArray[np.uint8]]
"""The rows from one number to another, and room for the class that is predicted for each."""


@inline
def weight_of(answers: Answers, row: int) -> float:
    weight: float = answers.weights[row] if len(answers.weights) else 1.0
    return weight


@inline
def admit(learner: Learner, rows: Rows, row: int) -> None:
    """Bring into use the slots that came with a row."""
    clock = learner.clock[0]
    clock.slots = max(clock.slots, rows.extents[row if rows.width < 0 else 0])
