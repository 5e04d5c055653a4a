"""The kernels that a model calls: learn, predict, explain and survey.

Whatever happens now and then happens at a count of rows, never at the end of a batch.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats
from dogvane.jit.compiling import inline, kernel, part, widened
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.rolling import add_point, count_window, end_window, find_angles, tally
from dogvane.rules.auto import learning as auto
from dogvane.rules.decision import choose, odds_of
from dogvane.rules.layout import (
    ANCHORED,
    ANGLE,
    AUTO,
    PROBABILITY,
    SCORE,
    SERVED_AT,
    SERVED_CLASS,
    SERVED_HEADS,
    UNDEFINED,
    Answers,
    Learner,
    Span,
    Tuning,
    Watch,
)
from dogvane.rules.perceptron import learning as plain

LOOK_ROWS = drift.LOOK_ROWS
_WATCHED_SLOTS = 2048
"""Of a sparse model, the detector sees the slots that came first, which are the common ones."""
_WIDE = 4096
"""With more slots, the rotation is taken over a pair of windows now and then, not over each."""


@part
def _find_direction(learner: Learner, tuning: Tuning, into: Floats, biases: Floats) -> None:
    if tuning.rule == AUTO:
        auto.direction(learner, into, biases)
    else:
        plain.direction(learner, into, biases)


@inline
def _as_served(tuning: Tuning, span: Span, odds: NDArray[np.float32]) -> None:
    """Score the predictions that were really given out."""
    _, answers, start, stop, chosen = span
    for row in range(start, stop):
        served = answers.served[row]
        if served[SERVED_CLASS] >= 0:
            chosen[row - start] = served[SERVED_CLASS]
            if tuning.rule == AUTO:
                marks, truth = answers.marks[served[SERVED_AT] :], widened(answers.codes[row])
                odds[row - start] = odds_of(tuning, marks, served[SERVED_HEADS], truth)


@inline
def _look(learner: Learner, tuning: Tuning, watch: Watch) -> bool:
    clock, recent = learner.clock[0], watch.recent[0]
    heads, slots, missed, recent.missed = clock.heads, clock.slots, recent.missed, 0
    weights, biases = watch.direction, watch.biases
    if tuning.rule == AUTO:
        slots = min(slots, max(_WATCHED_SLOTS, 8 * clock.longest))
    if drift.wants_direction(watch.drift, heads, slots, tuning.sensitivity):
        if tuning.rule == AUTO:
            auto.steady_direction(learner, slots, weights, biases)
        else:
            plain.direction(learner, weights, biases)
    return drift.observe(watch.drift, weights, biases, heads, slots, missed, tuning.sensitivity)


@inline
def _angle_for_history(learner: Learner, tuning: Tuning, watch: Watch) -> float:
    """An angle costs every slot, so a wide model repeats its last until enough rows have passed."""
    clock, life, shown = learner.clock[0], watch.life[0], max(tuning.positive, 0)
    angle: float = UNDEFINED
    if life.points % (max(clock.slots - 512, 0) // 4 // life.stride + 1):
        angle = watch.history[life.points - 1, 1]
    elif shown < clock.heads:
        _find_direction(learner, tuning, watch.direction, watch.biases)
        find_angles(watch, tuning, clock.heads, clock.slots)
        angle = watch.turns[shown, ANGLE]
    return angle


@kernel
def learn(
    learner: Learner,
    tuning: Tuning,
    watch: Watch,
    rows: Rows,
    answers: Answers,
    start: int,
    chosen: NDArray[np.uint8],
) -> int:
    """Learn from row `start` on. After an alarm it stops and gives the next row; else it gives −1.

    `chosen` is room for LOOK_ROWS predictions.
    """
    clock, recent, life = learner.clock[0], watch.recent[0], watch.life[0]
    window = len(watch.outcomes)
    while start < rows.size:
        to_point = life.stride - (life.samples & life.stride - 1)
        to_window = window - max(recent.next, recent.since_turn)
        count = min(rows.size - start, LOOK_ROWS - clock.age % LOOK_ROWS, to_point, to_window)
        stop, odds = start + count, watch.odds[recent.next :]
        span = (rows, answers, start, stop, chosen)
        if tuning.rule == AUTO:
            auto.learn_rows(learner, tuning, span, odds)
        else:
            plain.learn_rows(learner, tuning, span)
        if len(answers.served):
            _as_served(tuning, span, odds)
        tally(watch, tuning.many, answers.codes[start:stop], chosen)
        start = stop

        alarm = clock.age % LOOK_ROWS == 0 and _look(learner, tuning, watch)
        if recent.since_turn == window:
            recent.since_turn = 0
            turning = clock.slots <= _WIDE or clock.age // window % (clock.slots // window + 1) < 2
            for head in range(clock.heads):
                turning |= not watch.turns[head, ANCHORED]
            if turning:
                _find_direction(learner, tuning, watch.direction, watch.biases)
                end_window(watch, clock.heads, clock.slots)
            recent.primed = turning
        if count == to_point:
            add_point(watch, _angle_for_history(learner, tuning, watch))
        if alarm:
            return start
    return -1


@kernel
def survey(learner: Learner, tuning: Tuning, watch: Watch, counts: NDArray[np.int64]) -> None:
    """Bring `watch.direction` and the angles up to date, and count the window's outcomes."""
    _find_direction(learner, tuning, watch.direction, watch.biases)
    find_angles(watch, tuning, learner.clock[0].heads, learner.clock[0].slots)
    count_window(watch, counts)


@kernel
def predict(
    learner: Learner, tuning: Tuning, rows: Rows, chosen: NDArray[np.uint8], found: Floats
) -> None:
    """Fill `found`, [rows, heads, columns], with the columns of `marks` up to PROBABILITY.

    With fewer columns it gets the last of those. A score is as the model computes it.
    """
    heads, marks = learner.clock[0].heads, learner.marks
    skipped = PROBABILITY + 1 - found.shape[2]
    for row in range(rows.size):
        if tuning.rule == AUTO:
            auto.score_row(learner, tuning, rows, row)
        for head in range(heads):
            if tuning.rule == AUTO:
                odds = odds_of(tuning, marks, heads, head if tuning.many else 1)
                marks[head, PROBABILITY] = 1 / (1 + math.exp(-odds))
            else:
                marks[head, SCORE] = plain.score(learner, rows, row, head)
            for column in range(found.shape[2]):
                found[row, head, column] = marks[head, skipped + column]
        chosen[row] = choose(tuning, marks, heads)


@kernel
def explain(learner: Learner, tuning: Tuning, rows: Rows, row: int, head: int) -> int:
    """Leave a row's slots in `rows.places`, and in `rows.inputs` their shares of a head's score."""
    if tuning.rule == AUTO:
        return auto.contributions(learner, tuning, rows, row, head)
    return plain.contributions(learner, rows, row, head)
