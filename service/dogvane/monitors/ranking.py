"""Average precision and the area under the ROC curve, for two classes.

They are exact over the window if it holds enough of both. At 1% positives it holds ten, which say
little: so windows that lack a class are kept on, as fading counts of their scores.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, kernel, part, widened
from dogvane.monitors.state import UNDEFINED, MonitorState

BINS = 512
"""Sixteen for each doubling of a score's size, from 2⁻⁶ to 2¹⁰, on either side of 0."""

_ENOUGH_CASES, _ENOUGH_SHARE = 50, 0.05
_KEPT_CASES, _KEPT_WINDOWS = 100, 100
_Sums = NDArray[Any]


class Ranking(NamedTuple):
    average_precision: float
    auc: float
    cases: float
    """Of the rarer class, on which they rest."""
    base_rate: float


def _is_enough(positives: int, rows: int) -> bool:
    return min(positives, rows - positives) >= min(_ENOUGH_CASES, _ENOUGH_SHARE * rows)


_has_enough = inline(_is_enough)


@kernel
def add_rows(
    ranks: NDArray[np.float32], outcomes: NDArray[np.uint32], odds: NDArray[np.float32], rows: int
) -> None:
    """Count each row by its class, and by the bin of the score that class 1 had."""
    for i in range(rows):
        code, bits = outcomes[i] & 1, widened(np.float32(abs(odds[i])).view(np.int32))
        size = min(max((bits >> 19) - (127 - 6) * 16, 0), BINS // 2 - 1)
        ranks[code, BINS // 2 + (size if (odds[i] > 0) == code else ~size)] += 1


@part
def end_ring(watch: MonitorState) -> None:
    """Keep the counts of a full window that had too few of one class, before it is overwritten."""
    ranks, rows = watch.ranks, len(watch.outcomes)
    ones, kept_zeros, kept_ones, fading = 0, 0.0, 0.0, 0.0
    for i in range(rows):
        ones += watch.outcomes[i] & 1
    if not _has_enough(ones, rows):
        add_rows(ranks, watch.outcomes, watch.odds, rows)
        for at in range(BINS):
            kept_zeros, kept_ones = kept_zeros + ranks[0, at], kept_ones + ranks[1, at]
        fading = _KEPT_WINDOWS * rows / (kept_zeros + kept_ones)
        fading = min(1.0, fading, _KEPT_CASES / min(kept_zeros, kept_ones))
    for at in range(BINS):
        ranks[0, at] *= fading
        ranks[1, at] *= fading


@inline
def binned_ranking(watch: MonitorState, positive: int, cases: int) -> tuple[float, float]:
    """The average precision and the base rate of `ranking`, from bins. The window has `cases`."""
    ranked, filled, kept = watch.ranked, watch.recent[0].filled, 0.0
    earlier = not _has_enough(cases, filled)
    for at in range(BINS):
        ranked[0, at], ranked[1, at] = watch.ranks[0, at] * earlier, watch.ranks[1, at] * earlier
        kept = max(kept, ranked[0, at], ranked[1, at])
    add_rows(ranked, watch.outcomes, watch.odds, watch.recent[0].next if kept else filled)
    found, rows, precision = 0.0, 0.0, 0.0
    for rank in range(BINS):
        at = BINS - 1 - rank if positive else rank
        found, rows = found + ranked[positive, at], rows + ranked[0, at] + ranked[1, at]
        precision += ranked[positive, at] * found / rows if ranked[positive, at] else 0.0
    return min(precision / found, 1.0) if 0 < found < rows else UNDEFINED, min(found / rows, 1.0)


def ranking(watch: MonitorState, positive: int) -> Ranking | None:
    """None unless both classes have been seen."""
    filled, newest = watch.recent[0]["filled"], watch.recent[0]["next"]
    odds, positives = watch.odds[:filled], watch.outcomes[:filled] & 255 == positive
    if not watch.calibrated:
        # Saved format 1 kept no margins, and has zeros in their place.
        odds, positives = odds[odds != 0], positives[odds != 0]
    if _is_enough(int(np.count_nonzero(positives)), filled) or not watch.ranks.any():
        hits, others = np.sort(odds[positives]), np.sort(-odds[~positives])
        found = len(hits) - hits.searchsorted(hits)
        above = len(others) - others.searchsorted(hits, "right")
        level = len(others) - others.searchsorted(hits, "left")
        return _ranking(np.ones(len(hits)), found, above, level, len(others))
    kept = watch.ranks.copy()
    add_rows(kept, watch.outcomes, watch.odds, int(newest))
    ranks = kept.astype(np.float64)
    counts, wrong = (ranks[1, ::-1], ranks[0, ::-1]) if positive else ranks
    some, level = counts > 0, wrong.cumsum()
    return _ranking(
        counts[some], counts.cumsum()[some], (level - wrong)[some], level[some], level[-1]
    )


def _ranking(
    counts: Floats, found: _Sums, above: _Sums, level: _Sums, negatives: float
) -> Ranking | None:
    """Each array has an entry for each score that positives have: how many have it, how many have
    it or more, and how many negatives have more, and it or more.
    """
    positives = float(counts.sum())
    if not (positives and negatives):
        return None
    precision = float((counts * found / (found + level)).sum()) / positives
    auc = 1 - float((counts * (above + level)).sum() / (2 * positives * negatives))
    cases, rows = min(positives, negatives), float(positives + negatives)
    return Ranking(min(precision, 1.0), max(auc, 0.0), cases, positives / rows)
