"""What a refit teaches a rule, beside the rows themselves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats


class Lessons(NamedTuple):
    """One label and one weight for each row."""

    codes: NDArray[np.uint8]
    weights: Floats
    chances: Floats
    """For an open case, the chance that a label would have come by now; 1 for any other."""

    def take(self, places: NDArray[np.intp]) -> "Lessons":
        return Lessons(*(column[places] for column in self))  # type: ignore[arg-type]

    def weights_given(self, right: Floats | float) -> Floats:
        """The weights, if `right` is the probability that each open case ends with the default.

        `weights` has each open case at its chance F, which is exact where other labels are rare.
        No label is seen with the probability 1 − (1 − right) · F, and the factor here gives the
        log-loss the gradient of that likelihood.
        """
        unlabelled = 1 - (1 - right) * self.chances
        factors = np.where(self.chances < 1, right / np.maximum(unlabelled, 1e-9), 1.0)
        return self.weights * factors


class Prior(NamedTuple):
    """What the base model knows, as one linear model with curves."""

    lines: Floats
    """[heads, slots + 1], with the bias first."""
    curves: Floats
    """[heads, curves × BUCKETS]"""
    rows: int
    """How many it has learned."""
