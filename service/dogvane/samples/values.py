"""Checks names, values, labels, weights and ids.

Each function named `…_fault` gives the reason why its argument is refused, or None if it is fine.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidSample, TooLarge, quoted
from dogvane.samples.limits import LARGEST_VALUE

LONGEST_NAME = 256
"""The most characters in a feature's name, a class name or an id."""
MOST_LABELS = 256
"""The most distinct labels in one batch, since a label travels as one byte."""
LARGEST_EXACT = 2**53
"""Beyond this a float64 no longer tells neighbouring integers apart."""


class SampleTooLarge(TooLarge):
    """One sample passed a limit. In the message, `reason` follows the sample's number."""

    def __init__(self, reason: str, row: int) -> None:
        super().__init__(f"sample {row + 1}{reason}")
        self.reason = reason
        self.row = row


def number_fault(value: float) -> str | None:
    if value != value:
        return "NaN is not a number that can be learned; send null for a missing value"
    if abs(value) <= LARGEST_VALUE:
        return None
    finite = isinstance(value, float) and math.isfinite(value)
    shown = repr(value) if finite else "the number"
    return f"{shown} is out of range; values must be finite and at most 1e30 in size"


def text_fault(text: str) -> str | None:
    try:
        text.encode()
    except UnicodeError:
        return "the text is not valid Unicode: it has a lone surrogate"
    return None


def name_fault(name: object, what: str) -> str | None:
    if not isinstance(name, str):
        return f"{what} must be a string, not {type(name).__name__}"
    if len(name) > LONGEST_NAME:
        return f"{what} is longer than {LONGEST_NAME} characters"
    return text_fault(name) and f"{what} is not valid Unicode: it has a lone surrogate"


def value_fault(value: object) -> str | None:
    if isinstance(value, str):
        return text_fault(value)
    if isinstance(value, int | float):
        return number_fault(value)
    if value is None:
        return None
    return f"a value must be a number, a string, a boolean or null, not {type(value).__name__}"


def label_fault(label: object) -> str | None:
    if label is None:
        return "the label is missing"
    if isinstance(label, str):
        return name_fault(label, "the label") if label.strip() else "the label is empty"
    if not isinstance(label, int | float):
        return f"the label must be a number, a boolean or a name, not {type(label).__name__}"
    if not abs(label) <= LARGEST_EXACT:
        return "a label that is a number must be finite and at most 2^53 in size"
    return None


def weight_fault(weight: object) -> str | None:
    if not isinstance(weight, (float, int, np.integer, np.floating)):
        return f"the weight must be a number, not {type(weight).__name__}"
    return None if 0 <= weight <= LARGEST_VALUE else "the weight must be from 0 to 1e30"


def id_fault(given: object) -> str | None:
    if type(given) is str and 0 < len(given) <= LONGEST_NAME and given.isascii():
        return None
    if isinstance(given, int) and not isinstance(given, bool):
        fits = -(2**63) <= given < 2**64
        return None if fits else "an id that is a number must fit in 64 bits; send it as a string"
    return "the id is empty" if given == "" else name_fault(given, "the id")


def check_names(names: Sequence[object], row: int = 0) -> None:
    for name in () if _are_short_ascii(names) else names:
        if fault := name_fault(name, "a feature's name"):
            raise InvalidSample(fault, row, name if isinstance(name, str) else None)
    if len(set(names)) < len(names):
        seen: set[object] = set()
        for name in names:
            if name in seen:
                raise InvalidSample(f"the name {quoted(name)} is given twice", row)
            seen.add(name)


def surely_within(values: NDArray[np.floating], bound: float) -> bool:
    """If True, no value is NaN or beyond the bound. If False, some may or may not be.

    A sum of squares answers both questions in one pass, at the speed of memory.
    """
    return float(np.vdot(values, values)) < bound * bound / 2


def check_numbers(
    values: NDArray[np.floating], names: Sequence[str] | None, *, missing: bool
) -> None:
    """Check a [rows, width] array. With `missing`, NaN stands for a missing value."""
    if surely_within(values, LARGEST_VALUE):
        return
    sizes = np.abs(values)
    wrong = sizes > LARGEST_VALUE if missing else ~(sizes <= LARGEST_VALUE)
    if wrong.any():
        row, column = divmod(int(wrong.argmax()), values.shape[1])
        value = float(values[row, column])
        fault = "NaN is not a number that can be learned" if value != value else number_fault(value)
        raise InvalidSample(str(fault), row, names[column] if names else f"x{column}")


def checked_weights(weights: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The weights, or None if all are 1."""
    good = (weights >= 0) & (weights <= LARGEST_VALUE)
    if not good.all():
        row = int(good.argmin())
        raise InvalidSample(str(weight_fault(float(weights[row]))), row)
    return None if (weights == 1).all() else weights


def _are_short_ascii(names: Sequence[Any]) -> bool:
    """Such names, which most are, need not be checked one by one."""
    try:
        return "".join(names).isascii() and max(map(len, names), default=0) <= LONGEST_NAME
    except TypeError:
        return False
