"""One step of the angle: how likely a mistake is, and where it throws the weights."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dogvane.theory.ranges import check_eta, check_separation

Floats = NDArray[np.float64]


def normal_density(x: Floats) -> Floats:
    return np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def normal_cdf(x: ArrayLike) -> Floats:
    """Φ, with full relative precision far into the lower tail. NumPy has no erfc."""
    scaled = np.asarray(x, dtype=np.float64) / -math.sqrt(2)
    values = np.fromiter(map(math.erfc, scaled.ravel().tolist()), np.float64, scaled.size)
    return values.reshape(scaled.shape) / 2


def error_at(separation: float, angle: ArrayLike) -> Floats:
    """The chance of a mistake, and so of a jump, for weights at this angle."""
    return normal_cdf(-separation * np.cos(angle))


def jump_density(separation: float, eta: float, angle: ArrayLike, jump: ArrayLike) -> Floats:
    """The density with which one sample moves the weights from `angle` to `angle + jump`.

    Over the circle it sums to the chance of a mistake, Φ(−a·cos angle); otherwise the weights
    stay. It is the density of w + ηZ along the ray at `angle + jump`, integrated outwards for as
    long as Z is a mistake. In units of η, the mean of w + ηZ lies p along that ray and q beside
    it, and the mistakes end at R = 1/(η·cos jump), or never on a ray that points backwards:

        n(q)·[n(p) − n(R − p) + p·(Φ(R − p) − Φ(−p))]
    """
    check_separation(separation)
    check_eta(eta)
    jump = np.asarray(jump, dtype=np.float64)
    landing = np.asarray(angle, dtype=np.float64) + jump
    cos, sin = np.cos(jump), np.sin(jump)
    pull = separation * np.cos(landing)
    p = cos / eta + pull
    q = sin / eta + separation * np.sin(landing)
    # R − p, written so that two numbers near 1/η are never subtracted.
    rest = np.where(cos > 0, sin * sin / (eta * cos) - pull, np.inf)
    # Φ(R − p) − Φ(−p) is taken in whichever tail keeps its digits.
    side = np.where(p > 0, 1.0, -1.0)
    between = side * (normal_cdf(side * rest) - normal_cdf(-side * p))
    along = normal_density(p) - normal_density(rest) + p * between
    density: Floats = normal_density(q) * np.maximum(along, 0)
    return density
