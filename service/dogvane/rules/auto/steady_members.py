"""The eight steady members: logistic regressions on the lines and the curves, that hardly forget.

Each keeps a variance for every weight, as a Kalman filter does, so its steps shrink with the
evidence, and a few odd labels cannot move what many have settled. They differ in how large they
expect the weights of lines and of curves to be, and in how fast they let them change.
"""

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, unsigned
from dogvane.jit.lanes import Lanes, any_of, each, greater, lesser, load, store, where
from dogvane.rules.auto.curves import EDGES
from dogvane.rules.auto.scaler import CLIP
from dogvane.rules.auto.state import (
    DOUBT,
    FIRST_CELL,
    STEADY_BELIEF,
    WEIGHT,
    Marked,
    State,
)

LINE_PRIORS = np.array([3.0, 3, 20, 20, 100, 300, 100, 1000])
BIAS_PRIORS = np.array([100.0, 100, 200, 200, 500, 1000, 500, 1000])
"""Larger, so that the bias takes up a class's rarity. Spread over common values and buckets, it
would make a new value or a missing number look risky."""
CURVE_PRIORS = np.array([0.0, 3, 0.3, 20, 30, 300, 100, 100])
NOISES = np.array([1e-5, 1e-5, 1e-5, 1e-4, 1e-4, 1e-3, 1e-1, 1e-2])
"""What a variance regains at each step, where the classes are even."""
TAIL_PRIORS = np.array([100.0, 100, 30, 100, 300, 300, 300, 300])
"""Beyond the clip a line says nothing, so every member expects more of the curve there."""
_KEENEST, _YOUTH_ROWS = 32.0, 65_536.0


def bucket_priors() -> Floats:
    """[BUCKETS, members]"""
    inner_edges = np.r_[EDGES[::-1], 0, 0, EDGES]
    return np.where(inner_edges[:, None] > CLIP, TAIL_PRIORS, CURVE_PRIORS)


@inline
def _spread(state: State, head: int, row: Marked, inputs: Floats) -> Lanes:
    """The variance of the members' margins on a row."""
    line, bend = each(0.0), each(0.0)
    for i in range(row.size):
        cell = state.cell_of[head, unsigned(row.slots[i] + 1)]
        line += load(state.steady, (cell, DOUBT)) * (inputs[i] * inputs[i])
    for i in range(row.curves):
        bend += load(state.curves, (head, state.buckets[i], DOUBT))
    return (line + bend) * (row.unit * row.unit)


@inline
def step(state: State, head: int, row: Marked, inputs: Floats, lesson: tuple[float, ...]) -> None:
    sign, weight, luck, variety = lesson
    miss = load(state.marks, (head, STEADY_BELIEF))
    # A row that was expected teaches little. It is taken only by chance, and then with more weight.
    # An old model is more choosy, but less so for a rare class, or where a word may still be new.
    keenness = max(
        _YOUTH_ROWS / (state.clock[0].age + 1), 4.0 if row.size > row.curves + 1 else 0.5
    )
    chance = lesser(miss * (min(keenness / variety, _KEENEST) * weight), 1.0)
    if not any_of(chance > luck):
        return
    error = where(chance > luck, miss * weight / chance, 0.0)
    curve = error * greater(1.0 - miss, 0.15 * miss)
    damping = row.unit / (1.0 + curve * _spread(state, head, row, inputs))
    push, shrink = sign * error * damping, curve * damping * row.unit
    noise = where(chance > luck, load(NOISES, 0) * variety, 0.0)
    for i in range(row.size):
        most = load(LINE_PRIORS, 0) if i < row.size - 1 else load(BIAS_PRIORS, 0)
        cell = state.cell_of[head, unsigned(row.slots[i] + 1)]
        if cell >= FIRST_CELL:
            doubt = lesser(load(state.steady, (cell, DOUBT)) + noise, most)
            moved = doubt * inputs[i]
            store(state.steady, (cell, WEIGHT), load(state.steady, (cell, WEIGHT)) + push * moved)
            store(state.steady, (cell, DOUBT), doubt - shrink * moved * moved)
    most = load(TAIL_PRIORS, 0)
    for i in range(row.curves):
        weights, doubts = (head, state.buckets[i], WEIGHT), (head, state.buckets[i], DOUBT)
        doubt = lesser(load(state.curves, doubts) + noise, most)
        store(state.curves, weights, load(state.curves, weights) + push * doubt)
        store(state.curves, doubts, doubt - shrink * doubt * doubt)
