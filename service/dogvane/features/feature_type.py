"""The interface of a feature type. Each type has its own module, and is listed in `registry`.

A number reaches a rule as it is. Every other type splits a string into terms: a category into one,
a text into its words. Each term gets a weight, and is known by a 64-bit key.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dogvane.samples.batch import FeatureType

Points = NDArray[np.uint32]
Terms = NDArray[np.int64]
"""[terms, 4]: the key, a tag, and where the term starts and stops among the code points."""
KEY, TAG, START, STOP = range(4)
Splitter = Callable[[Points, int, int, int, NDArray[np.uint8], Terms, int], int]
"""(points, start, stop, seed, table, terms, count): appends the terms of points[start:stop] to the
`count` that there are, at most two for each code point and one more, and gives the new count.

It is compiled, with the functions that it calls, but imports no numba: a command that only sends
samples needs the types too. `seed` is the hash of the feature's name, and integers wrap at 64 bits.
"""

VALUE = 0
"""The tag of a term that is the whole string."""
FORMER = 1
"""The tag of a value such as 420.0, which version 1 kept apart from 420. If the model has a slot
for it, it replaces the term that follows it."""
OWN_TAGS = 2
"""The first of the tags that each type defines for itself."""
PRIME = 0x100000001B3
"""A key takes in a code point by `key = (key ^ point) * PRIME`."""
LONGEST_SHOWN_VALUE = 100


@dataclass(frozen=True)
class Numbers:
    """The numbers that a type of strings also takes, where a feature is declared to have it."""

    suit: Callable[[NDArray[np.float64]], NDArray[np.bool_]]
    spelled: Callable[[NDArray[np.float64]], list[str]]


@dataclass(frozen=True, eq=False)
class StringType:
    name: FeatureType
    recognises: Callable[[str], bool]
    """Whether a feature whose first value is this string has this type."""
    least_share: float
    """A whole column has this type if so many of its strings are recognised."""
    split: Splitter
    term_name: Callable[[int, str], str]
    """What follows the feature's name in the name of a term, from its tag and its characters."""
    numbers: Numbers | None = None
    expected: str | None = None
    """If given, a feature declared to have this type refuses strings that are not recognised."""
    since: int = 1
    """The `samples.batch.VERSION` that brought it."""
    normalized: Callable[[str], str] | None = None
    """What `split` reads in place of a string that is not ASCII."""
    table: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    """Whatever `split` needs to look up."""


def add_term(terms: Terms, count: int, key: int, tag: int, start: int, stop: int) -> int:
    terms[count, KEY], terms[count, TAG] = key, tag
    terms[count, START], terms[count, STOP] = start, stop
    return count + 1


def shortened(value: str) -> str:
    return value if len(value) <= LONGEST_SHOWN_VALUE else value[:LONGEST_SHOWN_VALUE] + "…"
