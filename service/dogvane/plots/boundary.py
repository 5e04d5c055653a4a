"""The path of `fit`'s boundary through a set with two features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from dogvane.plots.canvas import BLUE, GREEN, GREY, INK, ORANGE, literal, picture
from dogvane.theory.batch_fit import EVERY_STEP_UNTIL, Fit
from dogvane.theory.step import Floats

MOST_POINTS = 3000
MOST_LINES = 30


def plot_fit(
    result: Fit,
    values: Floats,
    positive: NDArray[np.bool_],
    path: Path,
    *,
    title: str,
    names: Sequence[str],
    classes: Sequence[str],
) -> None:
    with picture(path, 9, 4.6, columns=2) as (plane, counts):
        draw_set(plane, values, positive, classes)
        draw_path(plane, result)
        plane.set(title=title, xlabel=literal(names[0]), ylabel=literal(names[1]))
        draw_mistakes(counts, result)
        counts.set_title("Mistakes after each step")
        add_legend(plane)


def add_legend(axes: Axes) -> None:
    """Put the entries of these axes under their whole figure."""
    handles, labels = axes.get_legend_handles_labels()
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))


def draw_set(
    axes: Axes, values: Floats, positive: NDArray[np.bool_], classes: Sequence[str] = ("0", "1")
) -> None:
    """Draw the samples, and fix the view on them. `classes` has the positive name last."""
    size = 60 if len(values) < 20 else 16 if len(values) < 500 else 6
    for side, name, colour, marker in zip(
        (False, True), classes, (ORANGE, BLUE), "so", strict=True
    ):
        points = values[positive == side]
        x, y = points[:: len(points) // MOST_POINTS + 1].T
        axes.scatter(x, y, s=size, c=colour, marker=marker, lw=0, label=literal(f"class {name}"))
    low, high = values.min(axis=0), values.max(axis=0)
    pad = 0.15 * np.where(high > low, high - low, np.maximum(1, np.abs(high)))
    axes.set(xlim=(low[0] - pad[0], high[0] + pad[0]), ylim=(low[1] - pad[1], high[1] + pad[1]))


def draw_path(axes: Axes, result: Fit) -> None:
    trail = result.path.weights
    corners = np.array([[x, y, 1] for x in axes.get_xlim() for y in axes.get_ylim()])
    scores = trail @ corners.T
    # A long run may spend most of its steps cycling out of sight.
    shown = np.flatnonzero((scores.min(axis=1) < 0) & (scores.max(axis=1) > 0))
    shown = shown[shown > 0]
    shown = shown[:: len(shown) // MOST_LINES + 1]
    draw_line(axes, trail[0], color=GREY, lw=1.3, ls="--", label="start")
    for order, index in enumerate(shown, 1):
        label = "steps, later ones darker" if order == len(shown) else None
        shade = colormaps["Greys"](0.2 + 0.45 * order / len(shown))
        draw_line(axes, trail[index], color=shade, lw=0.7, zorder=0, label=label)
    draw_line(axes, np.r_[result.weights, result.bias], color=GREEN, lw=2.2, label="result")
    # The side that the result calls positive.
    x, y = np.meshgrid(axes.get_xlim(), axes.get_ylim())
    scores = result.weights[0] * x + result.weights[1] * y + result.bias
    if scores.max() > 0:
        axes.contourf(x, y, scores, [0, scores.max()], colors=[BLUE], alpha=0.06, zorder=-1)


def draw_line(axes: Axes, weights: Floats, **style: object) -> None:
    """The line w₀x + w₁y + w₂ = 0, across the present view."""
    view = np.array([axes.get_xlim(), axes.get_ylim()])
    centre, half = view.mean(axis=1), np.diff(view).ravel() / 2
    # In units where the view is the square from −1 to 1.
    normal, offset = weights[:2] * half, weights[:2] @ centre + weights[2]
    length = np.hypot(*normal)
    ends = np.empty((0, 2))
    if abs(offset) < 2 * length:
        normal = normal / length
        ends = np.outer([-2, 2], [-normal[1], normal[0]]) - offset / length * normal
    axes.plot(*(centre + ends * half).T, scalex=False, scaley=False, **style)  # type: ignore[arg-type]


def draw_mistakes(axes: Axes, result: Fit) -> None:
    axes.plot(result.path.steps, result.path.mistakes, color=INK, lw=1)
    axes.plot(result.best_step, result.mistakes, "o", color=GREEN, clip_on=False, zorder=3)
    if result.steps > EVERY_STEP_UNTIL:
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.set(xlabel="step", ylabel="misclassified samples")
    axes.set_xlim(0, max(1, result.steps))
    axes.set_ylim(0, max(1, result.path.mistakes.max()) * 1.05)
