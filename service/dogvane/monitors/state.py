"""The monitors' arrays, and where each quantity lies in them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Record

BY_WIDTH, GIVEN, PINNED = range(3)

RECENT = np.dtype(
    [
        (name, np.int64)
        for name in ("next", "filled", "since_turn", "primed", "leader", "previous", "missed")
    ]
)
"""`next` and `filled` are the ring's. `primed`: whether `earlier` is from the last window's end.
`leader` and `previous` are the baselines' guesses; `missed` counts mistakes for the detector."""

LIFE = np.dtype([(name, np.int64) for name in ("samples", "mistakes", "points", "stride")])


class Aim(NamedTuple):
    """The settings, as the monitors need them."""

    reference: int
    plane: bool
    """Whether the first two slots are features, so that with only those an angle has a sign."""
    sensitivity: float
    shown: int
    """The head whose angle goes into the history."""
    watched_slots: int
    """The drift detector sees the slots that came first, which are the common ones."""


class Watch(NamedTuple):
    """All that is measured about a model."""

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


def measured(angle: float) -> float | None:
    return None if angle == UNDEFINED else float(angle)
