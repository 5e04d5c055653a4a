"""The eight fast members, one in each lane, and their running means. They have no curves.

Lanes 0 to 4 ("chains") are normalized perceptrons with a margin, which forget at a steady rate and
so follow a changing world. When a row's margin is too small, for a label y of ±1:

    w ← (w + η·y·x) / max(‖w + η·y·x‖, √(1 + η²))

A chain is never lengthened, since that would magnify directions that no row tests, such as raising
all of a category's values and lowering the bias. Its weights are SCALE times those stored, so that
normalizing costs nothing, and a sparse row costs only its own slots.

Lanes 5 to 7 ("filters") use the Kalman update of `steady_members`, and so learn a rare feature from
few rows. Lane 7 also keeps the covariances of the first slots, for features that are correlated.
"""

import math

import numpy as np

from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.jit.lanes import (
    LANE,
    WIDTH,
    Lanes,
    any_of,
    each,
    greater,
    lane,
    lesser,
    load,
    root,
    store,
    where,
)
from dogvane.rules.auto.state import FAST_MISS, FIRST_CELL, MEAN, NOW, VARIANCE, ScaledRow, State

# Columns of `factors`. SQUARED is a chain's squared length.
SCALE, STEPS, SQUARED, FACTORS = 0, 8, 16, 24

CHAINS, JOINT = 5, 7
WATCHED = 2
"""The chain whose mean the drift detector watches."""
RATES = np.array([1 / 128, 1 / 32, 1 / 8, 1 / 8, 1 / 4, 0, 0, 0])
GAPS = np.array([1, 1, 1, 0, 0.5, 0, 0, 0])
FIRST_BIAS = -1e-3
"""Just enough for a model that has learned nothing to say no."""
PRIORS = np.array([1.0, 1, 1, 1, 1, 20, 3, 150])
NOISES = np.array([0, 0, 0, 0, 0, 1, 1e-4, 0])
"""The process noise: each step adds this to a variance, which is how a filter forgets."""
JOINT_NOISE = 3e-3
LARGEST_VARIANCE = 1000.0
LONGEST_STEP = 4.0
JOINT_PLACES = 40
MEAN_ROWS = np.array([4096.0, 256, 256, 256, 256, 256, 4096, 4096])
"""The slow learners' means are long, to average out noisy labels; but never beyond a third of the
model's life, or the first guesses would linger in them."""


@inline
def _margin_variance(state: State, head: int, row: ScaledRow, inputs: Floats) -> Lanes:
    """The variance of the filters' margins on a row."""
    spread = each(0.0)
    for i in range(row.size):
        cell = state.cell_of[head, unsigned(row.slots[i] + 1)]
        spread += load(state.fast, (cell, VARIANCE)) * (inputs[i] * inputs[i])
    return spread * (row.unit * row.unit) + load(NOISES, 0)


@part
def _joint_step(
    cells: tuple[Floats, Slots],
    covariance: Floats,
    moves: Floats,
    row: tuple[Slots, Floats, int, float],
    surprise: tuple[float, float, float, float],
) -> float:
    """Step the places that have covariances. Gives the variance of the row's whole margin."""
    (fast, cell_of), (slots, inputs, count, unit) = cells, row
    (error, curvature, spread, noise), used = surprise, len(cell_of)
    for j in range(0, used, WIDTH):
        move = each(0.0)
        for i in range(count):
            if slots[i] + 1 < JOINT_PLACES:
                move += load(covariance, (slots[i] + 1, j)) * inputs[i]
        store(moves, j, move * unit)
    for i in range(count):
        if slots[i] + 1 < JOINT_PLACES:
            spread += moves[slots[i] + 1] * inputs[i] * unit
    spread = max(spread, 0.0)
    damping = 1 / (1 + curvature * spread)
    # Both factors carry the root, so that the matrix stays symmetric to the last bit.
    shrink = math.sqrt(curvature * damping)
    for j in range(used):
        if cell_of[j] >= FIRST_CELL:
            fast[cell_of[j], NOW + JOINT] += error * damping * moves[j]
    for j in range(0, used, WIDTH):
        move = load(moves, j) * shrink
        for k in range(used):
            store(covariance, (k, j), load(covariance, (k, j)) - move * (moves[k] * shrink))
    for j in range(used):
        if covariance[j, j] < PRIORS[JOINT]:
            covariance[j, j] += noise
    return spread


@inline
def _step_chains(state: State, head: int, row: ScaledRow, sign: float, weight: float) -> Lanes:
    """Shorten the chains that step on this row. Gives what they add for each unit of input."""
    factors, margin = state.factors, load(state.marks, (head, NOW))
    steps, scale = load(factors, (head, STEPS)), load(factors, (head, SCALE))
    rate = greater(load(RATES, 0), 1.0 / root(steps + 1.0))
    stepping = (load(LANE, 0) < CHAINS) & (sign * margin <= load(GAPS, 0) * rate)
    if not any_of(stepping):
        return each(0.0)
    move, size = lesser(rate * weight, LONGEST_STEP) * sign, row.squared * row.unit * row.unit
    squared = load(factors, (head, SQUARED)) + move * (2.0 * margin + move * size)
    divisor = greater(squared, 1.0 + move * move)
    squared = where(stepping, greater(squared, 0.0) / divisor, load(factors, (head, SQUARED)))
    store(factors, (head, SCALE), where(stepping, scale / root(divisor), scale))
    store(factors, (head, STEPS), where(stepping, steps + 1.0, steps))
    store(factors, (head, SQUARED), squared)
    return where(stepping, move * row.unit / scale, 0.0)


