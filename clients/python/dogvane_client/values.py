"""Turns the values of NumPy and of data frames into Python's own, without importing either."""

from collections.abc import Mapping, Sequence, Set
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

from dogvane_client.errors import invalid_sample

DEEPEST = 32


def is_absent(value: object) -> bool:
    """Whether a value is None, or a marker that pandas or NumPy has for it."""
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def builtin(value: Any) -> Any:
    """What to send for a value that the encoder does not know."""
    if is_absent(value):
        return None
    if isinstance(value, int):
        raise ValueError("an integer beyond 64 bits must be given as a float or a string")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    # NumPy would turn either into a count of nanoseconds without a word.
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind == "m":
        return list(value) if value.ndim else _or_none(float(value / type(value)(1, "s")))
    if kind == "M":
        return list(value) if value.ndim else _spelled_time(value)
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
    if isinstance(value, Set):
        return sorted(value, key=str)
    raise TypeError(f"a {type(value).__name__} is neither a number, a string nor a time")


def plain_features(features: Any, row: int) -> Any:
    """The features as a server would get them: dicts, lists, strings, numbers and None."""

    def plain(value: Any, name: str | None, depth: int) -> Any:
        try:
            if isinstance(value, str):
                value.encode()
            elif not isinstance(value, dict | list | float | int | None):
                return plain(builtin(value), name, depth)
        except UnicodeError:
            raise invalid_sample("the text is not valid Unicode", row, name) from None
        except (TypeError, ValueError) as error:
            raise invalid_sample(str(error), row, name) from None
        if not isinstance(value, dict | list):
            return value
        if depth > DEEPEST:
            raise invalid_sample(f"the event is nested more than {DEEPEST} deep", row, name)
        path = "" if name is None else f"{name}."
        if isinstance(value, list):
            return [plain(item, f"{path or 'x'}{at}", depth + 1) for at, item in enumerate(value)]
        if not all(isinstance(key, str) for key in value):
            raise invalid_sample("a feature's name must be a string", row, name)
        return {plain(k, name, 0): plain(item, path + k, depth + 1) for k, item in value.items()}

    return plain(features, None, 1)


def _spelled_time(at: Any) -> str | None:
    """A datetime64 in ISO form. One that counts in hours would be written without its minutes."""
    return None if at != at else str(at.astype("M8[m]") if at.dtype == "M8[h]" else at)


def _or_none(cell: object) -> object:
    """In one row of an array or a frame, NaN is a missing value, as it is in the whole."""
    return None if isinstance(cell, float) and cell != cell else cell
