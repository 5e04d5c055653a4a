"""With two features: the angle as a Markov chain on a few hundred points of the circle.

The points crowd round 0, where the law lives, and round π, where the slowest start lies, so their
number does not grow as η shrinks. Where they are closer together than a jump is wide, a row of the
chain is the transition density itself (Nyström's method). Elsewhere it is three neighbouring
points with the mean and variance that the density has.

Jumps are kept apart from the chance of making one, which spans 23 orders of magnitude for classes
far apart: nothing is ever subtracted from 1.
"""

import math
from collections import deque
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dogvane.theory.step import Floats, error_at, jump_density

POINTS_PER_QUARTER = 128


class Chain:
    def __init__(self, separation: float, eta: float, quarter: int = POINTS_PER_QUARTER) -> None:
        self.separation = separation
        self.eta = eta
        self.angles, self.widths = _points(separation, eta, quarter)
        self.rates = error_at(separation, self.angles)
        self.jumps = self._jumps()
        """[i, j]: the chance that a mistake at point i lands on point j."""

    @cached_property
    def law(self) -> Floats:
        """Each point's stationary mass: how often jumps land there times how long they stay."""
        # Far points may never be landed on, so they are eliminated first.
        order = np.argsort(np.abs(self.angles))
        masses = np.empty(len(order))
        masses[order] = _stationary(self.jumps[np.ix_(order, order)]) / self.rates[order]
        masses /= masses.sum()
        return masses

    def spectral_gap(self) -> float:
        """1 − |λ₂|: the share of its distance from the law that the chain loses on each sample."""
        # Weights at the best angle stay there until a mistake, so no gap exceeds the Bayes error.
        bayes = float(self.rates.min())
        # Inverting about a guess makes the slow modes the large eigenvalues, which are precise.
        guess = bayes * min(1, self.eta * (self.separation + self.eta))
        stays = np.diag(guess / self.rates)
        values = np.linalg.eigvals(np.linalg.solve(self._outflow() + stays, stays))
        slowest = values[np.argsort(-np.abs(values))[1:9]]
        decays = guess * (1 / slowest - 1)
        gaps = (2 * decays.real - np.abs(decays) ** 2) / (1 + np.abs(1 - decays))
        return min(bayes, float(gaps.min()))

    def mixing_samples(self, within: float) -> int:
        """The samples after which every start is `within` this distance of the law."""
        starts = np.arange(len(self.angles))
        # Doubling finds the scale, and the last few powers then find the leading bits.
        powers = deque([(1, self._step())], maxlen=13)
        while self._distances(starts, *powers[-1]).max() > within:
            samples, power = powers[-1]
            powers.append((2 * samples, _product(power, power)))
        powers.pop()
        done, reached = 0, np.eye(len(starts))
        for samples, power in reversed(powers):
            further = _product(reached, power)
            if self._distances(starts, done + samples, further).max() > within:
                done, reached = done + samples, further
        return done + (powers[0][0] if powers else 1)

    def distances(self, start: float, samples: list[int]) -> Floats:
        """The total-variation distance from the law after each number of samples."""
        first = np.abs(_wrapped(self.angles - start)).argmin()
        reached = np.zeros((len(samples), len(self.angles)))
        reached[:, first] = 1
        power = self._step()
        for bit in range(max(samples, default=0).bit_length()):
            rows = [row for row, count in enumerate(samples) if count >> bit & 1]
            reached[rows] = _product(reached[rows], power)
            power = _product(power, power)
        return self._distances(np.full(len(samples), first), np.array(samples, float), reached)

    def _distances(self, starts: NDArray[np.intp], samples: int | Floats, rows: Floats) -> Floats:
        # A chain that has not yet jumped sits on one exact angle, to which the law gives no mass.
        rates = self.rates[starts]
        unmoved = np.exp(samples * 1.0 * np.log1p(-np.minimum(rates, 1 - 1e-16)))
        difference = rows - self.law
        difference[np.arange(len(starts)), starts] -= unmoved
        distances: Floats = (unmoved + np.abs(difference).sum(axis=1)) / 2
        return distances

    def _step(self) -> Floats:
        step: Floats = np.diag(1 - self.rates) + self.rates[:, None] * self.jumps
        return step

    def _outflow(self) -> Floats:
        """I − jumps, with the diagonal summed from the rest of its row."""
        outflow = -self.jumps
        np.fill_diagonal(outflow, 0)
        np.fill_diagonal(outflow, -outflow.sum(axis=1))
        return outflow

    def _jumps(self) -> Floats:
        a, eta, angles = self.separation, self.eta, self.angles
        typical = np.arctan(-eta * a * np.sin(angles))
        nearest = np.abs(_wrapped(angles - (angles + typical)[:, None])).argmin(axis=1)
        # The two kinds of row are blended over a range, since a seam would ripple the law.
        coarse = np.clip((self.widths[nearest] / eta - 1) / 0.4, 0, 1)
        jumps = np.zeros((len(angles), len(angles)))

        rows = np.flatnonzero(coarse < 1)
        sampled = jump_density(a, eta, angles[rows, None], angles - angles[rows, None])
        jumps[rows] = (1 - coarse[rows, None]) * _normalized(sampled * self.widths)

        rows = np.flatnonzero(coarse > 0)
        sizes = typical[rows, None] + eta * np.linspace(-12, 12, 49)
        chances = _normalized(jump_density(a, eta, angles[rows, None], sizes))
        points = (nearest[rows, None] + [-1, 0, 1]) % len(angles)
        offsets = _wrapped(angles[points] - angles[rows, None])
        jumps[rows[:, None], points] += coarse[rows, None] * _three_points(offsets, sizes, chances)
        return jumps


