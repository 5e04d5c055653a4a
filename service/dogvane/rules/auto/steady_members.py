"""The eight steady members: logistic regressions on lines and curves, which hardly forget.

Each is an extended Kalman filter with a diagonal covariance. For a label y of ±1 that was given
the probability 1 − m, with c = m(1 − m) and d = 1 + c·Σ v·x², each weight w with variance v takes:

    w ← w + y·m·v·x / d        v ← v − c·(v·x)² / d + noise

Steps shrink as evidence grows, so a few odd labels cannot move what many have settled. The members
differ in their priors for lines and curves, and in their noise.
"""

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, unsigned
from dogvane.jit.lanes import Lanes, any_of, each, greater, lesser, load, store, where
from dogvane.rules.auto.blend import FROZEN, HELD_ROWS
from dogvane.rules.auto.curves import EDGES
from dogvane.rules.auto.scaler import CLIP
from dogvane.rules.auto.state import (
    FIRST_CELL,
    STEADY,
    STEADY_MISS,
    STEADY_VARIANCE,
    WEIGHT,
    ScaledRow,
    State,
)

LINE_PRIORS = np.array([3.0, 3, 20, 20, 100, 300, 100, 1000])
BIAS_PRIORS = np.array([100.0, 100, 200, 200, 500, 1000, 500, 1000])
"""Larger, so that the bias takes up a class's rarity. Spread over common values and buckets, it
would make a new value or a missing number look risky."""
CURVE_PRIORS = np.array([0.0, 3, 0.3, 20, 30, 300, 100, 100])
NOISES = np.array([1e-5, 1e-5, 1e-5, 1e-4, 1e-4, 1e-3, 1e-1, 1e-2])
"""What each step adds to a variance, where the classes are even."""
TAIL_PRIORS = np.array([100.0, 100, 30, 100, 300, 300, 300, 300])
"""Beyond the clip a line says nothing, so every member expects more of the curve there."""
_HIGHEST_RATE, _YOUTH_ROWS = 32.0, 65_536.0


def bucket_priors() -> Floats:
    """[BUCKETS, members]"""
    inner_edges = np.r_[EDGES[::-1], 0, 0, EDGES]
    return np.where(inner_edges[:, None] > CLIP, TAIL_PRIORS, CURVE_PRIORS)


@inline
def _margin_variance(state: State, head: int, row: ScaledRow, inputs: Floats) -> Lanes:
    """The variance of the members' margins on a row."""
    line, bend = each(0.0), each(0.0)
    for i in range(row.size):
        cell = state.cell_of[head, unsigned(row.slots[i] + 1)]
        line += load(state.steady, (cell, STEADY_VARIANCE)) * (inputs[i] * inputs[i])
    for i in range(row.curves):
        bend += load(state.curves, (head, state.buckets[i], STEADY_VARIANCE))
    return (line + bend) * (row.unit * row.unit)


@inline
def step(
    state: State, head: int, row: ScaledRow, inputs: Floats, target: tuple[float, ...]
) -> None:
    sign, weight, draw, variety = target
    miss = load(state.marks, (head, STEADY_MISS))
    # Most rows that are already predicted well are skipped, and the rest are weighted up. An old
    # model skips more, but fewer for a rare class, or where a word may still be new.
    sampling_rate = max(
        _YOUTH_ROWS / (state.clock[0].age + 1), 4.0 if row.size > row.curves + 1 else 0.5
    )
    chance = lesser(miss * (min(sampling_rate / variety, _HIGHEST_RATE) * weight), 1.0)
    if not any_of(chance > draw):
        return
    error = where(chance > draw, miss * weight / chance, 0.0)
    curvature = error * greater(1.0 - miss, 0.15 * miss)
    damping = row.unit / (1.0 + curvature * _margin_variance(state, head, row, inputs))
    push, shrink = sign * error * damping, curvature * damping * row.unit
    noise = where(chance > draw, load(NOISES, 0) * variety, 0.0)
    if state.hold[HELD_ROWS]:
        noise *= 1.0 - load(FROZEN, STEADY)
    for i in range(row.size):
        most = load(LINE_PRIORS, 0) if i < row.size - 1 else load(BIAS_PRIORS, 0)
        cell = state.cell_of[head, unsigned(row.slots[i] + 1)]
        if cell >= FIRST_CELL:
            variance = lesser(load(state.steady, (cell, STEADY_VARIANCE)) + noise, most)
            moved = variance * inputs[i]
            store(state.steady, (cell, WEIGHT), load(state.steady, (cell, WEIGHT)) + push * moved)
            store(
                state.steady,
                (cell, STEADY_VARIANCE),
                greater(variance - shrink * moved * moved, 0.0),
            )
    most = load(TAIL_PRIORS, 0)
    for i in range(row.curves):
        weights, variances = (
            (head, state.buckets[i], WEIGHT),
            (head, state.buckets[i], STEADY_VARIANCE),
        )
        variance = lesser(load(state.curves, variances) + noise, most)
        store(state.curves, weights, load(state.curves, weights) + push * variance)
        store(state.curves, variances, greater(variance - shrink * variance * variance, 0.0))
