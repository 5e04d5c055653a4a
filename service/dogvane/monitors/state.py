"""The monitors' arrays, and where each quantity lies in them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Record, Singles

AUTOMATIC, GIVEN, PINNED = range(3)
"""Where the reference of the angles comes from: the model's youth, a setting, or a patch."""

RECENT = np.dtype(
    [
        (name, np.int64)
        for name in ("next", "filled", "since_turn", "primed", "leader", "previous", "missed")
    ]
)
"""`next` and `filled` are the ring's. `primed`: whether `earlier` is from the last window's end.
`leader` and `previous` are the baselines' guesses; `missed` counts mistakes for the detector."""

LIFE = np.dtype([(name, np.int64) for name in ("samples", "mistakes", "points", "stride")])


class MonitorOptions(NamedTuple):
    """The settings, as the monitors need them."""

    reference: int
    plane: bool
    """Whether the first two slots are features, so that with only those an angle has a sign."""
    sensitivity: float
    shown: int
    """The head whose angle goes into the history."""
    watched_slots: int
    """The drift detector sees the slots that came first, which are the common ones."""


class Copies(NamedTuple):
    """Frozen copies of the weights, side by side in the lanes of a vector, and their scores."""

    notes: Floats
    """[NOTES]: see `copies`."""
    weights: Floats
    """[heads, slots, 8], each at length 1: LIVE, REFERENCE, and the past from FIRST_PAST on."""
    bends: Singles
    """[heads, slots, BUCKETS, 8]: the curves that go with those weights, for the first slots."""
    scales: Floats
    """[heads, 8]: what brought each lane's weights to length 1. Its bends are multiplied by it."""
    sums: Floats
    """[heads, 4, 8]: the count, sum, squares and products with LIVE of this block's scores."""
    moments: Floats
    """[4, 8]: the same about their means, over all heads, fading from block to block. In the
    products, each block's live scores are brought to the copy's scale."""
    margins: Floats
    """[classes, stages, sums, 8]: see `drift.margin`."""
    rare: NDArray[np.uint32]
    """[classes]: 1 for those of which every row is scored."""


LIVE, REFERENCE, FIRST_PAST = range(3)


class MonitorState(NamedTuple):
    """All that is measured about a model."""

    calibrated: bool
    """Whether the rule scales its numbers, and its scores are log-odds."""
    recent: Record
    life: Record
    outcomes: NDArray[np.uint32]
    """[window], a ring: the truth, the prediction, and each baseline's, a byte each."""
    odds: NDArray[np.float32]
    """[window]: the log-odds that the prediction gave to the truth, or the margin on its side."""
    class_counts: NDArray[np.int64]
    ranks: NDArray[np.float32]
    """[2, bins]: see `ranking`."""
    recalls: Floats
    """[classes + 1, 4]: see `class_weights`."""
    sizes: Floats
    """[slots, 2]: see `sizes`. Empty for a rule that scales its numbers."""
    presence: Singles
    """[slots, 2]: see `presence`."""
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
    """One row for each point. `window` names the columns."""
    ranked: Singles
    """Scratch, with the shape of `ranks`."""
    drift: Floats
    copies: Copies


ANCHORED, ROTATION, ANGLE = range(3)
UNDEFINED = -9.0


def measured(angle: float) -> float | None:
    return None if angle == UNDEFINED else float(angle)
