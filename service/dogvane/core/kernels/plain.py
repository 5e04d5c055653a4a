"""The rules `standard` and `normalized`: w ← w + η(t − y)x, and for the second, w ← w/‖w‖.

Up to eight features, a sum runs from left to right with the bias last, exactly as written. Beyond
that it is kept in eight lanes, a slot in lane `slot % 8`, so that dense and sparse rows agree.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dogvane.core.kernels.compiling import inline, part
from dogvane.core.kernels.lanes import (
    LANE,
    WIDTH,
    Lanes,
    each,
    load,
    store,
    total,
    total_in_order,
    where,
)
from dogvane.core.kernels.layout import NORMALIZED, SCORE, Answers, Floats, Learner, Rows, Tuning
from dogvane.core.kernels.reading import admit, span, value_at, values_at, weight_of
from dogvane.core.kernels.verdict import choose

# Columns of `factors`. The weights are SCALE times those stored, and UNCHECKED counts the values
# that have gone into them since their length was last computed from the vector itself.
BIAS, SCALE, UNCHECKED, FACTORS = range(4)
NARROW = 512
"""Up to this many slots, every step takes the length from the whole vector."""
SHORTEST = 1e-150
"""A step to a shorter vector is skipped: its squares are lost, and with them its direction."""


@inline
def _in_order(slots: int) -> bool:
    """Adding in pairs is quicker, and up to three terms it is the same."""
    return 3 < slots <= WIDTH


@inline
def _sum(lanes: Lanes, in_order: bool) -> float:
    return total_in_order(lanes) if in_order else total(lanes)


@inline
def _present(rows: Rows, at: int, count: int) -> Lanes:
    x = values_at(rows, at, count)
    return where(x == x, x, 0.0)


@inline
def _slot_at(rows: Rows, at: int) -> int:
    slot: int = rows.slots[at]
    return max(slot, ~slot)


@inline
def score(learner: Learner, rows: Rows, row: int, head: int) -> float:
    start, first, count = span(rows, row)
    sums = each(0.0)
    if rows.leading:
        for i in range(0, count, WIDTH):
            sums += load(learner.weights, (head, i)) * _present(rows, start + i, count - i)
    else:
        for i in range(count):
            slot, x = _slot_at(rows, first + i), value_at(rows, start + i)
            if x == x:
                sums += where(load(LANE, 0) == slot % WIDTH, learner.weights[head, slot] * x, 0.0)
    product = _sum(sums, _in_order(learner.clock[0].slots))
    result: float = learner.factors[head, SCALE] * product + learner.factors[head, BIAS]
    return result


@inline
def _add(weights: Floats, head: int, rows: Rows, row: int, step: float) -> None:
    start, first, count = span(rows, row)
    if rows.leading:
        for i in range(0, count, WIDTH):
            x = _present(rows, start + i, count - i)
            store(weights, (head, i), load(weights, (head, i)) + step * x)
    else:
        for i in range(count):
            x = value_at(rows, start + i)
            if x == x:
                weights[head, _slot_at(rows, first + i)] += step * x


@inline
def _measure(rows: Rows, row: int) -> tuple[float, float]:
    """A row's squared length, and how many of its values are not zero."""
    start, first, count = span(rows, row)
    squares, filled = each(0.0), each(0.0)
    if rows.leading:
        for i in range(0, count, WIDTH):
            x = _present(rows, start + i, count - i)
            squares += x * x
            filled += where(x == 0.0, 0.0, 1.0)
    else:
        for i in range(count):
            value = value_at(rows, start + i)
            if value == value and value != 0:
                mine = load(LANE, 0) == _slot_at(rows, first + i) % WIDTH
                squares += where(mine, value * value, 0.0)
                filled += where(mine, 1.0, 0.0)
    return total(squares), total(filled)


@inline
def _step_sparsely(
    learner: Learner, tuning: Tuning, rows: Rows, row: int, head: int, step: float
) -> bool:
    """A normalized step that touches only the row's own slots, if that is safe and worth it."""
    factors = learner.factors
    squares, filled = _measure(rows, row)
    factors[head, UNCHECKED] += filled + 1
    added = 1 + step * step * (squares + tuning.bias)
    squared = added + 2 * step * learner.marks[head, SCORE]
    # A length found from the last one inherits its error, which each shortening magnifies.
    if factors[head, UNCHECKED] * WIDTH >= learner.clock[0].slots or not squared > added / 16:
        return False
    length = math.sqrt(squared)
    if not 1e-30 < factors[head, SCALE] / length < 16:
        return False
    _add(learner.weights, head, rows, row, step / factors[head, SCALE])
    factors[head, SCALE] /= length
    factors[head, BIAS] = (factors[head, BIAS] + step * tuning.bias) / length
    return True


