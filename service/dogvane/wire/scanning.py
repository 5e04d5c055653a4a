"""A compiled reader for JSON samples that differ only in their numbers.

A JSON library makes a Python object of every number while it holds the GIL, which takes several
times as long as learning them. Here the library reads only the first sample. Its text is then a
pattern for the rest, and their numbers go straight into an array.

This never refuses anything and never guesses: whatever it is not sure of, it leaves to the library.
"""

import contextlib
import re
from itertools import accumulate

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput
from dogvane.jit.compiling import inline, kernel, widened
from dogvane.samples.batch import Batch
from dogvane.samples.building import Sample, batch_of_arrays
from dogvane.wire.documents import DECODE_ERRORS

_LONGEST_SAMPLE_BYTES = 100_000
_OPENING = re.compile(rb"[ \t\r\n]*(\[[ \t\r\n]*)?(?=\{)")
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|(-?[0-9][0-9.eE+-]*+)|[{}]')
_BETWEEN = {True: re.compile(rb"\r?\n(?=\{)"), False: re.compile(rb"[ \t\r\n]*,[ \t\r\n]*(?=\{)")}
_CLOSING = {True: re.compile(rb"[ \t\r\n]*"), False: re.compile(rb"[ \t\r\n]*\][ \t\r\n]*")}

_POWERS = np.array([float(10**power) for power in range(23)])
"""The powers of ten that a float holds exactly."""
_SIGNS = np.array([1.0, -1.0])
"""Looked up, since no processor can predict a sign."""
_EXACT = 2**53
_MOST_BEFORE_A_DIGIT = 10**17
_ZERO, _MINUS, _PLUS, _POINT, _E = b"0-+.e"

_decode_sample = msgspec.json.Decoder(Sample).decode


def scan_samples(body: bytes, *, lines: bool) -> Batch | None:
    """Labelled samples, as a JSON list or one a line. None if they are not all of one pattern."""
    opening = _OPENING.match(body)
    if opening is None or bool(opening[1]) == lines:
        return None
    texts, end = _pattern(body, opening.end())
    between = _BETWEEN[lines].match(body, end)
    if not texts or between is None:
        return None
    if (found := _roles(texts)) is None:
        return None
    columns, width, names = found
    count = len(columns)
    texts.append(between[0])
    bounds = np.array([0, *accumulate(map(len, texts))])
    pattern = np.frombuffer(b"".join(texts), np.uint8)
    most_rows = len(body) // (len(pattern) + count) + 1
    values, others = np.empty((most_rows, width)), np.empty((most_rows, count - width))
    data = np.frombuffer(body, np.uint8)
    rows, end = _scan(data, opening.end(), pattern, bounds, columns, values, others)
    if not rows or not _CLOSING[lines].fullmatch(body, end):
        return None
    weights = others[:rows, 1] if count - width > 1 else None
    with contextlib.suppress(InvalidInput):
        return batch_of_arrays(values[:rows], others[:rows, 0].astype(np.int64), weights, names)
    return None


def warm_up() -> None:
    scan_samples(b'{"features":[0],"label":0}\n' * 2, lines=True)


def _pattern(body: bytes, start: int) -> tuple[list[bytes], int]:
    """The texts around the numbers of the object at `start`, and where it ends."""
    texts, depth = [], 0
    for token in _TOKEN.finditer(body, start, start + _LONGEST_SAMPLE_BYTES):
        if token[1]:
            texts.append(body[start : token.start()])
            start = token.end()
        elif token[0] in b"{}":
            depth += 1 if token[0] == b"{" else -1
            if depth == 0:
                return [*texts, body[start : token.end()]], token.end()
    return [], 0


