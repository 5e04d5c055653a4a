"""The loop that learns: the rule takes a span of rows, then the monitors look at what it did.

Whatever happens now and then happens at a count of rows, never at the end of a batch. The loop is
compiled once for each rule, by `model.kernels`, which puts the rule's steps in place of the three
names below.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.compiling import inline, widened
from dogvane.monitors.angles import end_window, find_angles
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.rolling import add_point, tally
from dogvane.monitors.state import ANCHORED, ANGLE, UNDEFINED, Aim, Watch
from dogvane.rules.block import (
    SERVED_AT,
    SERVED_CLASS,
    SERVED_HEADS,
    SPAN_ROWS,
    Answers,
    Span,
    Task,
    Trace,
)
from dogvane.rules.decision import odds_of

learn_span: Any = None
direction: Any = None
steady_direction: Any = None

_WIDE = 4096
"""With more slots, the rotation is taken over a pair of windows now and then, not over each."""


@inline
def _as_served(task: Task, span: Span) -> None:
    """Score the predictions that were really given out."""
    _, answers, start, stop, trace = span
    for row in range(start, stop):
        served = answers.served[row]
        if served[SERVED_CLASS] >= 0:
            scores, truth = answers.scores[served[SERVED_AT] :], widened(answers.codes[row])
            trace.chosen[row - start] = served[SERVED_CLASS]
            trace.odds[row - start] = odds_of(task, scores, served[SERVED_HEADS], truth)


def learn(
    state: Any,
    task: Task,
    watch: Watch,
    aim: Aim,
    rows: Rows,
    answers: Answers,
    start: int,
    end: int,
    trace: Trace,
    odds: NDArray[np.float32],
) -> tuple[int, bool]:
    """Learn the rows from `start` to `end`, or to an alarm. Gives the next row, and whether so."""
    clock, recent, life = state.clock[0], watch.recent[0], watch.life[0]
    window, weights, biases = len(watch.outcomes), watch.direction, watch.biases
    alarm = False
    while start < end and not alarm:
        to_point = life.stride - (life.samples & life.stride - 1)
        to_window = window - max(recent.next, recent.since_turn)
        count = min(end - start, SPAN_ROWS - clock.age % SPAN_ROWS, to_point, to_window)
        span = Span(rows, answers, start, start + count, trace)
        learn_span(state, task, span)
        if len(answers.served):
            _as_served(task, span)
        for row in range(start, min(span.stop, len(odds))):
            odds[row] = trace.odds[row - start]
        tally(watch, task.many, answers.codes[start : span.stop], trace)
        start, heads, slots = span.stop, clock.heads, clock.slots

        if clock.age % drift.LOOK_ROWS == 0:
            seen = min(slots, max(aim.watched_slots, 8 * clock.longest))
            if drift.wants_direction(watch.drift, heads, seen, aim.sensitivity):
                steady_direction(state, seen, weights, biases)
            missed, recent.missed = recent.missed, 0
            alarm = drift.observe(
                watch.drift, weights, biases, heads, seen, missed, aim.sensitivity
            )
        if recent.since_turn == window:
            recent.since_turn = 0
            turning = slots <= _WIDE or clock.age // window % (slots // window + 1) < 2
            for head in range(heads):
                turning |= not watch.turns[head, ANCHORED]
            if turning:
                direction(state, slots, weights, biases)
                end_window(watch, heads, slots)
            recent.primed = turning
        if count == to_point:
            angle: float = UNDEFINED
            # An angle costs every slot, so a wide model repeats its last until enough rows passed.
            if life.points % (max(slots - 512, 0) // 4 // life.stride + 1):
                angle = watch.history[life.points - 1, 1]
            elif aim.shown < heads:
                direction(state, slots, weights, biases)
                find_angles(watch, aim, heads, slots)
                angle = watch.turns[aim.shown, ANGLE]
            add_point(watch, angle)
    return start, alarm