def _points(separation: float, eta: float, quarter: int) -> tuple[Floats, Floats]:
    """Angles in (−π, π], ascending, and the arc that each stands for.

    There are 4·quarter + 2, so that a right angle, where the density of a very large step breaks
    off, falls between two points.
    """
    # Evenly spaced over three standard deviations of the law, then geometrically.
    core = 3 * math.sqrt(eta / max(2 * separation, eta / 1e6))
    pitch = math.asinh(math.pi / 2 / core) / (quarter + 0.5)
    steps = pitch * np.arange(quarter + 1)
    near, widths = core * np.sinh(steps), core * pitch * np.cosh(steps)
    half, widths = np.r_[near, math.pi - near[::-1]], np.r_[widths, widths[::-1]]
    return np.r_[-half[-2:0:-1], half], np.r_[widths[-2:0:-1], widths]


def _three_points(offsets: Floats, sizes: Floats, chances: Floats) -> Floats:
    """Chances on three `offsets` that match the mean of the jumps and, if possible, their variance.

    The variance comes out too large only far from the law, where the drift swamps the noise.
    """
    left, right = offsets[:, 1] - offsets[:, 0], offsets[:, 2] - offsets[:, 1]
    centred = sizes - offsets[:, 1:2]
    mean, square = (chances * centred).sum(axis=1), (chances * centred**2).sum(axis=1)
    square = np.maximum(square, np.maximum(mean * right, -mean * left))
    down = (square - mean * right) / (left * (left + right))
    up = (square + mean * left) / (right * (left + right))
    return np.stack([down, 1 - down - up, up], axis=1)


def _stationary(chances: Floats) -> Floats:
    """The unscaled stationary masses. Grassmann–Taksar–Heyman elimination keeps tails precise."""
    work = chances.copy()
    for last in range(len(work) - 1, 0, -1):
        work[:last, last] /= work[last, :last].sum()
        work[:last, :last] += np.outer(work[:last, last], work[last, :last])
    masses = np.ones(len(work))
    for point in range(1, len(work)):
        masses[point] = masses[:point] @ work[:point, point]
    return np.maximum(masses, 0)


def _wrapped(angles: Floats) -> Floats:
    wrapped: Floats = angles - 2 * math.pi * np.round(angles / (2 * math.pi))
    return wrapped


def _normalized(rows: Floats) -> Floats:
    shares: Floats = rows / rows.sum(axis=1, keepdims=True)
    # Products of smaller numbers would be subnormal, and slow.
    shares[np.abs(shares) < 1e-100] = 0
    return shares


def _product(first: Floats, second: Floats) -> Floats:
    """Rows are scaled back to 1, since each squaring would double their rounding error."""
    return _normalized(first @ second)
