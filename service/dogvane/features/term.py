"""A term: the part of a string that gets a weight, such as a category's value or a word.

A term is known by a 64-bit key, made from its feature's name and its characters. The functions that
split strings into terms are plain Python, so that commands which only send samples need no numba.
`splitter` compiles them, and then integers wrap at 64 bits.
"""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.uint32]
"""Code points."""
Terms = NDArray[np.int64]
"""[terms, 4]: the key, a tag, and where the term starts and stops among the code points."""
KEY, TAG, START, STOP = range(4)

VALUE, FORMER, WORD, DIGITS, CLOCK = range(5)
"""The tags.

FORMER is a value such as 420.0, which version 1 kept apart from 420. If the model has a slot for
it, it replaces the term that follows it. DIGITS stands for all numbers of one length in a text.
The 24 hours and then the 7 weekdays have the tags from CLOCK on.
"""
PRIME = 0x100000001B3
"""A key takes in a code point by `key = (key ^ point) * PRIME`."""
_LONGEST_SHOWN = 100
_CLOCK_NAMES = [f":hour={hour:02}" for hour in range(24)] + [
    f":weekday={day}" for day in ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
]


def add_term(terms: Terms, count: int, key: int, tag: int, start: int, stop: int) -> int:
    terms[count, KEY], terms[count, TAG] = key, tag
    terms[count, START], terms[count, STOP] = start, stop
    return count + 1


def term_name(tag: int, characters: str) -> str:
    """Give what follows the feature's name in the name of a term."""
    if tag >= CLOCK:
        return _CLOCK_NAMES[tag - CLOCK]
    if tag == DIGITS:
        return f":<{len(characters)} digits>"
    shown = characters[:_LONGEST_SHOWN] + "…" * (len(characters) > _LONGEST_SHOWN)
    return ":" + shown.lower() if tag == WORD else "=" + shown
