"""Where small steps lead when the features' variances differ, against the paper's conjecture."""

import math

import numpy as np

from dogvane.errors import InvalidInput
from dogvane.theory.ranges import check_separation
from dogvane.theory.step import normal_cdf, normal_density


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
