"""Turns the values of NumPy and of data frames into Python's own, without importing either."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any


def is_absent(value: object) -> bool:
    """Whether a value is None, or the marker that pandas has for it."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def builtin(value: Any) -> Any:
    """What to send for a value that the encoder does not know."""
    if is_absent(value):
        return None
    if isinstance(value, int):
        raise ValueError("an integer beyond 64 bits must be given as a float or a string")
    # NumPy would turn a time into a count of nanoseconds without a word.
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m"):
        raise TypeError("a time is neither a number nor a string")
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Decimal | Real):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "to_dict") and getattr(value, "ndim", None) == 1:
        return {str(name): _or_none(cell) for name, cell in value.to_dict().items()}
    if getattr(value, "ndim", None) == 1 and hasattr(value, "tolist"):
        return [_or_none(cell) for cell in value.tolist()]
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Sequence):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is neither a number nor a string")


def _or_none(cell: object) -> object:
    """In one row of an array or a frame, NaN is a missing value, as it is in the whole."""
    return None if isinstance(cell, float) and cell != cell else cell
