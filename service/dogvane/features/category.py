"""A category: a name, such as a country or a shop. Each of its values has a weight.

Letter case and outer spaces make no difference, except in ids and in models of edition 2. 420.0 is
the value 420, since pandas writes a column of integers so once it has a gap.
"""

import unicodedata

import numpy as np
from numpy.typing import NDArray

from dogvane.features.term import FORMER, PRIME, VALUE, Points, Terms, add_term

_ZERO, _NINE, _POINT, _MINUS, _SPACE, _A, _Z = b"09.- AZ"


def folded(value: str) -> str:
    """Give the form in which a value that is not ASCII is compared."""
    return unicodedata.normalize("NFKC", value).casefold()


def split_value(
    points: Points, start: int, stop: int, seed: int, _: NDArray[np.uint8], terms: Terms, count: int
) -> int:
    """Add the one term of a value as it is written."""
    whole, end = _end_of_whole(points, start, stop), stop
    while True:
        key = ~seed
        for at in range(start, end):
            key = (key ^ int(points[np.uint64(at)])) * PRIME
        count = add_term(terms, count, key, VALUE if end == whole else FORMER, start, end)
        if end == whole:
            return count
        end = whole


def split_folded_value(
    points: Points, start: int, stop: int, seed: int, _: NDArray[np.uint8], terms: Terms, count: int
) -> int:
    """Add the one term of a value without its outer spaces, and with ASCII letters lowered."""
    while start < stop and points[np.uint64(start)] <= _SPACE:
        start += 1
    while start < stop and points[np.uint64(stop - 1)] <= _SPACE:
        stop -= 1
    key, stop = ~seed, _end_of_whole(points, start, stop)
    for at in range(start, stop):
        point = points[np.uint64(at)]
        key = (key ^ (point + 32 * (point >= _A) * (point <= _Z))) * PRIME
    return add_term(terms, count, key, VALUE, start, stop)


def _end_of_whole(points: Points, start: int, stop: int) -> int:
    """Where the digits of a value such as 420.0 end. For any other value, `stop`."""
    end = stop
    while end > start and points[np.uint64(end - 1)] == _ZERO:
        end -= 1
    if not start < end < stop or points[end - 1] != _POINT:
        return stop
    first = at = start + (points[start] == _MINUS)
    while _ZERO <= points[at] <= _NINE:
        at += 1
    return at if first < at == end - 1 else stop
