"""The rules `standard` and `normalized`: w ← w + η(t − y)x, and for the second, w ← w/‖w‖.

Up to eight features, the arithmetic is exactly as written, and sums run from left to right with
the bias last. Beyond that, a sum is kept in eight lanes, a slot in lane `slot % 8`, so that dense
and sparse rows agree; and the vector is not divided by its length, but the next step is multiplied.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import AHEAD, Rows, bounds_of, value_at, values_at
from dogvane.jit.arrays import Floats
from dogvane.jit.compiling import inline, part
from dogvane.jit.lanes import (
    LANE,
    WIDTH,
    Lanes,
    each,
    lane,
    load,
    load_some,
    prefetch,
    store,
    total,
    total_in_order,
    where,
)
from dogvane.rules.decision import choose
from dogvane.rules.layout import NORMALIZED, SCORE, Learner, Span, Tuning, admit, weight_of

# Columns of `factors`. The weights and the bias are those stored, over LENGTH. UNCHECKED counts the
# values that have gone into them since LENGTH was last computed from the vector itself.
BIAS, LENGTH, UNCHECKED, FACTORS = range(4)
HELD = 4 * WIDTH
"""So many weights fit in registers, beside a row and a step."""
NARROW = 512
"""Up to this many slots, every step takes the length from the whole vector."""
SHORTEST = 1e-150
"""A step to a shorter vector is skipped: its squares are lost, and with them its direction."""
LEAST_LENGTH, LARGEST_LENGTH = 1e-3, 1e30

_Labels = tuple[NDArray[np.uint8], Floats, NDArray[np.uint8]]
"""Some rows' classes, their weights if they have any, and room for their predictions."""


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
    start, first, count = bounds_of(rows, row)
    sums = each(0.0)
    if rows.leading:
        for i in range(0, count, WIDTH):
            sums += load(learner.weights, (head, i)) * _present(rows, start + i, count - i)
    else:
        for i in range(count):
            slot, x = _slot_at(rows, first + i), value_at(rows, start + i)
            if x == x:
                sums += where(load(LANE, 0) == slot % WIDTH, learner.weights[head, slot] * x, 0.0)
    product = total_in_order(sums) if learner.clock[0].slots <= WIDTH else total(sums)
    stored: float = product + learner.factors[head, BIAS]
    # Dividing could round a tiny score to zero, and so change its label.
    return stored / learner.factors[head, LENGTH] if abs(stored) > 1e-250 else stored


@inline
def _add(weights: Floats, head: int, rows: Rows, row: int, step: float) -> None:
    start, first, count = bounds_of(rows, row)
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
    start, first, count = bounds_of(rows, row)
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
def _tracked_length(
    learner: Learner, rows: Rows, row: int, head: int, step: float, bias: float
) -> float:
    """The length after a step, from the row alone; or 0 if it should come from the whole vector."""
    factors, (squares, filled) = learner.factors, _measure(rows, row)
    factors[head, UNCHECKED] += filled + 1
    added = 1 + step * step * (squares + bias)
    squared = added + 2 * step * learner.marks[head, SCORE]
    # A length found from the last one inherits its error, which each shortening magnifies.
    if factors[head, UNCHECKED] * WIDTH >= learner.clock[0].slots or not squared > added / 16:
        return 0.0
    length: float = factors[head, LENGTH] * math.sqrt(squared)
    return length


@inline
def _divide(weights: Floats, head: int, slots: int, length: float) -> None:
    for i in range(0, slots, WIDTH):
        store(weights, (head, i), load(weights, (head, i)) / length)


@inline
def _step(learner: Learner, tuning: Tuning, rows: Rows, row: int, head: int, step: float) -> None:
    weights, factors, slots = learner.weights, learner.factors, learner.clock[0].slots
    length = 1.0
    if tuning.rule == NORMALIZED:
        length = (
            _tracked_length(learner, rows, row, head, step, tuning.bias) if slots > NARROW else 0.0
        )
    step *= factors[head, LENGTH]
    bias = factors[head, BIAS] + step * tuning.bias
    _add(weights, head, rows, row, step)
    if length == 0:
        squares = each(0.0)
        for i in range(0, slots, WIDTH):
            squares += load(weights, (head, i)) * load(weights, (head, i))
        product = total_in_order(squares) if slots <= WIDTH else total(squares)
        length, factors[head, UNCHECKED] = math.sqrt(product + bias * bias), 0
    if not length > SHORTEST:
        # Nothing was rounded on the way to zero, so nothing is on the way back.
        _add(weights, head, rows, row, -step)
        return
    if tuning.rule == NORMALIZED and (slots <= WIDTH or not LEAST_LENGTH < length < LARGEST_LENGTH):
        _divide(weights, head, slots, length)
        bias, length = bias / length, 1.0
    factors[head, BIAS], factors[head, LENGTH] = bias, length


