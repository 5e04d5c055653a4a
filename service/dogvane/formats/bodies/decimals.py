"""A JSON number, read in a kernel and rounded exactly as Python rounds it, or not read at all."""

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.compiler import inline, widened

Bytes = NDArray[np.uint8]
"""Text followed by zero bytes, at which every loop stops."""

_POWERS = np.array([float(10**power) for power in range(23)])
"""The powers of ten that a float holds exactly."""
_SIGNS = np.array([1.0, -1.0])
"""A lookup is faster than a branch, since the processor cannot predict a sign."""
_EXACT = 2**53
_MOST_BEFORE_A_DIGIT = 10**17
_ZERO, _MINUS, _PLUS, _POINT, _E = b"0-+.e"


@inline
def byte_at(data: Bytes, at: int) -> int:
    """The index is unsigned, which spares numba's test for a negative one."""
    return widened(data[np.uint64(at)])


@inline
def _digits(data: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append the digits at `at` to `value`. It stops early rather than overflow."""
    digit = byte_at(data, at) - _ZERO
    while 0 <= digit <= 9 and value < _MOST_BEFORE_A_DIGIT:
        value, at = value * 10 + digit, at + 1
        digit = byte_at(data, at) - _ZERO
    return value, at


@inline
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits that add up to it, so that their products are exact (Dekker)."""
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@inline
def _quotient(digits: int, divisor: float) -> float:
    """The float nearest to digits / divisor, or NaN if it is too near a tie to tell."""
    rounded = float(digits)
    rough = rounded / divisor
    if digits <= _EXACT:
        return rough
    (a, b), (c, d), product = _halves(rough), _halves(divisor), rough * divisor
    lost = a * c - product + a * d + b * c + b * d
    rest = (rounded - product - lost + (digits - widened(rounded))) / divisor
    low, high = rough + rest * (1 - 2.0**-30), rough + rest * (1 + 2.0**-30)
    return low if low == high else np.nan


@inline
def number_at(data: Bytes, at: int) -> tuple[float, int]:
    """The JSON number at `at` and its end. NaN for anything else, or for one that is not easy."""
    negative = byte_at(data, at) == _MINUS
    first = at + negative
    digits, at = _digits(data, first, 0)
    if at == first or (at > first + 1 and byte_at(data, first) == _ZERO):
        return np.nan, at
    integer_end, power = at, 0
    if byte_at(data, at) == _POINT:
        digits, at = _digits(data, at + 1, digits)
        power = integer_end + 1 - at
        if power == 0:
            return np.nan, at
    if byte_at(data, at) | 32 == _E:
        sign = byte_at(data, at + 1)
        first = at + 1 + (sign == _MINUS or sign == _PLUS)  # noqa: SIM109
        exponent, at = _digits(data, first, 0)
        if at == first:
            return np.nan, at
        power += -exponent if sign == _MINUS else exponent
    if at == integer_end:
        return (float(-digits if negative else digits) if digits < _EXACT else np.nan), at
    if abs(power) >= len(_POWERS):
        return np.nan, at
    value = digits * _POWERS[power] if power > 0 else _quotient(digits, _POWERS[-power])
    # A larger value may be an integer that names a category, and its spelling then matters.
    return (value * _SIGNS[np.uint64(negative)] if value < _EXACT else np.nan), at
