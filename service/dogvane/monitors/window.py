"""The rolling window and the history."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, part, widened
from dogvane.monitors.ranking import binned_ranking
from dogvane.monitors.state import UNDEFINED, MonitorState
from dogvane.rules.block import Trace

SAMPLE, POINT_ANGLE, ERROR, MAJORITY_ERROR, PREVIOUS_ERROR, SCORE_ANGLE = range(6)
AVERAGE_PRECISION, BASE_RATE, PRECISION, RECALL, FLAGGED, POINT_COLUMNS = range(6, 12)
"""The columns of `history`. Those of the second line are for the positive class."""

_LARGEST_ODDS = np.float32(1e30)


@inline
def tally(watch: MonitorState, many: bool, codes: NDArray[np.uint8], trace: Trace) -> None:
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
def _mistakes(watch: MonitorState) -> tuple[int, int, int]:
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


class WindowCounts(NamedTuple):
    """What the rolling window holds. The three arrays are indexed by class."""

    cases: NDArray[np.int64]
    predicted: NDArray[np.int64]
    hits: NDArray[np.int64]
    mistakes: list[int]
    """Those of the model, of guessing the majority class, and of repeating the previous label."""


def count_window(watch: MonitorState) -> WindowCounts:
    outcomes = watch.outcomes[: watch.recent[0]["filled"]].astype("<u4", copy=False)
    truth, *guesses = outcomes.view(np.uint8).reshape(-1, 4).T
    cases, predicted, hits = (
        np.bincount(codes, minlength=256)
        for codes in (truth, guesses[0], truth[truth == guesses[0]])
    )
    return WindowCounts(
        cases, predicted, hits, [int(np.count_nonzero(g != truth)) for g in guesses]
    )


@inline
def _note_positives(watch: MonitorState, point: Floats, positive: int, heads: int) -> None:
    for column in range(AVERAGE_PRECISION, POINT_COLUMNS):
        point[column] = UNDEFINED
    if positive < 0 and heads != 2:
        return
    code = positive if positive >= 0 else widened(watch.class_counts[1] <= watch.class_counts[0])
    filled, cases, flagged, hits = watch.recent[0].filled, np.int32(0), np.int32(0), np.int32(0)
    for i in range(filled):
        truth, chosen = np.uint8(watch.outcomes[i]), np.uint8(watch.outcomes[i] >> 8)
        cases, flagged = np.int32(cases + (truth == code)), np.int32(flagged + (chosen == code))
        hits = np.int32(hits + ((truth == code) & (chosen == code)))
    point[BASE_RATE], point[FLAGGED] = cases / filled, flagged / filled
    point[PRECISION] = hits / flagged if flagged else UNDEFINED
    point[RECALL] = hits / cases if cases else UNDEFINED
    life = watch.life[0]
    # Ranking a window costs as much as learning a few hundred rows, so most points repeat the last.
    due = life.samples % (life.stride * (8 if watch.calibrated else 32)) == 0
    if heads <= 2 and code < 2 and (due or life.points < 32):
        point[AVERAGE_PRECISION], point[BASE_RATE] = binned_ranking(watch, code, widened(cases))
    elif heads <= 2 and code < 2:
        last = watch.history[life.points - 1]
        point[AVERAGE_PRECISION], point[BASE_RATE] = last[AVERAGE_PRECISION], last[BASE_RATE]


@part
def add_point(
    watch: MonitorState, angle: float, score_angle: float, positive: int, heads: int
) -> None:
    """When the history is full, take points half as often, and keep those that fit that pace."""
    life, history, filled = watch.life[0], watch.history, watch.recent[0].filled
    model, majority, previous = _mistakes(watch)
    point = history[life.points]
    point[SAMPLE], point[POINT_ANGLE], point[SCORE_ANGLE] = life.samples, angle, score_angle
    point[ERROR], point[MAJORITY_ERROR] = model / filled, majority / filled
    point[PREVIOUS_ERROR] = previous / filled
    _note_positives(watch, point, positive, heads)
    life.points += 1
    if life.points == len(history):
        life.points, life.stride = 0, min(2 * life.stride, 1 << 60)
        for i in range(len(history)):
            if history[i, SAMPLE] % life.stride == 0 and life.points < len(history) - 1:
                for column in range(history.shape[1]):
                    history[life.points, column] = history[i, column]
                life.points += 1
