"""Checks on saved arrays, which anyone may have written, before kernels use them unchecked."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import DTypeLike, NDArray

from dogvane.errors import UnreadableModel

Named = Mapping[str, NDArray[Any]]
Ranges = Mapping[str, tuple[NDArray[Any], float, float]]
"""For each thing that a message may name: its values, and the least and the most they may be."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise UnreadableModel(f"the saved model is corrupt: check {what}")


def take(given: Named, name: str, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """The array of this name, type and shape. −1 is any length."""
    array = given.get(name)
    if array is None or array.dtype != dtype or array.ndim != len(shape):
        raise UnreadableModel(f"the saved model is corrupt: '{name}' is missing or of another type")
    fits = all(wanted in (-1, found) for wanted, found in zip(shape, array.shape, strict=True))
    require(fits, f"the shape of '{name}'")
    return array


def fill(parts: Named, given: Named) -> None:
    """Copy into each of the views `parts` the given array of its name."""
    for name, part in parts.items():
        part[...] = take(given, name, part.dtype, *part.shape)


def require_ranges(ranges: Ranges) -> None:
    for what, (values, least, most) in ranges.items():
        require(
            not values.size or least <= float(values.min()) <= float(values.max()) <= most, what
        )
