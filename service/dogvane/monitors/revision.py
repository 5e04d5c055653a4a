"""Mends the rolling metrics when labels that they have counted are corrected or taken back."""

import numpy as np
from numpy.typing import NDArray

from dogvane.monitors.ranking import add_rows
from dogvane.monitors.state import MonitorState

TAKEN_BACK = -1
_LARGEST_ODDS = 1e30

Integers = NDArray[np.int64]


def revise(
    watch: MonitorState, ages: Integers, old: Integers, new: Integers, scores: NDArray[np.float64]
) -> Integers:
    """Give rows other labels, or with TAKEN_BACK none. Gives the ages of those that left.

    A row's age is the number of rows that were counted after it. `scores` has the log-odds that
    class 1 was served with; it is NaN where that is not known, or where there are many classes.
    """
    recent, window = watch.recent[0], len(watch.outcomes)
    _revise_earlier_windows(watch, ages >= recent["next"], old, new, scores)
    inside = ages < recent["filled"]
    ages, new = ages[inside], new[inside]
    places = (recent["next"] - 1 - ages) % window
    outcomes, odds = watch.outcomes[places], watch.odds[places]
    # Exact for two classes. With more, only the side of the true class's odds is known.
    right = (outcomes >> 8 & 255) == new
    by_side = np.where(right, np.abs(odds), -np.abs(odds))
    watch.odds[places] = np.where(np.isnan(scores[inside]), by_side, -odds)
    watch.outcomes[places] = outcomes >> 8 << 8 | new.clip(0).astype(np.uint32)
    if len(leaving := ages[new == TAKEN_BACK]):
        staying = np.delete(np.arange(recent["filled"]), leaving)[::-1]
        oldest_first = (recent["next"] - 1 - staying) % window
        for ring in (watch.outcomes, watch.odds):
            ring[: len(staying)], ring[len(staying) :] = ring[oldest_first], 0
        recent["next"] = recent["filled"] = len(staying)
    return np.sort(leaving)


def _revise_earlier_windows(
    watch: MonitorState,
    earlier: NDArray[np.bool_],
    old: Integers,
    new: Integers,
    scores: NDArray[np.float64],
) -> None:
    """Where a class is rare, the ranking also rests on counts of the scores of earlier windows."""
    if not watch.ranks.any():
        return

    def counts_of(codes: Integers) -> NDArray[np.float32]:
        rows = earlier & ~np.isnan(scores) & (codes != TAKEN_BACK)
        odds = np.where(codes == 1, scores, -scores)[rows].clip(-_LARGEST_ODDS, _LARGEST_ODDS)
        counts = np.zeros_like(watch.ranks)
        add_rows(counts, codes[rows].astype(np.uint32), odds.astype(np.float32), len(odds))
        return counts

    # The counts fade, so no more is moved to the other class than the old one still has.
    wrong = counts_of(old & 1)
    found = np.minimum(wrong, watch.ranks)
    share = np.divide(found, wrong, out=np.zeros_like(found), where=wrong > 0)
    watch.ranks[:] += counts_of(new) * share[::-1] - found