@inline
def _rate(tuning: Tuning, age: int) -> float:
    if tuning.anneal_after == 0:
        return tuning.eta
    annealed = tuning.eta * math.pow(1 + age / tuning.anneal_after, -tuning.anneal_power)
    return max(tuning.anneal_floor, annealed)


@inline
def _sum_of(lanes: Lanes, pair: bool) -> float:
    result: float = lane(lanes, 0) + lane(lanes, 1) if pair else total_in_order(lanes)
    return result


@inline
def _learn_narrow(learner: Learner, tuning: Tuning, span: Span, pair: bool) -> None:
    """What `_learn_any` does for one head and dense rows of up to eight, all in registers."""
    rows, answers, start, stop, chosen = span
    w, bias, codes = load(learner.weights, (0, 0)), learner.factors[0, BIAS], answers.codes[start:]
    for k in range(stop - start):
        x = _present(rows, (start + k) * rows.width, rows.width)
        y = chosen[k] = _sum_of(w * x, pair) + bias >= 0
        if y != codes[k]:
            rate = _rate(tuning, learner.clock[0].age + k) * weight_of(answers, start + k)
            step = rate * (2.0 * codes[k] - 1.0)
            new, new_bias = w + step * x, bias + step * tuning.bias
            length = math.sqrt(_sum_of(new * new, pair) + new_bias * new_bias)
            if tuning.rule != NORMALIZED:
                w, bias = new, new_bias
            elif length > SHORTEST:
                w, bias = new / length, new_bias / length
            else:
                w = new - step * x
    store(learner.weights, (0, 0), w)
    learner.factors[0, BIAS] = bias


@inline
def _learn_wide(learner: Learner, tuning: Tuning, span: Span, done: int) -> None:
    """What `_learn_any` does for one head and dense rows of more than eight, with less ado.

    The first `done` rows have been learned already.
    """
    rows, answers, start, stop, chosen = span
    weights, width, codes = learner.weights, rows.width, answers.codes[start:]
    bias, length = learner.factors[0, BIAS], learner.factors[0, LENGTH]
    for k in range(done, stop - start):
        at, sums, i = (start + k) * width, each(0.0), 0
        while i < width:
            sums += load(weights, (0, i)) * _present(rows, at + i, width - i)
            i += WIDTH
        y = chosen[k] = total(sums) + bias >= 0
        if y == codes[k]:
            continue
        rate = _rate(tuning, learner.clock[0].age + k) * weight_of(answers, start + k)
        step, squares, i = rate * (2.0 * codes[k] - 1.0) * length, each(0.0), 0
        while i < width:
            w = load(weights, (0, i)) + step * _present(rows, at + i, width - i)
            store(weights, (0, i), w)
            squares += w * w
            i += WIDTH
        new_bias = bias + step * tuning.bias
        new_length = math.sqrt(total(squares) + new_bias * new_bias)
        if tuning.rule != NORMALIZED:
            bias = new_bias
        elif LEAST_LENGTH < new_length < LARGEST_LENGTH:
            bias, length = new_bias, new_length
        elif new_length > SHORTEST:
            _divide(weights, 0, width, new_length)
            bias, length = new_bias / new_length, 1.0
        else:
            _add(weights, 0, rows, start + k, -step)
    learner.factors[0, BIAS], learner.factors[0, LENGTH] = bias, length


@inline
def _sum_of_products(a: tuple[Lanes, ...], b: tuple[Lanes, ...]) -> float:
    return total(a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3])


