"""Redraw the pictures of experiments.md, and print its tables: python experiments.py [FOLDER]

Every run is seeded, and uses the engine that the service runs.
"""

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import DogvaneError

try:
    from dogvane.plots import boundary
except DogvaneError as error:
    sys.exit(str(error))

from PIL import Image

from dogvane.plots.canvas import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, picture
from dogvane.plots.law import draw_law
from dogvane.plots.simulation import Run, simulate
from dogvane.theory import distance_to_law, jump_density, limit_angle, stationary_law
from dogvane.theory.batch_fit import Mode, fit

Floats = NDArray[np.float64]
COLOURS = (BLUE, ORANGE, GREEN, PINK)
WIDTH = 8.6
LONG_RUN = 10_000_000


def standard_and_normalized(path: Path) -> None:
    print("| η | `standard` | `normalized` | `normalized`, computed |")
    runs: dict[float, list[Run]] = {}
    for eta in (0.5, 0.1, 0.02):
        law = stationary_law(1, eta)
        runs[eta] = [
            simulate(1, eta, rule=rule, readings=20_000, stride=LONG_RUN // 20_000)
            for rule in ("standard", "normalized")
        ]
        pairs = [(rms(run.angles), run.error) for run in runs[eta]] + [(law.angle_sd, law.error)]
        print(f"| {eta} |", *map(cell, pairs))

    with picture(path, WIDTH, 3.3, columns=2) as (trace, spread):
        for rule, colour in (("standard", ORANGE), ("normalized", BLUE)):
            run = simulate(1, 0.1, rule=rule, readings=1500, start=2, seed=1)
            trace.plot(np.degrees(run.angles), color=colour, lw=0.9)
        trace.set(title="The same samples, at η = 0.1", xlabel="sample", ylabel="angle, in degrees")
        trace.set(xlim=(0, 1500), ylim=(-180, 180), yticks=range(-180, 181, 90))
        standard, normalized = runs[0.1]
        edges = np.linspace(-180, 180, 91).tolist()
        shades = {"density": True, "histtype": "stepfilled", "alpha": 0.55}
        spread.hist(np.degrees(standard.angles), edges, color=ORANGE, label="standard", **shades)  # type: ignore[arg-type]
        draw_law(spread, stationary_law(1, 0.1), normalized.angles, "normalized")
        spread.set(title="In the long run", ylabel="density, per degree")
        spread.set(xlim=(-135, 135), ylim=(0, 0.033), xticks=range(-135, 136, 45))
        spread.legend(loc="upper right", handlelength=1.2, borderaxespad=0)


def convergence(path: Path) -> None:
    law, runs, stride = stationary_law(1, 0.1), 4000, 25
    samples = np.arange(0, 501, 5)
    with picture(path, WIDTH, 3.5, columns=2) as (fall, rates):
        for number, (start, colour) in enumerate(zip((180, 120, 30, 0), COLOURS, strict=True)):
            angle = math.radians(start)
            distances = distance_to_law(1, 0.1, angle, samples.tolist())
            fall.semilogy(samples, distances, color=colour, label=f"from {start}°")
            seeds = range(number * runs, (number + 1) * runs)
            angles = [
                simulate(1, 0.1, readings=8, stride=stride, start=angle, seed=seed).angles
                for seed in seeds
            ]
            for reading, chances in enumerate(law.cdf(angles).T, 1):
                shares = np.histogram(chances, bins=20, range=(0, 1))[0] / runs
                # Below this, the sampling noise of the runs is most of the distance.
                if (distance := np.abs(shares - 1 / 20).sum() / 2) > 0.06:
                    fall.plot(reading * stride, distance, "o", color=colour, ms=4)
        slope = 6 * (1 - law.spectral_gap) ** samples[40:]
        fall.plot(samples[40:], slope, color=INK, ls=":", label="slope of (1 − gap)ⁿ")
        fall.set(title="Distance from the law, at η = 0.1", xlabel="sample")
        fall.set(ylabel="total variation", xlim=(0, 500), ylim=(1e-6, 1.5))
        fall.legend(loc="lower left")

        etas = np.geomspace(0.01, 1, 21)
        gaps = [stationary_law(1, eta).spectral_gap for eta in etas]
        rates.loglog(etas, gaps, color=BLUE, label="spectral gap")
        rates.loglog(etas, etas * law.bayes_error, color=INK, ls=":", label="η·a·Φ(−a)")
        rates.loglog(etas, list(map(smallest_density, etas)), color=RED, label="the proof's δ")
        rates.set(title="The real rate, and the proved one", xlabel="η", ylim=(1e-9, 1))
        rates.set_ylabel("share of the distance lost per sample")
        rates.legend(loc="lower left")
    print("| η | Spectral gap | The proof's δ | Mixing time, in samples |")
    for eta in (1, 0.1, 0.02, 0.001):
        law, smallest = stationary_law(1, eta), smallest_density(eta)
        delta = f"{smallest:.1g}" if smallest else "under 1e-300"
        print(f"| {eta} | {law.spectral_gap:.3g} | {delta} | {law.mixing_samples:,} |")


def narrowing(path: Path) -> None:
    with picture(path, WIDTH, 3.3, columns=2) as (laws, widths):
        grid = np.linspace(-60, 60, 601)
        for eta, colour in zip((0.004, 0.02, 0.1, 0.5), COLOURS, strict=True):
            density = np.radians(stationary_law(1, eta).density(np.radians(grid)))
            laws.plot(grid, density, color=colour, label=f"η = {eta}")
        laws.set(title="The computed law", xlabel="angle, in degrees", ylabel="density, per degree")
        laws.set(xlim=(-60, 60), ylim=(0, None))
        laws.legend()

        etas = np.geomspace(0.001, 1, 13)
        computed = [stationary_law(1, eta).angle_sd for eta in etas]
        simulated = [
            rms(simulate(1, eta, readings=2000, stride=math.ceil(6 / eta)).angles)
            for eta in etas[::2].tolist()
        ]
        widths.loglog(etas, np.degrees(computed), color=BLUE, label="computed")
        widths.loglog(etas[::2], np.degrees(simulated), "o", color=BLUE, ms=4, label="simulated")
        widths.loglog(etas, np.degrees(np.sqrt(etas / 2)), color=INK, ls=":", label="√(η/2a)")
        ticks = [1, 2, 5, 10, 20, 50]
        widths.set(title="Its width", xlabel="η", ylabel="root mean square angle, in degrees")
        widths.set_yticks(ticks, list(map(str, ticks)))
        widths.legend()
    print("| Features | η | √((d − 1)η/2a) | Small-η law | Simulated |")
    for features, eta in ((3, 0.08), (16, 0.01), (16, 0.05), (256, 0.02)):
        law = stationary_law(1, eta, features)
        run = simulate(1, eta, readings=2000, stride=500, features=features)
        closed = math.degrees(math.sqrt((features - 1) * eta / 2))
        pairs = [(law.angle_sd, law.error), (rms(run.angles), run.error)]
        print(f"| {features} | {eta} | {closed:.1f}° |", *map(cell, pairs))


def unequal_variances(path: Path) -> None:
    limit = math.degrees(limit_angle(1, 0.3))
    print("| Rule | Mean size of the angle | Error |")
    with picture(path, WIDTH, 3.3, columns=2) as (trace, limits):
        for eta, colour in ((0.01, ORANGE), (0.001, BLUE)):
            for seed in range(4):
                stride = round(0.5 / eta)
                run = simulate(1, eta, readings=400, stride=stride, noise_sd=0.3, seed=seed)
                label = None if seed else f"η = {eta}"
                angles = np.degrees(np.r_[0, run.angles])
                trace.plot(np.arange(401) / 2, angles, color=colour, lw=0.9, label=label)
            run = simulate(1, eta, readings=1000, stride=LONG_RUN // 1000, noise_sd=0.3)
            size = np.degrees(np.abs(run.angles[20:]).mean())
            print(f"| `normalized`, η = {eta} | {size:.1f}° | {run.error:.3f} |")
        run = simulate(1, 0, rule="auto", readings=1, stride=LONG_RUN // 10, noise_sd=0.3)
        print(f"| `auto` | | {run.error:.3f} |")
        for angle in (-limit, limit):
            trace.axhline(angle, color=INK, ls=":", lw=1)
        trace.set(title="Leaving the best angle: noise of 0.3", xlabel="samples × η")
        trace.set(ylabel="angle, in degrees", xlim=(0, 200), ylim=(-90, 90))
        trace.set_yticks([-round(limit), -30, 0, 30, round(limit)])
        trace.legend(loc="center right")

        noises = np.linspace(0.02, 1, 400)
        settled = [math.degrees(limit_angle(1, noise)) for noise in noises]
        limits.plot(noises, settled, color=INK, label="computed, η → 0")
        sizes = [
            np.abs(simulate(1, 0.001, readings=200, stride=10_000, noise_sd=noise).angles[100:])
            for noise in np.arange(1, 11) / 10
        ]
        means = np.degrees(np.mean(sizes, axis=1))
        limits.plot(np.arange(1, 11) / 10, means, "o", c=BLUE, ms=4, label="simulated, η = 0.001")
        limits.set(title="Where the weights settle", ylabel="size of the angle, in degrees")
        limits.set(xlabel="standard deviation of the second feature", yticks=range(0, 91, 30))
        limits.legend()


def different_starts(path: Path) -> None:
    values, positive = two_clouds(2.1)
    starts = ([1, -1, 0.5], [-0.6, 1, 0.6], [-1, -0.3, 1])
    modes: tuple[Mode, ...] = ("online", "batch")
    with picture(path, WIDTH, 3.9, columns=2) as panels:
        for axes, mode in zip(panels, modes, strict=True):
            boundary.draw_set(axes, values, positive)
            steps = []
            for start, colour in zip(starts, (GREEN, RED, PINK), strict=True):
                result = fit(values, positive, mode=mode, eta=0.01, start=start)
                boundary.draw_line(axes, np.array(start), color=colour, ls="--", lw=1)
                boundary.draw_line(axes, result.path.weights[-1], color=colour, lw=2)
                steps.append(result.steps)
            axes.set_title("{} mode: {}, {} and {} steps".format(mode.capitalize(), *steps))
        panels[0].plot([], color=GREY, ls="--", lw=1, label="start")
        panels[0].plot([], color=GREY, lw=2, label="end, in the same colour")
        boundary.add_legend(panels[0])


def step_sizes(path: Path) -> None:
    values, positive = two_clouds(2.1)
    # Off the origin, the bias has far to go, and a large step throws the line across both classes.
    values += 3
    with picture(path, WIDTH, 5.4, rows=2, columns=3) as panels:
        for column, eta in enumerate((0.0005, 0.005, 1)):
            result = fit(values, positive, mode="batch", eta=eta, start=[-0.4, 1, -2.5])
            boundary.draw_set(panels[column], values, positive)
            boundary.draw_path(panels[column], result)
            panels[column].set_title(f"η = {eta:g}: {result.steps:,} steps")
            boundary.draw_mistakes(panels[column + 3], result)
            panels[column + 3].set(ylim=(0, 50), ylabel="" if column else "misclassified samples")
        boundary.add_legend(panels[0])


def overlapping_classes(path: Path) -> None:
    values, positive = two_clouds(0.9)
    result = fit(values, positive, eta=0.1, start=[1, -1, 0.5], max_steps=200)
    with picture(path, WIDTH, 3.9, columns=2) as (plane, counts):
        boundary.draw_set(plane, values, positive)
        boundary.draw_path(plane, result)
        x, y = values[result.witnesses].T
        plane.plot(x, y, "o", ms=10, mfc="none", mec=RED, label="no line fits these")
        plane.set_title(f"Online mode, stopped after {result.steps} steps")
        boundary.draw_mistakes(counts, result)
        counts.set_title(
            f"The best weights: {result.mistakes} mistakes, at step {result.best_step}"
        )
        boundary.add_legend(plane)


def two_clouds(offset: float) -> tuple[Floats, NDArray[np.bool_]]:
    positive = np.arange(80) % 2 == 1
    noise = np.random.default_rng(3).standard_normal((80, 2))
    return 0.8 * noise + np.outer(2.0 * positive - 1, [0.8 * offset, 0.6 * offset]), positive


def smallest_density(eta: float) -> float:
    grid = np.linspace(-math.pi, math.pi, 361)
    return float(jump_density(1, eta, grid[:, None], grid).min())


def cell(angle_and_error: tuple[float, float]) -> str:
    angle, error = angle_and_error
    return f"{math.degrees(angle):.1f}°, {error:.4f} |"


def rms(angles: Floats) -> float:
    return math.sqrt(np.mean(angles**2))


EXPERIMENTS = (
    standard_and_normalized,
    convergence,
    narrowing,
    unequal_variances,
    different_starts,
    step_sizes,
    overlapping_classes,
)


def main(folder: Path, experiments: Sequence[Callable[[Path], None]] = EXPERIMENTS) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for experiment in experiments:
        path = folder / f"{experiment.__name__.replace('_', '-')}.png"
        print(path)
        experiment(path)
        # A palette makes each file about half the size.
        Image.open(path).convert("RGB").quantize(256, Image.Quantize.MEDIANCUT).save(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images")
