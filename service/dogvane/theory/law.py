"""The stationary law, how fast a given start approaches it, and the rate for a given error."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from dogvane.errors import InvalidInput
from dogvane.theory.circle import Chain
from dogvane.theory.ranges import (
    LARGEST_ETA,
    SMALLEST_ETA,
    check_eta,
    check_excess,
    check_features,
    check_separation,
)
from dogvane.theory.sphere import Diffusion
from dogvane.theory.step import Floats, error_at

MIXED_WITHIN = 0.25


@dataclass(frozen=True, kw_only=True)
class Law:
    """Where the weights stay in the long run, and how fast they get there."""

    separation: float
    eta: float
    features: int
    method: Literal["transition_density", "small_eta"]
    angle_sd: float
    """The root mean square of the angle from the best direction, in radians."""
    error: float
    bayes_error: float
    excess_error: float
    spectral_gap: float
    relaxation_samples: float
    """1 / spectral_gap: in the long run, this many samples divide the distance to the law by e."""
    mixing_samples: int | None
    """The samples that bring the worst start within 1/4 in total variation. Two features only."""
    warnings: tuple[str, ...]
    _angles: Floats = field(repr=False, compare=False)
    _densities: Floats = field(repr=False, compare=False)

    def density(self, angle: ArrayLike) -> Floats:
        """The density per radian. The angle is signed with two features, and 0 to π with more."""
        return np.asarray(np.interp(np.asarray(angle), self._angles, self._densities, 0, 0))

    def cdf(self, angle: ArrayLike) -> Floats:
        """The chance that the angle is at most this."""
        return np.asarray(np.interp(np.asarray(angle), self._angles, self._cumulative()))

    def quantile(self, chance: ArrayLike) -> Floats:
        """The angle under which the weights stay for this share of the time."""
        return np.asarray(np.interp(np.asarray(chance), self._cumulative(), self._angles))

    def shown(self) -> dict[str, object]:
        """The figures, as JSON values."""
        figures = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        return {**figures, "warnings": list(self.warnings)}

    def _cumulative(self) -> Floats:
        areas = np.diff(self._angles) * (self._densities[1:] + self._densities[:-1])
        cumulative: Floats = np.r_[0, np.cumsum(areas)] / areas.sum()
        return cumulative


def stationary_law(separation: float, eta: float, features: int = 2) -> Law:
    """The `Law` of the angle, for classes at ±`separation` and the learning rate `eta`.

    With more than two `features` it is known only for small rates: others raise `InvalidInput`.
    """
    check_separation(separation)
    check_eta(eta)
    check_features(features)
    if eta > _eta_limit(separation, features):
        raise InvalidInput(_rate_too_large(separation, features))
    process = _process(separation, eta, features)
    angles, densities = process.angles, process.law / process.widths
    mixing, warnings = None, []
    if isinstance(process, Chain):
        angles, densities = np.r_[-math.pi, angles], np.r_[densities[-1], densities]
        mixing = process.mixing_samples(MIXED_WITHIN)
    elif eta > (accurate := _eta_with_neglected_terms(separation, features, 0.2)):
        warnings.append(
            f"With {features} features this eta is not small, so the figures are rough;"
            f" they are close up to eta {accurate:g}."
        )
    if separation == 0:
        warnings.append("At separation 0 the classes are the same, and every angle is as good.")
    bayes, excess, gap = float(error_at(separation, 0)), _excess(process), process.spectral_gap()
    return Law(
        separation=float(separation),
        eta=float(eta),
        features=int(features),
        method="transition_density" if features == 2 else "small_eta",
        angle_sd=math.sqrt(process.law @ process.angles**2),
        error=bayes + excess,
        bayes_error=bayes,
        excess_error=excess,
        spectral_gap=gap,
        relaxation_samples=1 / gap,
        mixing_samples=mixing,
        warnings=tuple(warnings),
        _angles=angles,
        _densities=densities,
    )


def distance_to_law(separation: float, eta: float, start: float, samples: Iterable[int]) -> Floats:
    """The total-variation distance from the law after each number of samples, with two features.

    The weights begin at the angle `start`, taken to the nearest point of the grid.
    """
    check_separation(separation)
    check_eta(eta)
    counts = list(samples)
    if not math.isfinite(start):
        raise InvalidInput(f"the start must be an angle in radians, not {start}")
    if not all(0 <= count <= 1e50 and count == int(count) for count in counts):
        raise InvalidInput("each number of samples must be a whole number from 0 to 1e50")
    return Chain(separation, eta).distances(start, [int(count) for count in counts])


def largest_eta(separation: float, excess: float, features: int = 2) -> float:
    """The rate up to which the error stays within `excess` of the Bayes error, to three digits.

    For classes far apart, the error falls again at very large rates. Those are not considered.
    Raises `InvalidInput` if no rate is small enough, or if every rate is.
    """
    check_separation(separation)
    check_features(features)
    check_excess(excess)

    def excess_at(eta: float) -> float:
        return _excess(_process(separation, eta, features))

    most = _eta_limit(separation, features)
    slope = (features - 1) * math.exp(-(separation**2) / 2) / math.sqrt(2 * math.pi) / 4
    low = max(SMALLEST_ETA, min(excess / slope / 2, 0.1, most))
    while (under := excess_at(low)) > excess:
        if low == SMALLEST_ETA:
            raise InvalidInput(
                f"an excess of {excess:g} is out of reach: even eta 1e-9 leaves {under:.3g}"
            )
        low = max(SMALLEST_ETA, low / 4)

    worst = under
    while low < most:
        high = min(most, low * (2 if low < 10 else 50))
        if (over := excess_at(high)) > excess:
            break
        low, under, worst = high, over, max(worst, over)
    else:
        if features > 2:
            raise InvalidInput(
                f"{_rate_too_large(separation, features)}, and up to there the error stays within"
                f" {worst:.3g} of the Bayes error"
            )
        raise InvalidInput(
            f"there is no largest eta for an excess of {excess:g}: at separation {separation:g},"
            f" every rate keeps the error within about {worst:.3g} of the Bayes error"
        )

    # Each try is the rate of three digits where a straight line between the bounds crosses.
    low = _floored(low)
    while (least := _floored(low, up=1)) < high:
        share = (excess - under) / (over - under)
        eta = max(least, _floored(low + (high - low) * min(share, 0.999)))
        if (found := excess_at(eta)) > excess:
            high, over = eta, found
        else:
            low, under = eta, found
    return low


def _process(separation: float, eta: float, features: int) -> Chain | Diffusion:
    return Chain(separation, eta) if features == 2 else Diffusion(separation, eta, features)


def _excess(process: Chain | Diffusion) -> float:
    return max(0.0, float(process.law @ (process.rates - error_at(process.separation, 0))))


def _eta_with_neglected_terms(separation: float, features: int, size: float) -> float:
    """The η at which η·(1 + a) + η²·d, the order of what the small-η law leaves out, is `size`."""
    linear = 1 + separation
    return _floored(2 * size / (linear + math.sqrt(linear**2 + 4 * features * size)))


def _eta_limit(separation: float, features: int) -> float:
    return LARGEST_ETA if features == 2 else _eta_with_neglected_terms(separation, features, 1)


def _rate_too_large(separation: float, features: int) -> str:
    return (
        f"with {features} features the law is known only for small steps,"
        f" up to eta {_eta_limit(separation, features):g}"
    )


def _floored(value: float, up: int = 0) -> float:
    """Rounded down to three significant digits, then raised by `up` in the last."""
    digits, exponent = f"{value:.11e}".replace(".", "").split("e")
    return float(f"{int(digits[:3]) + up}e{int(exponent) - 2}")
