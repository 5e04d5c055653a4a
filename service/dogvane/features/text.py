"""Strings as the kernels read them: code points, and what kind of character each one is."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features import lookup
from dogvane.features.checking import UNSPACED

CHARACTERS = np.zeros(0x110000, np.uint8)
"""Each code point's kind. Filled as they are met: asking for them all would take a second."""
_CLASSIFIED = np.zeros(0x110000, np.bool_)
_INVISIBLE = re.compile("[\u00ad\u034f\u200c\u200d\u2060\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]")
"""Soft hyphens, joiners and variation selectors, which neither part words nor belong to them."""


class Strings(NamedTuple):
    joined: str
    points: NDArray[np.uint32]
    offsets: NDArray[np.int64]
    folded: int
    """How far on each string's form as text is. A kernel folds the case of ASCII by itself."""


def _kind_of(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] in "LM":
        return lookup.UNSPACED if UNSPACED.match(character) else lookup.LETTER
    if category[0] == "N":
        return lookup.DIGIT
    return lookup.SYMBOL if category in ("Sc", "So") or character in "!?%@" else lookup.SPACE


def _classify(points: NDArray[np.uint32]) -> None:
    for point in set(points[~_CLASSIFIED[points]].tolist()):
        CHARACTERS[point] = _kind_of(chr(point))
        _CLASSIFIED[point] = True


_classify(np.arange(128, dtype=np.uint32))


def _folded(text: str) -> str:
    if text.isascii():
        return text
    # NFKC would join ™ to the word before it, as TM.
    visible = _INVISIBLE.sub("", text).replace("™", " ™ ")
    return unicodedata.normalize("NFKC", visible).casefold()


def strings_of(strings: Sequence[str], as_text: bool) -> Strings:
    joined, folded = "".join(strings), 0
    if as_text and not joined.isascii():
        strings, folded = [*strings, *map(_folded, strings)], len(strings)
        joined = "".join(strings)
    points = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
    offsets = np.fromiter(accumulate(map(len, strings), initial=0), np.int64, len(strings) + 1)
    if folded:
        _classify(points[points > 127])
    return Strings(joined, points, offsets, folded)
