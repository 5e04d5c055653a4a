"""The perceptron's compiled steps, for any heads and rows. `update` has the rule itself.

Up to eight features, sums run from left to right with the bias last. Beyond that, a sum is kept in
eight lanes, a slot in lane `slot % 8`, so that dense and sparse rows agree.
"""

import math

from dogvane.features.rows import Rows, bounds_of, value_at, values_at
from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiler import inline, part
from dogvane.jit.lanes import LANE, WIDTH, Lanes, each, load, store, total, total_in_order, where
from dogvane.rules.block import Span, Task, admit, choose, weight_of
from dogvane.rules.perceptron import registers
from dogvane.rules.perceptron.registers import present
from dogvane.rules.perceptron.update import (
    BIAS,
    LENGTH,
    UNCHECKED,
    Arithmetic,
    State,
    step_size,
    update_with,
)

NARROW = 512
"""Up to this many slots, every step takes the length from the whole vector."""

_Vector = tuple[Floats, int, int]
"""The weights, the head, and how many slots are in use."""


@inline
def _present(rows: Rows, at: int, count: int) -> Lanes:
    return present(values_at(rows, at, count))


@inline
def slot_at(rows: Rows, at: int) -> int:
    slot: int = rows.slots[at]
    return max(slot, ~slot)


@inline
def _score_head(state: State, rows: Rows, row: int, head: int) -> float:
    start, first, count = bounds_of(rows, row)
    sums = each(0.0)
    if rows.leading:
        for i in range(0, count, WIDTH):
            sums += load(state.weights, (head, i)) * _present(rows, start + i, count - i)
    else:
        for i in range(count):
            slot, x = slot_at(rows, first + i), value_at(rows, start + i)
            if x == x:
                sums += where(load(LANE, 0) == slot % WIDTH, state.weights[head, slot] * x, 0.0)
    product = total_in_order(sums) if state.clock[0].slots <= WIDTH else total(sums)
    stored: float = product + state.factors[head, BIAS]
    # Dividing could round a tiny score to zero, and so change its label.
    return stored / state.factors[head, LENGTH] if abs(stored) > 1e-250 else stored


@inline
def _plus(w: _Vector, step: float, sample: tuple[Rows, int]) -> _Vector:
    (weights, head, _), (rows, row) = w, sample
    start, first, count = bounds_of(rows, row)
    if rows.leading:
        for i in range(0, count, WIDTH):
            x = _present(rows, start + i, count - i)
            store(weights, (head, i), load(weights, (head, i)) + step * x)
    else:
        for i in range(count):
            x = value_at(rows, start + i)
            if x == x:
                weights[head, slot_at(rows, first + i)] += step * x
    return w


@inline
def _squares(w: _Vector) -> float:
    (weights, head, slots), squares = w, each(0.0)
    for i in range(0, slots, WIDTH):
        squares += load(weights, (head, i)) * load(weights, (head, i))
    return total_in_order(squares) if slots <= WIDTH else total(squares)


@inline
def _over(w: _Vector, length: float) -> _Vector:
    weights, head, slots = w
    for i in range(0, slots, WIDTH):
        store(weights, (head, i), load(weights, (head, i)) / length)
    return w


_update = update_with(Arithmetic(_plus, _squares, _over))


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
                mine = load(LANE, 0) == slot_at(rows, first + i) % WIDTH
                squares += where(mine, value * value, 0.0)
                filled += where(mine, 1.0, 0.0)
    return total(squares), total(filled)


@inline
def _tracked_length(
    state: State, rows: Rows, row: int, head: int, step: float, bias: float
) -> float:
    """The length after a step, from the row alone; or 0 if it should come from the whole vector."""
    factors, (squares, filled) = state.factors, _measure(rows, row)
    factors[head, UNCHECKED] += filled + 1
    added = 1 + step * step * (squares + bias)
    squared = added + 2 * step * state.scores[head]
    # A length found from the last one inherits its error, which each shortening magnifies.
    if factors[head, UNCHECKED] * WIDTH >= state.clock[0].slots or not squared > added / 16:
        factors[head, UNCHECKED] = 0
        return 0.0
    length: float = factors[head, LENGTH] * math.sqrt(squared)
    return length


