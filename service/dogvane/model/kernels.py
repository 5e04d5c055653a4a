"""A model's loops, compiled for each rule when that rule is first used.

In `learn`, the rule takes a span of rows, then the monitors look at what it did. Periodic work is
due at a count of rows, never at the end of a batch, so batching cannot change the result.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Singles
from dogvane.jit.compiler import address_finder, call_at, inline, kernel, unchecked, widened
from dogvane.monitors import copies
from dogvane.monitors.angles import end_window, find_angles
from dogvane.monitors.class_weights import is_uneven, note_weights
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.presence import note_presence
from dogvane.monitors.ranking import end_ring
from dogvane.monitors.sizes import note_sizes
from dogvane.monitors.state import (
    ANCHORED,
    ANGLE,
    REFERENCE,
    UNDEFINED,
    MonitorOptions,
    MonitorState,
)
from dogvane.monitors.window import add_point, tally
from dogvane.rules.block import (
    SPAN_ROWS,
    Answers,
    Span,
    State,
    Steps,
    Task,
    Trace,
    choose,
    odds_of,
)

# `kernels_of` compiles the kernels with a rule's own steps in place of these names.
learn_span = direction = steady_direction = bends = turn_beyond = step = cast(Any, None)
_LEARN, _DIRECTION, _STEADY_DIRECTION, _BENDS, _TURN_BEYOND = range(5)

_WIDE = 4096
"""With more slots, the rotation is taken over a pair of windows now and then, not over each."""


@inline
def _as_served(task: Task, span: Span, calibrated: bool) -> None:
    """Score the predictions that were really given out."""
    _, answers, start, stop, trace = span
    for row in range(start, stop):
        served = answers.served[row]
        if served.chosen >= 0:
            scores, truth = answers.scores[served.first_head :], widened(answers.codes[row])
            trace.chosen[row - start] = served.chosen
            if calibrated:
                odds = odds_of(task, scores, served.heads, truth)
            elif task.many:
                odds = scores[truth] if truth < served.heads else trace.odds[row - start]
            else:
                odds = scores[0] * (2.0 * truth - 1.0)
            trace.odds[row - start] = odds


@inline
def _is_due(samples: int, slots: int) -> bool:
    """An angle costs every slot, so a wide model has one only at some points of its history."""
    period = 1
    while 4 * period < slots - 512:
        period *= 2
    return samples % period == 0


def _run_step(
    which: int,
    state: State,
    task: Task,
    span: Span,
    count: int,
    into: tuple[Floats, Floats, Singles],
) -> tuple[float, float]:
    """All that `learn` asks of a rule, behind one address. `count` is of slots, or a flag."""
    weights, biases, curves = into
    if which == _LEARN:
        learn_span(state, task, span)
    elif which == _DIRECTION:
        direction(state, count, weights, biases)
    elif which == _STEADY_DIRECTION:
        steady_direction(state, count, weights, biases)
    elif which == _BENDS:
        bends(state, curves)
    else:
        share, cosine = turn_beyond(state, count > 0)
        return share, cosine
    return 0.0, 0.0


@inline
def _ask(rule: tuple[Any, ...], span: Span, which: int, count: int) -> tuple[float, float]:
    address, state, task, into = rule
    found: tuple[float, float] = call_at(address, (which, state, task, span, count, into))
    return found


def learn(
    address: int,
    state: State,
    task: Task,
    watch: MonitorState,
    options: MonitorOptions,
    rows: Rows,
    answers: Answers,
    start: int,
    end: int,
    trace: Trace,
    odds: NDArray[np.float32],
) -> tuple[int, bool]:
    """Learn from row `start` to `end`, or to an alarm. Returns the next row, and `alarm`."""
    clock, recent, life = state.clock[0], watch.recent[0], watch.life[0]
    window, weights, biases = len(watch.outcomes), watch.direction, watch.biases
    notes, alarm = watch.copies.notes, False
    rule = (address, state, task, (weights, biases, watch.copies.bends))
    while start < end and not alarm:
        to_point = life.stride - (life.samples & life.stride - 1)
        to_window = window - max(recent.next, recent.since_turn)
        count = min(end - start, SPAN_ROWS - clock.age % SPAN_ROWS, to_point, to_window)
        span = Span(rows, answers, start, start + count, trace)
        age, codes = clock.age, answers.codes[start : span.stop]
        copies.want_rows(watch.copies, codes, age, trace)
        _ask(rule, span, _LEARN, count)
        if len(answers.served):
            _as_served(task, span, watch.calibrated)
        for row in range(start, min(span.stop, len(odds))):
            odds[row] = trace.odds[row - start]
        tally(watch, task.many, codes, trace)
        if recent.next == 0 and clock.heads <= 2:
            end_ring(watch)
        note_weights(watch.recalls, span)
        note_presence(watch.presence, rows, start, span.stop, age)
        note_sizes(watch.sizes, age, count, trace)
        copies.score_rows(watch.copies, task.many, codes, age, trace)

        start, heads, slots = span.stop, clock.heads, min(clock.slots, weights.shape[1])
        copied = min(slots, watch.copies.weights.shape[1])
        refreshing = rotating = False
        if clock.age % copies.BLOCK_ROWS == 0:
            if copies.end_block(watch, options, heads, slots, clock.longest):
                drift.suspect(watch.drift)
            refreshing = copies.wants_direction(watch.copies, heads, copied)
        if clock.age % drift.LOOK_ROWS == 0:
            seen = min(
                slots,
                max(options.watched_slots, 8 * clock.longest),
                drift.feature_capacity(watch.drift),
            )
            if drift.wants_direction(watch.drift, heads, seen, options.sensitivity):
                _ask(rule, span, _STEADY_DIRECTION, seen)
            missed, recent.missed = recent.missed, 0
            steered = task.cut != 0 or is_uneven(watch.recalls)
            sensitivity = options.sensitivity
            slight = drift.is_following(watch.drift) and copies.has_hardly_turned(
                watch, sensitivity, heads, copied
            )
            alarm = drift.observe(
                watch.drift, weights, biases, heads, seen, missed, sensitivity, steered, slight
            )
        if recent.since_turn == window:
            rotating = slots <= _WIDE or clock.age // window % (slots // window + 1) < 2
            for head in range(heads):
                rotating |= not watch.turns[head, ANCHORED]
        pointing = count == to_point or alarm
        measuring = pointing and options.shown < heads and (alarm or _is_due(life.samples, slots))

        if refreshing or rotating or measuring:
            _ask(rule, span, _DIRECTION, slots if rotating or measuring else copied)
        if clock.age % copies.BLOCK_ROWS == 0 and copies.wants_bends(watch.copies, clock.age):
            _ask(rule, span, _BENDS, slots)
        if refreshing:
            copies.refresh(watch, options, heads, copied)
        if clock.age % copies.BLOCK_ROWS == 0:
            share, cosine = _ask(rule, span, _TURN_BEYOND, widened(notes[copies.RENEWED]))
            copies.note_beyond(notes, options, share, cosine)
        if rotating:
            end_window(watch, heads, slots)
        if recent.since_turn == window:
            recent.since_turn, recent.primed = 0, rotating
        if measuring:
            find_angles(watch, options, heads, slots)
        if pointing:
            angle = watch.turns[options.shown, ANGLE] if measuring else UNDEFINED
            by_scores = copies.score_angle(notes, watch.copies.moments, REFERENCE)
            add_point(watch, angle, by_scores, task.positive if task.many else 1, heads)
    return start, alarm


SCORE, PROBABILITY, FIRST_MARK = range(3)
"""The columns of what `predict` finds."""


class Kernels(NamedTuple):
    learn: Callable[..., tuple[int, bool]]
    predict: Callable[[State, Task, Rows, NDArray[np.uint8], Floats], None]
    direction: Callable[[State, int, Floats, Floats], None]
    step: object
    """`_run_step`, compiled. Only `learn` calls it, at `step_address`."""
    step_address: Callable[..., int]

    def fold(self, state: State, task: Task, *rest: Any) -> tuple[int, bool]:
        """Call `learn`, with all its arguments but the address."""
        watch, _, rows, answers, start, end, trace, _ = rest
        into = (watch.direction, watch.biases, watch.copies.bends)
        span = Span(rows, answers, start, end, trace)
        return self.learn(self.step_address(_LEARN, state, task, span, 0, into), state, task, *rest)


@functools.cache
def kernels_of(steps: Steps) -> Kernels:
    run_step = kernel(
        _run_step,
        learn_span=steps.learn,
        direction=steps.direction,
        steady_direction=steps.steady_direction,
        bends=steps.bends,
        turn_beyond=steps.turn_beyond,
    )
    return Kernels(
        # Naming a step gives each rule's loop a file of its own in the cache.
        unchecked(kernel(learn, learn_span=steps.learn)),
        unchecked(kernel(_predict, step=steps.score)),
        unchecked(kernel(_direction, step=steps.direction)),
        run_step,
        address_finder(run_step),
    )


def _predict(
    state: State, task: Task, rows: Rows, chosen: NDArray[np.uint8], found: Floats
) -> None:
    """Fill `found`, [rows, heads, columns], with as many marks as it has room for."""
    heads, scores = state.clock[0].heads, state.scores
    for row in range(rows.size):
        step(state, task, rows, row)
        for head in range(heads):
            odds = odds_of(task, scores, heads, head if task.many else 1)
            found[row, head, SCORE] = scores[head]
            found[row, head, PROBABILITY] = 1 / (1 + math.exp(-odds))
            for column in range(FIRST_MARK, found.shape[2]):
                found[row, head, column] = state.marks[head, column - FIRST_MARK]
        chosen[row] = choose(task, scores, heads)


def _direction(state: State, slots: int, into: Floats, biases: Floats) -> None:
    step(state, slots, into, biases)