@inline
def _step(learner: Learner, tuning: Tuning, rows: Rows, row: int, head: int, step: float) -> None:
    weights, factors, slots = learner.weights, learner.factors, learner.clock[0].slots
    bias = factors[head, BIAS] + step * tuning.bias
    if tuning.rule != NORMALIZED:
        _add(weights, head, rows, row, step)
        factors[head, BIAS] = bias
        return
    if slots > NARROW and _step_sparsely(learner, tuning, rows, row, head, step):
        return
    trial = len(weights) - 1
    for i in range(0, slots, WIDTH):
        store(weights, (trial, i), factors[head, SCALE] * load(weights, (head, i)))
    _add(weights, trial, rows, row, step)
    squares = each(0.0)
    for i in range(0, slots, WIDTH):
        w = load(weights, (trial, i))
        squares += w * w
    length = math.sqrt(_sum(squares, _in_order(slots)) + bias * bias)
    if length > SHORTEST:
        for i in range(0, slots, WIDTH):
            store(weights, (head, i), load(weights, (trial, i)) / length)
        factors[head, BIAS], factors[head, SCALE], factors[head, UNCHECKED] = bias / length, 1, 0


@inline
def _rate(tuning: Tuning, age: int) -> float:
    if tuning.anneal_after == 0:
        return tuning.eta
    annealed = tuning.eta * math.pow(1 + age / tuning.anneal_after, -tuning.anneal_power)
    return max(tuning.anneal_floor, annealed)


@inline
def _learn_dense(
    learner: Learner,
    tuning: Tuning,
    rows: Rows,
    answers: Answers,
    start: int,
    stop: int,
    chosen: NDArray[np.uint8],
    in_order: bool,
) -> None:
    """What `_learn_any` does, for one head and dense rows that fill every slot, with less ado."""
    weights, trial, width = learner.weights[0], learner.weights[1], rows.width
    bias, age, codes = learner.factors[0, BIAS], learner.clock[0].age, answers.codes[start:]
    # The first eight weights stay in a register. For a narrow model that is all of them.
    w = load(weights, 0)
    for k in range(stop - start):
        at = (start + k) * width
        x = _present(rows, at, width)
        sums, i = w * x, WIDTH
        while i < width:
            sums += load(weights, i) * _present(rows, at + i, width - i)
            i += WIDTH
        y = chosen[k] = _sum(sums, in_order) + bias >= 0
        if y == codes[k]:
            continue
        step = _rate(tuning, age + k) * weight_of(answers, start + k) * (2.0 * codes[k] - 1.0)
        new, new_bias = w + step * x, bias + step * tuning.bias
        squares, i = new * new, WIDTH
        while i < width:
            more = load(weights, i) + step * _present(rows, at + i, width - i)
            store(trial, i, more)
            squares += more * more
            i += WIDTH
        length = 1.0
        if tuning.rule == NORMALIZED:
            length = math.sqrt(_sum(squares, in_order) + new_bias * new_bias)
        if length > SHORTEST:
            w, bias, i = new / length, new_bias / length, WIDTH
            while i < width:
                store(weights, i, load(trial, i) / length)
                i += WIDTH
    store(weights, 0, w)
    learner.factors[0, BIAS] = bias


@part
def learn_rows(
    learner: Learner,
    tuning: Tuning,
    rows: Rows,
    answers: Answers,
    start: int,
    stop: int,
    chosen: NDArray[np.uint8],
) -> None:
    """Test, then train."""
    clock = learner.clock[0]
    admit(learner, rows, start)
    if tuning.many or not (rows.leading and clock.slots == rows.width <= NARROW):
        _learn_any(learner, tuning, rows, answers, start, stop, chosen)
    # A loop for each order, or the compiler would add up both ways on every row and pick one.
    elif _in_order(rows.width):
        _learn_dense(learner, tuning, rows, answers, start, stop, chosen, True)
    else:
        _learn_dense(learner, tuning, rows, answers, start, stop, chosen, False)
    clock.age += stop - start


@part
def _learn_any(
    learner: Learner,
    tuning: Tuning,
    rows: Rows,
    answers: Answers,
    start: int,
    stop: int,
    chosen: NDArray[np.uint8],
) -> None:
    """Each head learns its class against all the others."""
    clock, marks = learner.clock[0], learner.marks
    for row in range(start, stop):
        truth, known = answers.codes[row], clock.heads
        admit(learner, rows, row)
        if tuning.many:
            clock.heads = max(known, truth + 1)
        for head in range(clock.heads):
            value = marks[head, SCORE] = score(learner, rows, row, head)
            target = truth == (head if tuning.many else 1)
            chosen[row - start] = value >= 0
            if (value >= 0) != target:
                step = _rate(tuning, clock.age + row - start) * weight_of(answers, row)
                _step(learner, tuning, rows, row, head, step * (2.0 * target - 1.0))
        if tuning.many:
            chosen[row - start] = choose(tuning, marks, known)


@part
def direction(learner: Learner, into: Floats, biases: Floats) -> None:
    clock = learner.clock[0]
    for head in range(clock.heads):
        scale, biases[head] = learner.factors[head, SCALE], learner.factors[head, BIAS]
        for i in range(0, clock.slots, WIDTH):
            store(into, (head, i), scale * load(learner.weights, (head, i)))


@part
def contributions(learner: Learner, rows: Rows, row: int, head: int) -> int:
    """Leave each slot of the row in `rows.places` and its share of the score in `rows.inputs`."""
    start, first, count = span(rows, row)
    for i in range(count):
        slot, x = _slot_at(rows, first + i), value_at(rows, start + i)
        weight = learner.factors[head, SCALE] * learner.weights[head, slot]
        rows.places[i], rows.inputs[i] = slot, weight * x if x == x else 0.0
    return count