def _roles(texts: list[bytes]) -> tuple[NDArray[np.int64], int, list[str] | None] | None:
    """The column of each number, the number of features, and their names.

    Each number is replaced by its own place, counted from 2 since a weight of 1 is the default.
    Where the library then finds the places shows what each is for.
    """
    places = range(2, len(texts) + 1)
    marked = b"".join(b"%b%d" % pair for pair in zip(texts, places, strict=False)) + texts[-1]
    try:
        sample = _decode_sample(marked)
    except DECODE_ERRORS:
        return None
    features, names = sample.features, None
    if isinstance(features, dict):
        names = sorted(features)
        features = [features[name] for name in names]
    roles = [*features, sample.label, *([] if sample.weight == 1 else [sample.weight])]
    if not features or sample.id is not None or len(roles) != len(places) or {*roles} != {*places}:
        return None
    return np.argsort(np.array(roles)), len(features), names


@inline
def _byte(data: NDArray[np.uint8], at: int) -> int:
    """Unsigned, or each look would first ask whether to count from the end."""
    return widened(data[np.uint64(at)]) if at < len(data) else 0


@inline
def _digits(data: NDArray[np.uint8], at: int, value: int) -> tuple[int, int]:
    """Append the digits at `at` to `value`. It stops early rather than overflow."""
    digit = _byte(data, at) - _ZERO
    while 0 <= digit <= 9 and value < _MOST_BEFORE_A_DIGIT:
        value, at = value * 10 + digit, at + 1
        digit = _byte(data, at) - _ZERO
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
def _number(data: NDArray[np.uint8], at: int, whole: bool) -> tuple[float, int]:
    """The JSON number at `at` and its end. NaN for anything else, or for one that is not easy."""
    negative = _byte(data, at) == _MINUS
    first = at + negative
    digits, at = _digits(data, first, 0)
    if at == first or (at > first + 1 and _byte(data, first) == _ZERO):
        return np.nan, at
    integer_end, power = at, 0
    if _byte(data, at) == _POINT:
        digits, at = _digits(data, at + 1, digits)
        power = integer_end + 1 - at
        if power == 0:
            return np.nan, at
    if _byte(data, at) | 32 == _E:
        sign = _byte(data, at + 1)
        first = at + 1 + (sign == _MINUS or sign == _PLUS)  # noqa: SIM109
        exponent, at = _digits(data, first, 0)
        if at == first:
            return np.nan, at
        power += -exponent if sign == _MINUS else exponent
    if at == integer_end:
        return (float(-digits if negative else digits) if digits < _EXACT else np.nan), at
    if whole or abs(power) >= len(_POWERS):
        return np.nan, at
    value = digits * _POWERS[power] if power > 0 else _quotient(digits, _POWERS[-power])
    # A larger value may be an integer that names a category, and its spelling then matters.
    return (value * _SIGNS[np.uint64(negative)] if value < _EXACT else np.nan), at


@inline
def _past(
    data: NDArray[np.uint8], at: int, pattern: NDArray[np.uint8], start: int, stop: int
) -> int:
    """The place after this part of the pattern, or −1 if it does not stand at `at`."""
    while start < stop:
        if _byte(data, at) != pattern[np.uint64(start)]:
            return -1
        at, start = at + 1, start + 1
    return at


@kernel
def _scan(
    data: NDArray[np.uint8],
    at: int,
    pattern: NDArray[np.uint8],
    bounds: NDArray[np.int64],
    columns: NDArray[np.int64],
    values: NDArray[np.float64],
    others: NDArray[np.float64],
) -> tuple[int, int]:
    """Gives the number of samples that fit the pattern, and where the last of them ends.

    The column after the last of `values` is the label, and the next the weight.
    """
    count, width, end = len(columns), values.shape[1], 0
    for row in range(len(values)):
        for place in range(count):
            at, column = _past(data, at, pattern, bounds[place], bounds[place + 1]), columns[place]
            if at < 0:
                return row, end
            value, at = _number(data, at, column == width)
            if value != value:
                return row, end
            if column < width:
                values[row, column] = value
            else:
                others[row, column - width] = value
        at = _past(data, at, pattern, bounds[count], bounds[count + 1])
        if at < 0:
            return row, end
        end, at = at, _past(data, at, pattern, bounds[count + 1], bounds[count + 2])
        if at < 0:
            return row + 1, end
    return len(values), end
