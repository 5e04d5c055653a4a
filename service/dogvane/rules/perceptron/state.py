"""A perceptron's arrays."""

from typing import NamedTuple

from dogvane.jit.arrays import Floats, Record
from dogvane.rules.perceptron.update import Rate

# Columns of `factors`. The weights and the bias are those stored, over LENGTH. UNCHECKED counts the
# values that have gone into them since LENGTH was last computed from the vector itself.
BIAS, LENGTH, UNCHECKED, FACTORS = range(4)


class State(NamedTuple):
    clock: Record
    scores: Floats
    marks: Floats
    weights: Floats
    """[heads, slots]"""
    factors: Floats
    rate: Rate
