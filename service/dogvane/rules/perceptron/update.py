"""The perceptron's update, for a sample x of class t that was predicted as y (both 0 or 1):

    w ← w + η(t − y)x        the rule `standard`
    w ← w / ‖w‖              and then, the rule `normalized`

The first is Rosenblatt's (1958). The second is analysed in Venema, "Geometric ergodicity of the
normalized perceptron algorithm" (2015), which credits it to Burton, Dehling and Venema (1997).

The vector is held as `w / length`, with the bias as its last weight. Up to eight features `length`
stays 1, and the arithmetic is exactly as written. A longer vector is not divided each time: its
length is noted, and the next step is multiplied by it.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from dogvane.jit.arrays import Floats, Record
from dogvane.jit.compiler import inline

SHORTEST = 1e-150
"""A step to a shorter vector is skipped: its squares are lost, and with them its direction."""
LEAST_LENGTH, LARGEST_LENGTH = 1e-3, 1e30


class Rate(NamedTuple):
    eta: float
    anneal_after: float
    anneal_power: float
    anneal_floor: float
    normalized: bool


class Arithmetic(NamedTuple):
    """On vectors that lie in some place: in registers, or in memory."""

    plus: Callable[[Any, float, Any], Any]
    """w + step·x"""
    squares: Callable[[Any], float]
    over: Callable[[Any, float], Any]
    """w / length"""


@inline
def step_size(rate: Rate, age: int, weight: float, t: int) -> float:
    """η(t − y) for a mistake, where y is 1 − t."""
    eta = rate.eta
    if rate.anneal_after != 0:
        eta = max(
            rate.anneal_floor, eta * math.pow(1 + age / rate.anneal_after, -rate.anneal_power)
        )
    return eta * weight * (2.0 * t - 1.0)


def update_with(arithmetic: Arithmetic) -> Callable[..., tuple[Any, float, float]]:
    plus, squares, over = arithmetic

    @inline
    def update(
        held: tuple[Any, float, float],
        step: float,
        sample: tuple[Any, float],
        normalized: bool,
        exact: bool,
        norm: float,
    ) -> tuple[Any, float, float]:
        """`norm` is the length after the step, if the caller knows it, and else 0."""
        (w, bias, length), (x, bias_input) = held, sample
        step *= length
        w, new_bias = plus(w, step, x), bias + step * bias_input
        if not normalized:
            return w, new_bias, length
        if norm == 0:
            norm = math.sqrt(squares(w) + new_bias * new_bias)
        if not norm > SHORTEST:
            # Nothing was rounded on the way to zero, so nothing is on the way back.
            return plus(w, -step, x), bias, length
        if exact or not LEAST_LENGTH < norm < LARGEST_LENGTH:
            return over(w, norm), new_bias / norm, 1.0
        return w, new_bias, norm

    return update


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
