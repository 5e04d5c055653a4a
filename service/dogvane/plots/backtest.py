"""A backtest: what each budget catches, the share flagged each day, and the calibration."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from dogvane.evaluation.ranking import Backtest
from dogvane.plots.canvas import BLUE, GREEN, GREY, ORANGE, PINK, picture


def draw_backtest(path: Path, backtests: Mapping[str, Backtest]) -> None:
    """One line for each rule. A panel is left out if there are no times, or no probabilities."""
    first, drawers = next(iter(backtests.values())), [_draw_recall]
    if first.flagged_by_day:
        drawers.append(_draw_days)
    if any(found.calibration for found in backtests.values()):
        drawers.append(_draw_calibration)
    with picture(path, 4.8 * len(drawers), 3.8, columns=len(drawers)) as panels:
        for draw, axes in zip(drawers, panels, strict=True):
            for found, colour in zip(backtests.values(), cycle((BLUE, ORANGE, GREEN, PINK))):
                draw(axes, found, colour)
        budget = panels[0].axvline(first.budget, color=GREY, linestyle=":")
        panels[0].legend([*panels[0].lines[:-1:2], budget], [*backtests, "the budget"])


def _as_percent(share: float, _: object) -> str:
    return f"{100 * share:g}%"


def _draw_recall(axes: Axes, found: Backtest, colour: str) -> None:
    recalls = found.recall_by_budget
    axes.plot(list(map(float, recalls)), list(recalls.values()), c=colour)
    # A budget for each day catches less than the curve, which ranks all days together.
    axes.plot(found.budget, found.recall or np.nan, "o", c=colour)
    axes.set(title="Positives caught", xlabel="share of rows reviewed", xscale="log")
    axes.set(xlim=(min(0.001, found.budget), 1), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(_as_percent)
    axes.yaxis.set_major_formatter(_as_percent)


def _draw_days(axes: Axes, found: Backtest, colour: str) -> None:
    days = np.array(list(found.flagged_by_day), "datetime64[D]")
    axes.plot(days, list(found.flagged_by_day.values()), ".-", c=colour, ms=3)
    axes.axhline(found.budget, color=GREY, linestyle=":")
    axes.update_datalim([(0, 0)], updatex=False)
    axes.set_title("Share that the threshold flags each day")
    axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_formatter(_as_percent)


def _draw_calibration(axes: Axes, found: Backtest, colour: str) -> None:
    bins = [one for one in found.calibration if one.rate > 0]
    axes.plot([one.probability for one in bins], [one.rate for one in bins], "o-", c=colour, ms=4)
    least = min((min(one.probability, one.rate) for one in bins), default=0.01)
    axes.plot([least, 1], [least, 1], color=GREY, linestyle=":")
    axes.set(title="Calibration", xlabel="probability", ylabel="share that was positive")
    axes.set(xscale="log", yscale="log")
    axes.xaxis.set_major_formatter(_as_percent)
    axes.yaxis.set_major_formatter(_as_percent)
