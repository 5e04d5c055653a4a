"""A category: a name, such as a country or a shop. Each of its values has a weight."""

import re

import numpy as np
from numpy.typing import NDArray

from dogvane.features.feature_type import (
    PRIME,
    VALUE,
    Numbers,
    Points,
    StringType,
    Terms,
    shortened,
)

CODE = r"^(?:0[0-9]+|[0-9]+(?:\.[0-9]+){2,})$"
"""Digits that are not written as a quantity is: 02134, 1.2.3, 192.168.0.1."""
_CODE = re.compile(CODE)


def is_code(cell: str) -> bool:
    return _CODE.fullmatch(cell) is not None


def split_value(
    points: Points, start: int, stop: int, seed: int, _: NDArray[np.uint8], terms: Terms, count: int
) -> int:
    key = ~seed
    for at in range(start, stop):
        key = (key ^ int(points[np.uint64(at)])) * PRIME
    terms[count, 0], terms[count, 1], terms[count, 2], terms[count, 3] = key, VALUE, start, stop
    return count + 1


CATEGORY = StringType(
    name="category",
    recognises=lambda _: True,
    least_share=0,
    split=split_value,
    term_name=lambda _, value: "=" + shortened(value),
    numbers=Numbers(lambda numbers: numbers == np.floor(numbers), lambda number: str(int(number))),
)
