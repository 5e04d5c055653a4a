"""The arrays of `auto`.

A *cell* holds one weight of one head, for all the members. It is allotted when the weight is first
learned, so that memory follows what was seen. A *place* is a slot plus one: place 0 is the bias.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Record, Singles, Slots
from dogvane.rules.auto.effects import Effects

# The members stand in three vectors of eight: in `marks`, and in each row of `blend`.
NOW, MEAN, STEADY, MEMBERS = 0, 8, 16, 24
# Further columns of `marks`: the probability given to the wrong side.
FAST_MISS, STEADY_MISS, MARKS = 24, 32, 40

# Columns of `fast`, after NOW and MEAN; and of `steady` and `curves`.
VARIANCE, FAST_COLUMNS = 16, 24
WEIGHT, STEADY_VARIANCE, STEADY_COLUMNS = 0, 8, 16

BLANK, BLANK_BIAS, FIRST_CELL = range(3)
"""The first two cells stand for all weights that have yet to be learned, and never change."""

COUNTS = np.dtype([(name, np.int64) for name in ("cells", "curves", "work", "swept_at", "run")])
"""`work` counts the values since the last sweep, and `run` the labels in a row that were alike."""


SAVED_FIELDS = ("slot", "streak", "regular", "samples", "coding", "codes", "repeats")
FEATURE = np.dtype(
    [(name, np.int64) for name in (*SAVED_FIELDS, "stamp", "new_stamp")] + [("terms", np.float64)]
)
"""A feature's `streak` rises while it is in most sampled rows, until it is `regular`. From then on
its absence counts as missing. `codes` and `repeats` count its values and their recurrences, and
`terms` is its mean number of values or words in a row. The stamps mark the last row that had the
feature, and that had a new value of it."""

TOTALS = np.dtype(
    [(name, np.int64) for name in ("features", "regular", "last_regular", "numbers", "awake")]
    + [(name, np.int64) for name in ("codes", "most_codes", "active", "stamp")]
)
"""`last_regular` is the highest slot of a regular feature, plus one. `numbers` counts the features
that may be codes, and `awake` those that are looked up on every row."""


class Extras(NamedTuple):
    """See `extras`. A model that a release before 0.3 created has no features here."""

    totals: Record
    feature_of: Slots
    """[slots]: the position in `features` of the feature that has this slot, or −1."""
    features: Record
    usual: Floats
    """[heads, features, USUAL_COLUMNS]"""
    odds: Floats
    """Scratch: the classes' odds for the row in hand, with a feature and without it."""
    effects: Effects


class State(NamedTuple):
    clock: Record
    counts: Record
    steady_only: bool
    scores: Floats
    marks: Floats
    """[heads + 1, MARKS]. The last row is spare."""
    cell_of: Slots
    """[heads, places]"""
    cell_heads: NDArray[np.uint8]
    fast: Floats
    """[cells, FAST_COLUMNS]"""
    factors: Floats
    covariance: Floats
    steady: Singles
    """[cells, STEADY_COLUMNS]"""
    curve_of: Slots
    """[slots]: −1 where there is none."""
    reach: Slots
    """[2, curves and a vector more]: the lowest and the highest bucket that each has met."""
    curves: Singles
    """[heads, curves × BUCKETS, STEADY_COLUMNS]"""
    buckets: Slots
    """Room for those of the row in hand."""
    blend: Floats
    scaler: Floats
    usual: Floats
    runs: Floats
    hold: Floats
    """What the last refit has fixed. `blend` names its entries."""
    extras: Extras


class ScaledRow(NamedTuple):
    """A row that has been scaled and scored. Its values are in `rows.inputs`, the bias last."""

    slots: Slots
    size: int
    unit: float
    """What brings its length near 1."""
    squared: float
    curves: int
    """How many of `buckets` it has."""
    known_slots: int
    """How many slots the model had before this row."""
    tracked: bool
    """Whether it is in the sample that `extras` measures."""
