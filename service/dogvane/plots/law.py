"""The stationary law, laid over a histogram of simulated angles."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from dogvane.plots.canvas import BLUE, INK, picture
from dogvane.plots.simulation import simulate
from dogvane.theory import Law
from dogvane.theory.step import Floats

MOST_VALUES = 100_000_000
"""The limit on simulated samples times features, which keeps a plot to a few seconds."""
MOST_READINGS = 20_000
LEAST_RELAXATIONS = 100
"""A shorter run has not seen enough of the law to be worth drawing."""
DISCARDED_READINGS = 20


def plot_law(law: Law, path: Path, seed: int = 0) -> int:
    """Draw the law, and give the number of samples simulated: 0 if it would take too many."""
    angles, samples = simulated_angles(law, seed)
    with picture(path, 7, 4) as (axes,):
        draw_law(axes, law, angles, f"simulated, {samples:,} samples")
        axes.set_title(
            f"Normalized perceptron: separation {law.separation:g}, η = {law.eta:g},"
            f" {law.features:,} features"
        )
        axes.set_ylabel("density, per degree")
        axes.set_ylim(0, axes.get_ylim()[1] * 1.12)
        axes.legend(loc="upper center", ncols=2, borderaxespad=0)
    return samples


def simulated_angles(law: Law, seed: int) -> tuple[Floats, int]:
    """Angles read twice in each relaxation time, and the number of samples behind them."""
    stride = math.ceil(law.relaxation_samples / 2)
    # A reading costs about as much as learning 50 samples.
    readings = min(MOST_READINGS, MOST_VALUES // ((stride + 50) * law.features))
    if readings < 2 * LEAST_RELAXATIONS:
        return np.empty(0), 0
    run = simulate(
        law.separation, law.eta, readings=readings, stride=stride, features=law.features, seed=seed
    )
    return run.angles[DISCARDED_READINGS:], readings * stride


def draw_law(axes: Axes, law: Law, angles: Floats, label: str) -> None:
    low, high = law.quantile([1e-4, 1 - 1e-4])
    if len(angles):
        edges = np.linspace(low, high, min(60, round(2.5 * len(angles) ** (1 / 3))) + 1)
        shares = np.histogram(angles, edges)[0] / len(angles)
        edges = np.degrees(edges)
        axes.stairs(shares / np.diff(edges), edges, fill=True, color=BLUE, alpha=0.35, label=label)
    grid = np.linspace(low, high, 600)
    name = "computed law" if law.features == 2 else "small-η law"
    axes.plot(np.degrees(grid), np.radians(law.density(grid)), color=INK, lw=1.5, label=name)
    axes.set_xlabel("angle from the best direction, in degrees")
    axes.set_ylim(bottom=0)
