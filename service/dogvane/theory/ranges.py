"""Refuses NaN, and arguments outside the ranges in which the results have been verified."""

from numbers import Integral

from dogvane.errors import InvalidInput, quoted

LARGEST_SEPARATION = 10.0
SMALLEST_ETA = 1e-9
LARGEST_ETA = 1e6
MOST_FEATURES = 1_000_000


def check_separation(separation: float) -> None:
    if separation > LARGEST_SEPARATION:
        raise InvalidInput(
            f"the separation must be at most {LARGEST_SEPARATION:g}: classes further apart overlap"
            " in under one sample in 1e23, so the weights stop moving long before they reach a law"
        )
    if not separation >= 0:
        raise InvalidInput(
            f"the separation must be a number from 0 to {LARGEST_SEPARATION:g}, not {separation}"
        )


def check_eta(eta: float) -> None:
    if not SMALLEST_ETA <= eta <= LARGEST_ETA:
        raise InvalidInput(f"eta must be a number from 1e-9 to 1e6, not {eta}")


def check_features(features: int) -> None:
    if not (isinstance(features, Integral) and 2 <= features <= MOST_FEATURES):
        raise InvalidInput(
            f"the number of features must be a whole number from 2 to {MOST_FEATURES:,},"
            f" not {quoted(features)}"
        )


def check_excess(excess: float) -> None:
    if not 0 < excess < 1:
        raise InvalidInput(
            f"the excess must be a share of the samples, above 0 and below 1, not {excess}"
        )