@part
def learn_any(state: State, task: Task, span: Span) -> None:
    """Each head learns its class against all the others."""
    rows, answers, start, stop, trace = span
    clock, factors, rate = state.clock[0], state.factors, state.rate
    for row in range(start, stop):
        truth, known, k = answers.codes[row], clock.heads, row - start
        admit(state.clock, rows, row)
        if task.many:
            clock.heads = max(known, truth + 1)
        for head in range(clock.heads):
            state.scores[head] = _score_head(state, rows, row, head)
            t, y = truth == (head if task.many else 1), state.scores[head] >= 0
            if y != t:
                step, norm = step_size(rate, clock.age + k, weight_of(answers, row), t), 0.0
                if rate.normalized and clock.slots > NARROW:
                    norm = _tracked_length(state, rows, row, head, step, task.bias)
                vector = (state.weights, head, clock.slots)
                held = (vector, factors[head, BIAS], factors[head, LENGTH])
                sample, exact = ((rows, row), task.bias), clock.slots <= WIDTH
                _, factors[head, BIAS], factors[head, LENGTH] = _update(
                    held, step, sample, rate.normalized, exact, norm
                )
        if task.many:
            trace.chosen[k], trace.odds[k] = choose(task, state.scores, known), state.scores[truth]
        else:
            trace.chosen[k] = state.scores[0] >= 0
            trace.odds[k] = state.scores[0] * (2.0 * truth - 1.0)


@inline
def _trace_leading(rows: Rows, row: int, slots: Slots, inputs: Floats) -> None:
    for i in range(0, rows.width, WIDTH):
        store(inputs, i, present(values_at(rows, row * rows.width + i, rows.width - i)))
    for i in range(rows.width):
        slots[i] = i


@inline
def _trace(span: Span) -> None:
    rows, _, start, stop, trace = span
    end = 0
    for k in range(stop - start):
        if trace.wanted[k] and rows.leading:
            _trace_leading(rows, start + k, trace.slots[end:], trace.inputs[end:])
            end += rows.width
        elif trace.wanted[k]:
            at, first, count = bounds_of(rows, start + k)
            for i in range(count):
                x = value_at(rows, at + i)
                if x == x:
                    trace.slots[end], trace.inputs[end] = slot_at(rows, first + i), x
                    end += 1
        trace.starts[k + 1] = end


@inline
def learn(state: State, task: Task, span: Span) -> None:
    rows, clock = span.rows, state.clock[0]
    admit(state.clock, rows, span.start)
    if task.many or not (rows.leading and clock.slots == rows.width <= registers.HELD):
        learn_any(state, task, span)
    elif rows.width > WIDTH:
        registers.learn_held(state, task, span)
    elif rows.width > 2:
        registers.learn_narrow(state, task, span)
    else:
        registers.learn_pair(state, task, span)
    _trace(span)
    clock.age += span.stop - span.start


@inline
def score(state: State, task: Task, rows: Rows, row: int) -> None:
    for head in range(state.clock[0].heads):
        state.scores[head] = _score_head(state, rows, row, head)


@part
def direction(state: State, slots: int, into: Floats, biases: Floats) -> None:
    clock = state.clock[0]
    for head in range(clock.heads):
        length = state.factors[head, LENGTH]
        biases[head] = state.factors[head, BIAS] / length
        for i in range(0, slots, WIDTH):
            store(into, (head, i), load(state.weights, (head, i)) / length)


@part
def explain(state: State, task: Task, rows: Rows, row: int, head: int) -> int:
    start, first, count = bounds_of(rows, row)
    for i in range(count):
        slot, x = slot_at(rows, first + i), value_at(rows, start + i)
        weight = state.weights[head, slot] / state.factors[head, LENGTH]
        rows.places[i], rows.inputs[i] = slot, weight * x if x == x else 0.0
    return count
