"""How well scores rank the positive class, and what a budget of reviews would have caught."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

_DAY_SECONDS = 86_400
_BUDGETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


class Backtest(Struct, frozen=True, kw_only=True):
    """The figures are null unless both kinds of row were ranked."""

    budget: float
    rows: int
    """Those that were predicted once the model had learned both kinds. Only they are ranked."""
    positives: int
    average_precision: float | None = None
    auc: float | None = None
    precision: float | None = None
    recall: float | None = None
    cut: float | None = None
    """The lowest score within the budget."""
    flagged_by_day: dict[str, float] = {}
    """For each date in UTC, the share of its rows that are within the budget."""
    recall_by_budget: dict[str, float] = {}
    """What other budgets would have caught."""


def backtest(
    scores: NDArray[np.float64],
    positive: NDArray[np.bool_],
    times: NDArray[np.float64] | None,
    budget: float,
) -> Backtest:
    """Rows of one score are one step of the curves, and share what is left of the budget."""
    rows, positives = len(scores), int(positive.sum())
    if not 0 < positives < rows:
        return Backtest(budget=budget, rows=rows, positives=positives)
    levels, level, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    hits = np.bincount(level, positive)
    reviewed, caught = np.cumsum(sizes), np.cumsum(hits)
    reviews = max(1, round(budget * rows))
    flagged = np.clip((reviews - reviewed + sizes) / sizes, 0, 1)
    curve = np.append(0, reviewed), np.append(0, caught)
    return Backtest(
        budget=budget,
        rows=rows,
        positives=positives,
        average_precision=float(hits @ (caught / reviewed) / positives),
        auc=float((sizes - hits) @ (caught - hits / 2) / positives / (rows - positives)),
        precision=float(flagged @ hits / reviews),
        recall=float(flagged @ hits / positives),
        cut=float(-levels[flagged > 0][-1]),
        flagged_by_day={} if times is None else _by_day(flagged[level], times),
        recall_by_budget={
            f"{share:g}": float(np.interp(share * rows, *curve) / positives) for share in _BUDGETS
        },
    )


def _by_day(flagged: NDArray[np.float64], times: NDArray[np.float64]) -> dict[str, float]:
    days, day, sizes = np.unique(times // _DAY_SECONDS, return_inverse=True, return_counts=True)
    dates = days.astype(np.int64).astype("datetime64[D]").astype(str).tolist()
    return dict(zip(dates, (np.bincount(day, flagged) / sizes).tolist(), strict=True))
