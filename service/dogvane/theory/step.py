"""One step of the angle: the chance of a mistake, the jump that it causes, and the mean drift."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dogvane.errors import InvalidInput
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


def limit_angle(separation: float, noise_sd: float) -> float:
    """The size of the angle at which the weights settle as η → 0, on one side or the other.

    The second feature, which says nothing of the class, has the standard deviation `noise_sd`.
    The result is the first angle at which the mean step stops pushing outwards. It is 0, the best
    angle, only if noise_sd² ≥ 1 − a·Φ(−a)/n(a).
    """
    check_separation(separation)
    if not 1e-6 <= noise_sd <= 1e6:
        raise InvalidInput(f"noise_sd must be a number from 1e-6 to 1e6, not {noise_sd}")

    def pushes_outwards(angle: float) -> bool:
        cos, sin = math.cos(angle), math.sin(angle)
        spread = math.hypot(cos, noise_sd * sin)
        margin = np.asarray(separation * cos / spread)
        # The two parts of E[Z across w; mistake], each divided by sin(angle).
        outwards = (1 - noise_sd**2) * cos / spread * normal_density(margin)
        return bool(outwards > separation * normal_cdf(-margin))

    low, high = 0.0, math.pi / 2
    if not pushes_outwards(low):
        return 0.0
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if pushes_outwards(middle) else (low, middle)
    return low
