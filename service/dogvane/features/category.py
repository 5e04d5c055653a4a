"""A category: a name, such as a country or a shop. Each of its values has a weight.

420.0 is the value 420, since pandas writes a column of integers so once it has a gap.
"""

import numpy as np
from numpy.typing import NDArray

from dogvane.features.feature_type import (
    FORMER,
    PRIME,
    VALUE,
    Numbers,
    Points,
    StringType,
    Terms,
    add_term,
    shortened,
)

_ZERO, _NINE, _POINT, _MINUS = b"09.-"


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


def split_value(
    points: Points, start: int, stop: int, seed: int, _: NDArray[np.uint8], terms: Terms, count: int
) -> int:
    whole, end = _end_of_whole(points, start, stop), stop
    while True:
        key = ~seed
        for at in range(start, end):
            key = (key ^ int(points[np.uint64(at)])) * PRIME
        tag = VALUE if end == whole else FORMER
        count = add_term(terms, count, key, tag, start, end)
        if end == whole:
            return count
        end = whole


CATEGORY = StringType(
    name="category",
    recognises=lambda _: True,
    least_share=0,
    split=split_value,
    term_name=lambda _, value: "=" + shortened(value),
    numbers=Numbers(
        lambda numbers: numbers == np.floor(numbers),
        lambda numbers: [str(int(number)) for number in numbers.tolist()],
    ),
)
