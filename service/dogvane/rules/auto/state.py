"""The arrays of `auto`."""

from typing import NamedTuple

from dogvane.jit.arrays import Floats, Record

# Columns of `marks`. The first KEPT_MARKS of them are kept for a late label.
NOW, MEAN, SPREAD, BELIEF, MARKS = 0, 8, 24, 32, 40
KEPT_MARKS = 16

# Columns of `members`, after NOW and MEAN.
VARIANCE, MEMBER_COLUMNS = 16, 24


class State(NamedTuple):
    clock: Record
    scores: Floats
    marks: Floats
    factors: Floats
    members: Floats
    """[heads, 1 + slots, MEMBER_COLUMNS]. The bias comes first."""
    covariance: Floats
    blend: Floats
    scaler: Floats
    usual: Floats
