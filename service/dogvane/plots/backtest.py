"""A backtest: the share of each day's rows that a budget flags, and what each budget catches."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from dogvane.evaluation.ranking import Backtest
from dogvane.plots.canvas import BLUE, GREEN, GREY, ORANGE, PINK, picture


def draw_backtest(path: Path, backtests: Mapping[str, Backtest]) -> None:
    """One line for each rule. Without times there are no days to draw."""
    first = next(iter(backtests.values()))
    panels = 2 if first.flagged_by_day else 1
    with picture(path, 5.5 * panels, 3.8, columns=panels) as axes:
        for (rule, found), colour in zip(
            backtests.items(), (BLUE, ORANGE, GREEN, PINK) * len(backtests), strict=False
        ):
            recalls = found.recall_by_budget
            axes[0].plot(list(map(float, recalls)), list(recalls.values()), c=colour, label=rule)
            if panels == 2:
                days = np.array(list(found.flagged_by_day), "datetime64[D]")
                axes[1].plot(days, list(found.flagged_by_day.values()), ".-", c=colour, ms=3)
        axes[0].axvline(first.budget, color=GREY, linestyle=":", label="the budget")
        axes[0].set(title="Positives caught", xlabel="share of rows reviewed", xscale="log")
        axes[0].set(xlim=(min(0.001, first.budget), 1), ylim=(0, 1.02))
        axes[0].xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axes[0].legend()
        if panels == 2:
            axes[1].axhline(first.budget, color=GREY, linestyle=":")
            axes[1].set(title="Share flagged each day", ylim=(0, None))
            axes[1].xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
        for one in axes:
            one.yaxis.set_major_formatter(PercentFormatter(1))
