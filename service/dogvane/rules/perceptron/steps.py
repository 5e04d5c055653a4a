"""The perceptron's compiled steps. `update` has the rule itself."""

from dogvane.features.rows import Rows, bounds_of, value_at, values_at
from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiler import inline, part
from dogvane.jit.lanes import WIDTH, load, store
from dogvane.rules.block import Span, Task, admit
from dogvane.rules.perceptron import memory, registers
from dogvane.rules.perceptron.state import BIAS, LENGTH, State


@inline
def _trace_leading(rows: Rows, row: int, slots: Slots, inputs: Floats) -> None:
    for i in range(0, rows.width, WIDTH):
        store(inputs, i, registers.present(values_at(rows, row * rows.width + i, rows.width - i)))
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
                    trace.slots[end], trace.inputs[end] = memory.slot_at(rows, first + i), x
                    end += 1
        trace.starts[k + 1] = end


@inline
def learn(state: State, task: Task, span: Span) -> None:
    rows, clock = span.rows, state.clock[0]
    admit(state.clock, rows, span.start)
    if task.many or not (rows.leading and clock.slots == rows.width <= registers.HELD):
        memory.learn_any(state, task, span)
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
        state.scores[head] = memory.score(state, rows, row, head)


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
        slot, x = memory.slot_at(rows, first + i), value_at(rows, start + i)
        weight = state.weights[head, slot] / state.factors[head, LENGTH]
        rows.places[i], rows.inputs[i] = slot, weight * x if x == x else 0.0
    return count
