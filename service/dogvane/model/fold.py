"""The loop that learns: the rule takes a span of rows, then the monitors look at what it did.

Whatever happens now and then happens at a count of rows, never at the end of a batch. The loop is
compiled once for each rule, by `model.kernels`, which puts the rule's steps in place of the four
names below.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.compiler import inline, widened
from dogvane.monitors import copies
from dogvane.monitors.angles import end_window, find_angles
from dogvane.monitors.class_weights import is_uneven, note_weights
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.ranking import end_ring
from dogvane.monitors.sizes import note_sizes
from dogvane.monitors.state import ANCHORED, ANGLE, REFERENCE, UNDEFINED, Aim, Watch
from dogvane.monitors.window import add_point, tally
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
turn_beyond: Any = None

_WIDE = 4096
"""With more slots, the rotation is taken over a pair of windows now and then, not over each."""


@inline
def _as_served(task: Task, span: Span, calibrated: bool) -> None:
    """Score the predictions that were really given out."""
    _, answers, start, stop, trace = span
    for row in range(start, stop):
        served = answers.served[row]
        if served[SERVED_CLASS] >= 0:
            scores, truth = answers.scores[served[SERVED_AT] :], widened(answers.codes[row])
            trace.chosen[row - start] = served[SERVED_CLASS]
            if calibrated:
                odds = odds_of(task, scores, served[SERVED_HEADS], truth)
            elif task.many:
                odds = scores[truth] if truth < served[SERVED_HEADS] else trace.odds[row - start]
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
    notes, alarm = watch.copies.notes, False
    while start < end and not alarm:
        to_point = life.stride - (life.samples & life.stride - 1)
        to_window = window - max(recent.next, recent.since_turn)
        count = min(end - start, SPAN_ROWS - clock.age % SPAN_ROWS, to_point, to_window)
        span = Span(rows, answers, start, start + count, trace)
        age, codes = clock.age, answers.codes[start : span.stop]
        copies.want_rows(watch.copies, codes, age, trace)
        learn_span(state, task, span)
        if len(answers.served):
            _as_served(task, span, watch.calibrated)
        for row in range(start, min(span.stop, len(odds))):
            odds[row] = trace.odds[row - start]
        tally(watch, task.many, codes, trace)
        if recent.next == 0 and clock.heads <= 2:
            end_ring(watch)
        note_weights(watch.recalls, span)
        note_sizes(watch.sizes, age, count, trace)
        copies.score_rows(watch.copies, task.many, codes, age, trace)

        start, heads, slots = span.stop, clock.heads, min(clock.slots, weights.shape[1])
        copied = min(slots, watch.copies.weights.shape[1])
        refreshing = turning = False
        if clock.age % copies.BLOCK_ROWS == 0:
            if copies.end_block(watch, aim, heads, slots, clock.longest):
                drift.suspect(watch.drift)
            refreshing = copies.wants_direction(watch.copies, heads, copied)
        if clock.age % drift.LOOK_ROWS == 0:
            seen = min(slots, max(aim.watched_slots, 8 * clock.longest), drift.room(watch.drift))
            if drift.wants_direction(watch.drift, heads, seen, aim.sensitivity):
                steady_direction(state, seen, weights, biases)
            missed, recent.missed = recent.missed, 0
            steered = task.cut != 0 or is_uneven(watch.recalls)
            alarm = drift.observe(
                watch.drift, weights, biases, heads, seen, missed, aim.sensitivity, steered
            )
        if recent.since_turn == window:
            turning = slots <= _WIDE or clock.age // window % (slots // window + 1) < 2
            for head in range(heads):
                turning |= not watch.turns[head, ANCHORED]
        pointing = count == to_point or alarm
        measuring = pointing and aim.shown < heads and (alarm or _is_due(life.samples, slots))

        if refreshing or turning or measuring:
            direction(state, slots if turning or measuring else copied, weights, biases)
        if refreshing:
            copies.refresh(watch, aim, heads, copied)
        if clock.age % copies.BLOCK_ROWS == 0:
            share, cosine = turn_beyond(state, notes[copies.RENEWED] > 0)
            copies.note_beyond(notes, aim, share, cosine)
        if turning:
            end_window(watch, heads, slots)
        if recent.since_turn == window:
            recent.since_turn, recent.primed = 0, turning
        if measuring:
            find_angles(watch, aim, heads, slots)
        if pointing:
            angle = watch.turns[aim.shown, ANGLE] if measuring else UNDEFINED
            add_point(
                watch, angle, copies.score_angle(notes, watch.copies.moments, widened(REFERENCE))
            )
    return start, alarm
