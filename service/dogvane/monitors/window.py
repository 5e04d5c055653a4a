"""The rolling window and the history."""

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.compiler import inline, kernel, part, widened
from dogvane.monitors.state import Watch
from dogvane.rules.block import Trace

_LARGEST_ODDS = np.float32(1e30)


@inline
def tally(watch: Watch, many: bool, codes: NDArray[np.uint8], trace: Trace) -> None:
    """Score some rows, which must not pass the end of the ring, beside the two baselines."""
    recent, counts = watch.recent[0], watch.class_counts
    outcomes, chosen, odds = watch.outcomes[recent.next :], trace.chosen, watch.odds[recent.next :]
    for i in range(len(codes)):
        odds[i] = max(-_LARGEST_ODDS, min(trace.odds[i], _LARGEST_ODDS))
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


@kernel
def count_window(watch: Watch, counts: NDArray[np.int64]) -> None:
    """Add to `counts`, [4, 256]: each class's cases, predictions and hits, then the mistakes."""
    for i in range(watch.recent[0].filled):
        truth, chosen = watch.outcomes[i] & 255, watch.outcomes[i] >> 8 & 255
        counts[0, truth] += 1
        counts[1, chosen] += 1
        counts[2, truth] += truth == chosen
    counts[3, 0], counts[3, 1], counts[3, 2] = _mistakes(watch)


@part
def add_point(watch: Watch, angle: float, score_angle: float) -> None:
    """When the history is full, take points half as often, and keep those that fit that pace."""
    life, history, filled = watch.life[0], watch.history, watch.recent[0].filled
    model, majority, previous = _mistakes(watch)
    point = history[life.points]
    point[0], point[1], point[5] = life.samples, angle, score_angle
    point[2], point[3], point[4] = model / filled, majority / filled, previous / filled
    life.points += 1
    if life.points == len(history):
        life.points, life.stride = 0, min(2 * life.stride, 1 << 60)
        for i in range(len(history)):
            if history[i, 0] % life.stride == 0 and life.points < len(history) - 1:
                for column in range(history.shape[1]):
                    history[life.points, column] = history[i, column]
                life.points += 1
