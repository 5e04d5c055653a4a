"""The rolling window, the angles and the history."""

import math

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.jit.compiling import inline, part, widened
from dogvane.jit.lanes import LANE, WIDTH, Lanes, each, load, store, total, where
from dogvane.rules.layout import (
    ANCHORED,
    ANGLE,
    BY_WIDTH,
    GIVEN,
    ROTATION,
    UNDEFINED,
    Tuning,
    Watch,
)


@part
def tally(watch: Watch, many: bool, codes: NDArray[np.uint8], chosen: NDArray[np.uint8]) -> None:
    """Score some rows, which must not pass the end of the ring, beside the two baselines."""
    recent, counts = watch.recent[0], watch.class_counts
    outcomes = watch.outcomes[recent.next :]
    leader, lead, wrong, ones = recent.leader, counts[recent.leader], 0, 0
    # Unless the lead can change hands, no row depends on the last and the loops are vectorised.
    close = many or abs(counts[1] - counts[0]) <= len(codes)
    previous = recent.previous
    for i in range(len(codes)):
        code, guess = widened(codes[i]), widened(chosen[i])
        outcomes[i] = code | guess << 8 | leader << 16 | previous << 24
        wrong, ones, previous = wrong + (code != guess), ones + code, code
    if close:
        for i in range(len(codes)):
            outcomes[i] = widened(outcomes[i]) & 0xFF00FFFF | leader << 16
            count = counts[codes[i]] = counts[codes[i]] + 1
            leader, lead = widened(codes[i]) if count > lead else leader, max(count, lead)
    else:
        counts[0] += len(codes) - ones
        counts[1] += ones
    recent.leader, recent.previous = leader, codes[-1]
    recent.missed += wrong
    recent.next += len(codes)
    recent.since_turn += len(codes)
    recent.filled = max(recent.filled, recent.next)
    if recent.next == len(watch.outcomes):
        recent.next = 0
    watch.life[0].samples += len(codes)
    watch.life[0].mistakes += wrong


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


@part
def find_angles(watch: Watch, tuning: Tuning, heads: int, slots: int) -> None:
    """From each head's reference to `watch.direction`."""
    plane = tuning.plane and slots == 2
    for head in range(heads):
        weights = reference = watch.direction[head]
        if tuning.reference == GIVEN:
            reference = watch.reference
        elif watch.turns[head, ANCHORED]:
            reference = watch.anchor[head]
        if plane:
            x, y = (1.0, 0.0) if tuning.reference == BY_WIDTH else (reference[0], reference[1])
            cross, dot = x * weights[1] - y * weights[0], x * weights[0] + y * weights[1]
            angle = math.atan2(cross, dot) + 0.0 if abs(cross) + abs(dot) > 0 else UNDEFINED
            watch.turns[head, ANGLE] = math.pi if angle == -math.pi else angle
        else:
            watch.turns[head, ANGLE] = _angle_between(reference, weights, slots)


@part
def end_window(watch: Watch, heads: int, slots: int) -> None:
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


@part
def _mistakes(watch: Watch) -> tuple[int, int, int]:
    """In the window: the model's, the majority's and the previous label's."""
    # Sums of 32 bits, of which a vector holds twice as many.
    model, majority, previous = np.int32(0), np.int32(0), np.int32(0)
    for i in range(watch.recent[0].filled):
        outcome = watch.outcomes[i]
        truth = np.uint8(outcome)
        model = np.int32(model + (truth != np.uint8(outcome >> 8)))
        majority = np.int32(majority + (truth != np.uint8(outcome >> 16)))
        previous = np.int32(previous + (truth != np.uint8(outcome >> 24)))
    return widened(model), widened(majority), widened(previous)


@part
def count_window(watch: Watch, counts: NDArray[np.int64]) -> None:
    """Add to `counts`, [4, 256]: each class's cases, predictions and hits, then the mistakes."""
    for i in range(watch.recent[0].filled):
        truth, chosen = watch.outcomes[i] & 255, watch.outcomes[i] >> 8 & 255
        counts[0, truth] += 1
        counts[1, chosen] += 1
        counts[2, truth] += truth == chosen
    counts[3, 0], counts[3, 1], counts[3, 2] = _mistakes(watch)


@part
def add_point(watch: Watch, angle: float) -> None:
    """When the history is full, keep every other point and take them half as often."""
    life, history, filled = watch.life[0], watch.history, watch.recent[0].filled
    model, majority, previous = _mistakes(watch)
    point = history[life.points]
    point[0], point[1] = life.samples, angle
    point[2], point[3], point[4] = model / filled, majority / filled, previous / filled
    life.points += 1
    if life.points == len(history):
        life.points //= 2
        life.stride = min(2 * life.stride, 1 << 60)
        for i in range(life.points):
            for column in range(history.shape[1]):
                history[i, column] = history[2 * i + 1, column]
