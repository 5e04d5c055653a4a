"""How well scores rank the positive class, and what a budget of reviews would have caught."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_DAY_SECONDS = 86_400
_BUDGETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_BIN_EDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97)
_STRETCHES, _STUDENT_T = 20, 2.093
"""The second is the 97.5% quantile for one degree of freedom fewer than the first."""


class Budget(NamedTuple):
    """How many rows can be reviewed: a share of all, or else so many on each day."""

    share: float = 0.01
    per_day: int | None = None


class CalibrationBin(Struct, frozen=True):
    rows: int
    probability: float
    """The mean of those that the rows were given."""
    rate: float
    """The share of them that was positive."""


class Backtest(Struct, frozen=True, kw_only=True):
    """The figures are null unless both kinds of row were ranked."""

    budget: float
    """The share of the rows that is flagged."""
    per_day: int | None = None
    rows: int
    """Those that were predicted once both kinds could be known. Only they are ranked."""
    positives: int
    average_precision: float | None = None
    auc: float | None = None
    precision: float | None = None
    recall: float | None = None
    cut: float | None = None
    """The one score that would have flagged the budget's share of the rows."""
    threshold: float | None = None
    """The same as a probability, for the setting `threshold`."""
    mean_probability: float | None = None
    calibration: list[CalibrationBin] = []
    flagged_by_day: dict[str, float] = {}
    """For each date in UTC, the share of its rows that `cut` flags."""
    recall_by_budget: dict[str, float] = {}
    """What other budgets would have caught."""


class Difference(Struct, frozen=True):
    """One ranking's average precision less another's, with its 95% interval."""

    average_precision: float
    low: float
    high: float


class _Levels:
    """The rows grouped by their score, highest first. Each group is one step of the curves."""

    def __init__(self, scores: Floats, positive: Mask) -> None:
        _, self.level, self.sizes = np.unique(-scores, return_inverse=True, return_counts=True)
        self.positive, self.hits = positive, np.bincount(self.level, positive)

    def average_precision(self, without: slice = slice(0)) -> float:
        level, count = self.level[without], len(self.sizes)
        sizes = self.sizes - np.bincount(level, minlength=count)
        hits = self.hits - np.bincount(level, self.positive[without], count)
        return float(hits @ (np.cumsum(hits) / np.cumsum(sizes).clip(1)) / max(hits.sum(), 1))

    def flagged(self, reviews: int) -> Floats:
        """How much of each row is reviewed. Tied rows share what is left of the budget."""
        shares: Floats = np.clip((reviews - np.cumsum(self.sizes) + self.sizes) / self.sizes, 0, 1)
        return shares[self.level]


def backtest(
    scores: Floats,
    positive: Mask,
    times: Floats | None,
    budget: Budget,
    probabilities: Floats | None = None,
) -> Backtest:
    """Rank the rows, by their probabilities if there are any. `times` must not fall."""
    rows, positives = len(scores), int(positive.sum())
    if not 0 < positives < rows:
        return Backtest(budget=budget.share, per_day=budget.per_day, rows=rows, positives=positives)
    ranked_by = scores if probabilities is None else probabilities
    levels, share = _Levels(ranked_by, positive), budget.share
    days, starts = np.unique([] if times is None else times // _DAY_SECONDS, return_index=True)
    overall = flagged = levels.flagged(max(1, round(share * rows)))
    if budget.per_day is not None:
        each = zip(np.split(ranked_by, starts[1:]), np.split(positive, starts[1:]), strict=True)
        flagged = np.concatenate([_Levels(*day).flagged(budget.per_day) for day in each])
        overall, share = levels.flagged(round(flagged.sum())), float(flagged.mean())
    dates = days.astype(np.int64).astype("datetime64[D]").astype(str).tolist()
    by_day = [float(day.mean()) for day in np.split(overall, starts[1:])]
    sizes, hits = levels.sizes, levels.hits
    curve = np.append(0, np.cumsum(sizes)), np.append(0, np.cumsum(hits))
    return Backtest(
        budget=share,
        per_day=budget.per_day,
        rows=rows,
        positives=positives,
        average_precision=levels.average_precision(),
        auc=float((sizes - hits) @ (curve[1][1:] - hits / 2) / positives / (rows - positives)),
        precision=float(flagged @ positive / flagged.sum()),
        recall=float(flagged @ positive / positives),
        cut=float(scores[overall > 0].min()),
        threshold=None if probabilities is None else _threshold(probabilities[overall > 0].min()),
        mean_probability=None if probabilities is None else float(probabilities.mean()),
        calibration=[] if probabilities is None else _calibration(probabilities, positive),
        flagged_by_day=dict(zip(dates, by_day, strict=False)),
        recall_by_budget={
            f"{some:g}": float(np.interp(some * rows, *curve) / positives) for some in _BUDGETS
        },
    )


def difference(scores: Floats, others: Floats, positive: Mask) -> Difference | None:
    """Compare two rankings of the same rows. None if there are too few for an interval.

    The interval is the jackknife's, over stretches of consecutive rows, since neighbours share
    their customers and their model, and are not independent.
    """
    if min(np.count_nonzero(positive), np.count_nonzero(~positive)) < _STRETCHES // 2:
        return None
    ours, theirs = _Levels(scores, positive), _Levels(others, positive)
    ends = np.linspace(0, len(scores), _STRETCHES + 1).astype(int).tolist()
    found = [
        ours.average_precision(without) - theirs.average_precision(without)
        for without in (slice(0), *map(slice, ends, ends[1:]))
    ]
    margin = _STUDENT_T * math.sqrt((_STRETCHES - 1) * np.var(found[1:]))
    return Difference(found[0], found[0] - margin, found[0] + margin)


def _threshold(probability: float) -> float:
    """Rounded down to a few digits, so that the last row within the budget is still flagged."""
    nearest_end = max(min(probability, 1 - probability), 1e-12)
    scale = 10 ** (3 - math.floor(math.log10(nearest_end)))
    return min(max(math.floor(probability * scale), 1), scale - 1) / int(scale)


def _calibration(probabilities: Floats, positive: Mask) -> list[CalibrationBin]:
    bins = np.searchsorted(_BIN_EDGES, probabilities)
    sums = np.bincount(bins), np.bincount(bins, probabilities), np.bincount(bins, positive)
    return [
        CalibrationBin(int(rows), float(expected / rows), float(found / rows))
        for rows, expected, found in zip(*sums, strict=True)
        if rows
    ]
