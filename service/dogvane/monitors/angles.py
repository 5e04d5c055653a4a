"""How far the weights have turned: from their reference, in the last window, and at an alarm."""

import math
from typing import NamedTuple

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, kernel, part
from dogvane.jit.lanes import LANE, WIDTH, Lanes, each, load, store, total, where
from dogvane.monitors import copies
from dogvane.monitors.state import (
    ANCHORED,
    ANGLE,
    AUTOMATIC,
    FIRST_PAST,
    GIVEN,
    ROTATION,
    UNDEFINED,
    MonitorOptions,
    MonitorState,
    measured,
)


@inline
def _within(vector: Floats, at: int, slots: int) -> Lanes:
    return where(load(LANE, 0) < slots - at, load(vector, at), 0.0)


@part
def _angle_between(a: Floats, b: Floats, slots: int) -> float:
    """In [0, π]. An arc cosine would lose half its digits near both ends."""
    a_squares, b_squares = each(0.0), each(0.0)
    for i in range(0, slots, WIDTH):
        x, y = _within(a, i, slots), _within(b, i, slots)
        a_squares, b_squares = a_squares + x * x, b_squares + y * y
    a_length, b_length = math.sqrt(total(a_squares)), math.sqrt(total(b_squares))
    if not (1e-150 < a_length < math.inf and 1e-150 < b_length < math.inf):
        return UNDEFINED
    apart, together = each(0.0), each(0.0)
    for i in range(0, slots, WIDTH):
        x, y = _within(a, i, slots) * (1 / a_length), _within(b, i, slots) * (1 / b_length)
        apart, together = apart + (x - y) * (x - y), together + (x + y) * (x + y)
    return 2 * math.atan2(math.sqrt(total(apart)), math.sqrt(total(together)))


@kernel
def find_angles(watch: MonitorState, options: MonitorOptions, heads: int, slots: int) -> None:
    """From each head's reference to `watch.direction`."""
    plane = options.plane and slots == 2
    for head in range(heads):
        weights = reference = watch.direction[head]
        if options.reference == GIVEN:
            reference = watch.reference
        elif watch.turns[head, ANCHORED]:
            reference = watch.anchor[head]
        elif not (plane and options.reference == AUTOMATIC):
            watch.turns[head, ANGLE] = UNDEFINED
            continue
        if plane:
            x, y = (1.0, 0.0) if options.reference == AUTOMATIC else (reference[0], reference[1])
            cross, dot = x * weights[1] - y * weights[0], x * weights[0] + y * weights[1]
            angle = math.atan2(cross, dot) + 0.0 if abs(cross) + abs(dot) > 0 else UNDEFINED
            watch.turns[head, ANGLE] = math.pi if angle == -math.pi else angle
        else:
            watch.turns[head, ANGLE] = _angle_between(reference, weights, slots)


@part
def end_window(watch: MonitorState, heads: int, slots: int) -> None:
    """Note how far `watch.direction` has turned, and anchor the heads that still follow it."""
    for head in range(heads):
        weights, turns = watch.direction[head], watch.turns[head]
        if watch.recent[0].primed:
            turns[ROTATION] = _angle_between(watch.earlier[head], weights, slots)
        anchoring = not turns[ANCHORED] and _angle_between(weights, weights, slots) != UNDEFINED
        for i in range(0, slots, WIDTH):
            store(watch.earlier, (head, i), _within(weights, i, slots))
            if anchoring:
                store(watch.anchor, (head, i), _within(weights, i, slots))
        if anchoring:
            turns[ANCHORED] = 1


class Turn(NamedTuple):
    head: int
    """The one whose margin fell, or else the one that turned most."""
    since: int
    angle: float
    score_angle: float | None
    before: Floats
    after: Floats
    """That head's weights, at length 1."""


def last_turn(watch: MonitorState, heads: int, slots: int) -> Turn | None:
    """From a copy that is older than the change to `watch.direction`. None if there is no copy."""
    notes, place = watch.copies.notes, copies.copy_before_change(watch)
    if place < 0 or not heads:
        return None
    after = copies.unit_direction(watch, heads, slots)
    before = watch.copies.weights[:heads, : after.shape[1], FIRST_PAST + place]
    apart, together = (np.sqrt(np.square(after + sign * before).sum(axis=1)) for sign in (-1, 1))
    head = int(apart.argmax())
    if heads > 1 and notes[copies.EVIDENCE] > copies.ALARMING:
        head = min(int(notes[copies.FALLEN_CLASS]), heads - 1)
    by_scores = measured(copies.score_angle(notes, watch.copies.moments, FIRST_PAST + place))
    angle = 2 * math.atan2(apart[head], together[head])
    since = int(notes[copies.FIRST_FROZEN_AT + place])
    return Turn(head, since, angle, by_scores, before[head].copy(), after[head])