@inline
def _four(values: NDArray[Any], at: int, count: int) -> tuple[Lanes, ...]:
    """Four vectors that hold `count` values from `at` on, then zeros."""
    last = at + count - 1
    return (
        load_some(values, at, WIDTH),
        load_some(values, at + WIDTH, count - WIDTH),
        load_some(values, min(at + 2 * WIDTH, last), count - 2 * WIDTH),
        load_some(values, min(at + 3 * WIDTH, last), count - 3 * WIDTH),
    )


@part
def _learn_held(
    tuning: Tuning, head: tuple[Floats, Floats], values: NDArray[Any], width: int, labels: _Labels
) -> int:
    """As `_learn_wide` at a steady rate, with up to HELD weights, all in registers.

    Gives how many rows it learned. It stops at one that has a gap or that calls for a division.
    """
    (weights, factors), (codes, importances, chosen) = head, labels
    bias, length = factors[BIAS], factors[LENGTH]
    w, done = _four(weights, 0, (width + WIDTH - 1) // WIDTH * WIDTH), 0
    for k in range(len(codes)):
        for i in (0, WIDTH, 2 * WIDTH, 3 * WIDTH):
            prefetch(values, k * width + AHEAD + i)
        x = _four(values, k * width, width)
        value = _sum_of_products(w, x) + bias
        if value != value:
            break
        y = chosen[k] = value >= 0
        if y != codes[k]:
            rate = tuning.eta * importances[k] if len(importances) else tuning.eta
            step = rate * (2.0 * codes[k] - 1.0) * length
            new = (w[0] + step * x[0], w[1] + step * x[1], w[2] + step * x[2], w[3] + step * x[3])
            new_bias = bias + step * tuning.bias
            if tuning.rule == NORMALIZED:
                new_length = math.sqrt(_sum_of_products(new, new) + new_bias * new_bias)
                if not LEAST_LENGTH < new_length < LARGEST_LENGTH:
                    break
                length = new_length
            w, bias = new, new_bias
        done = k + 1
    for i in range(0, width, WIDTH):
        store(weights, i, w[i // WIDTH])
    factors[BIAS], factors[LENGTH] = bias, length
    return done


@inline
def _learn_ordinary(learner: Learner, tuning: Tuning, span: Span) -> int:
    """Learn as many of the first rows as `_learn_held` can, and count them."""
    rows, answers, start, stop, chosen = span
    if rows.width > HELD or tuning.anneal_after != 0:
        return 0
    head, at = (learner.weights[0], learner.factors[0]), start * rows.width
    labels = (answers.codes[start:stop], answers.weights[start:stop], chosen)
    if len(rows.doubles):
        return _learn_held(tuning, head, rows.doubles[at:], rows.width, labels)
    return _learn_held(tuning, head, rows.singles[at:], rows.width, labels)


@inline
def learn_rows(learner: Learner, tuning: Tuning, span: Span) -> None:
    """Test, then train."""
    rows, _, start, stop, _ = span
    clock = learner.clock[0]
    admit(learner, rows, start)
    if tuning.many or not (rows.leading and clock.slots == rows.width <= NARROW):
        _learn_any(learner, tuning, span)
    elif rows.width > WIDTH:
        _learn_wide(learner, tuning, span, _learn_ordinary(learner, tuning, span))
    # A loop for each, or the compiler would add up both ways on every row and then pick one.
    elif rows.width > 2:
        _learn_narrow(learner, tuning, span, False)
    else:
        _learn_narrow(learner, tuning, span, True)
    clock.age += stop - start


@part
def _learn_any(learner: Learner, tuning: Tuning, span: Span) -> None:
    """Each head learns its class against all the others."""
    rows, answers, start, stop, chosen = span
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
        length = learner.factors[head, LENGTH]
        biases[head] = learner.factors[head, BIAS] / length
        for i in range(0, clock.slots, WIDTH):
            store(into, (head, i), load(learner.weights, (head, i)) / length)


@part
def contributions(learner: Learner, rows: Rows, row: int, head: int) -> int:
    """Leave each slot of the row in `rows.places` and its share of the score in `rows.inputs`."""
    start, first, count = bounds_of(rows, row)
    for i in range(count):
        slot, x = _slot_at(rows, first + i), value_at(rows, start + i)
        weight = learner.weights[head, slot] / learner.factors[head, LENGTH]
        rows.places[i], rows.inputs[i] = slot, weight * x if x == x else 0.0
    return count