@inline
def step(
    state: State, head: int, row: ScaledRow, inputs: Floats, target: tuple[float, ...]
) -> None:
    fast, marks, unit, lanes = state.fast, state.marks, row.unit, load(LANE, 0)
    sign, weight, draw, variety = target
    push = _step_chains(state, head, row, sign, weight)

    # To save time, the filters skip most rows that they already predict well, and more of them as
    # they age. The rows that they keep are weighted up, so that the result is unbiased.
    miss, youth = load(marks, (head, FAST_MISS)), 16384 / (state.clock[0].age + 64)
    sampling_rate = max(youth * 32, 8.0 if row.size > row.curves + 1 else 1.0) / variety
    sampling_rate = where(lanes == JOINT, max(youth, 0.25), min(sampling_rate, 128.0))
    chance = lesser(miss * sampling_rate * weight, 1.0)
    taking = (lanes >= CHAINS) & (chance > draw)
    if not any_of(taking):
        for i in range(row.size if any_of(push * sign > 0.0) else 0):
            cell = state.cell_of[head, unsigned(row.slots[i] + 1)]
            if cell >= FIRST_CELL:
                store(fast, (cell, NOW), load(fast, (cell, NOW)) + push * inputs[i])
        return
    error = where(taking, miss * weight / chance, 0.0)
    # The loss is almost straight where a filter was sure and wrong, so its curvature has a floor.
    curvature = error * greater(1.0 - miss, 0.15 * miss)
    spread = _margin_variance(state, head, row, inputs)
    if lane(error, JOINT) > 0:
        used = min(state.clock[0].slots + 1, JOINT_PLACES)
        noise = JOINT_NOISE * variety
        surprise = (sign * lane(error, JOINT), lane(curvature, JOINT), lane(spread, JOINT), noise)
        cells, values = (fast, state.cell_of[head, :used]), (row.slots, inputs, row.size, unit)
        # The spare row of `marks` is as long as the covariance is wide.
        whole = _joint_step(cells, state.covariance[head], marks[-1], values, surprise)
        spread = where(lanes == JOINT, whole, spread)

    damping = unit / (1.0 + curvature * spread)
    push += sign * error * damping
    shrink, regained = curvature * damping * unit, where(taking, load(NOISES, 0), 0.0)
    for i in range(row.size):
        cell = state.cell_of[head, unsigned(row.slots[i] + 1)]
        if cell >= FIRST_CELL:
            variance = lesser(load(fast, (cell, VARIANCE)) + regained, LARGEST_VARIANCE)
            moved = variance * inputs[i]
            store(fast, (cell, NOW), load(fast, (cell, NOW)) + push * moved)
            store(fast, (cell, VARIANCE), greater(variance - shrink * moved * moved, 0.0))


@part
def sweep(state: State) -> None:
    """Update the means, and recompute each chain's length so that rounding errors cannot build up.

    This touches every cell, so it waits until the rows since the last sweep have cost as much.
    """
    clock, counts, fast, factors = state.clock[0], state.counts[0], state.fast, state.factors
    due = counts.work * clock.heads >= counts.cells
    for head in range(clock.heads):
        due |= any_of(load(factors, (head, SCALE)) < 1e-60)
    if not due:
        return
    span = lesser(load(MEAN_ROWS, 0), max(clock.age / 3, 256.0))
    share = lesser((clock.age - counts.swept_at) / span, 0.5)
    counts.work, counts.swept_at = 0, clock.age
    for head in range(clock.heads):
        store(factors, (head, SQUARED), 0.0)
    # A head's sum stays in registers while the cells are its own, as all are in a binary model.
    owner, squares = widened(0), each(0.0)
    for cell in range(FIRST_CELL, counts.cells):
        if state.cell_heads[cell] != owner:
            store(factors, (owner, SQUARED), squares)
            owner = widened(state.cell_heads[cell])
            squares = load(factors, (owner, SQUARED))
        now = load(fast, (cell, NOW)) * load(factors, (owner, SCALE))
        mean = load(fast, (cell, MEAN))
        store(fast, (cell, NOW), now)
        store(fast, (cell, MEAN), mean + (now - mean) * share)
        squares += now * now
    store(factors, (owner, SQUARED), squares)
    chains = load(LANE, 0) < CHAINS
    for head in range(clock.heads):
        store(factors, (head, SQUARED), where(chains, load(factors, (head, SQUARED)), 0.0))
        store(factors, (head, SCALE), 1.0)
