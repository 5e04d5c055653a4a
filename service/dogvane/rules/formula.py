"""A rule's score as plain numbers, from which a program with no dogvane in it can compute the same.

Without `scaling`, a head's score is Σ weight·x + bias, over the values x that a row has. With it:

    raw   = (x − centre)·gain + shift                      for a number whose scale is known
    z     = raw, clipped to ±clip;  or novel·sign(x)       for one whose scale is not
    z     = x, clipped to ±clip                            for a value, a word or a hashed number
    size  = Σ z² + bias_squared                            over all of these, never-seen ones too
    score = (Σ weight·z + Σ curve(raw) + bias) / √(own·size + (1 − own)·usual_size)

The score is 0 where `size` is at most 1e-20, but for what `extras` adds to it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Slots


class Scaling(NamedTuple):
    known: NDArray[np.bool_]
    """[slots], as are the next five."""
    centre: Floats
    gain: Floats
    shift: Floats
    low: Floats
    high: Floats
    """The range of the values so far, which scoring does not need."""
    novel: float
    clip: float
    bias_squared: float
    own: float
    usual_size: float


class Curves(NamedTuple):
    """With k of the n `edges` at or below |raw|, the bucket is n + 1 + k, or n − k if raw < 0."""

    slots: Slots
    """Of the numbers that have a curve."""
    edges: Floats
    weights: Floats
    """[heads, curves, 2n + 2]"""


class Extra(NamedTuple):
    """Both are [heads]. `scaled` is added to the sum of the weights, and `plain` to the score."""

    scaled: Floats
    plain: Floats


class ExtraWeights(NamedTuple):
    """Each is keyed by the slot of a feature."""

    missing: dict[int, Extra]
    """Counts once if the row has no number, value or word of the feature."""
    unseen: dict[int, Extra]
    """Counts for each of the feature's values and words that has no slot."""
    codes: dict[int, dict[int, Floats]]
    """What each head's score gains where the number has exactly this value."""


class Formula(NamedTuple):
    weights: Floats
    """[heads, slots]"""
    biases: Floats
    scaling: Scaling | None = None
    curves: Curves | None = None
    extras: ExtraWeights | None = None
