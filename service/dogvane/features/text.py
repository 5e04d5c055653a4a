"""A text: a message, in any script. Each of its words has a weight, whatever its letter case."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from dogvane.features.term import DIGITS, PRIME, WORD, Points, Terms, add_term

# What a character is. A script without spaces gives each character, and each pair, as a word.
SPACE, LETTER, DIGIT, SYMBOL, UNSPACED = range(5)

# Thai and Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
_INVISIBLE = re.compile("[\u00ad\u034f\u200c\u200d\u2060\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]")
"""Soft hyphens, joiners and variation selectors, which neither part words nor belong to them."""
CHARACTERS = np.zeros(0x110000, np.uint8)
"""Each code point's kind. Filled as they are met: asking for them all would take a second."""
_classified: set[str] = set()


def is_text(value: str) -> bool:
    """Four words or more. Where a script has no spaces, two characters are a word."""
    words = len(value.split(None, 3))
    if words < 4 and not value.isascii():
        words += len(_UNSPACED.findall(value, 0, 200)) // 2 - 1
    return words >= 4


def kind_of(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] in "LM":
        return UNSPACED if _UNSPACED.match(character) else LETTER
    if category[0] == "N":
        return DIGIT
    return SYMBOL if category in ("Sc", "So") or character in "!?%@" else SPACE


def _classify(text: str) -> None:
    if not _classified.issuperset(text):
        for character in set(text) - _classified:
            CHARACTERS[ord(character)] = kind_of(character)
            _classified.add(character)


_classify("".join(map(chr, range(128))))


def folded(text: str) -> str:
    # NFKC would join ™ to the word before it, as TM.
    visible = _INVISIBLE.sub("", text).replace("™", " ™ ")
    normal = unicodedata.normalize("NFKC", visible).casefold()
    _classify(normal)
    return normal


def split_words(
    points: Points, at: int, end: int, seed: int, kinds: NDArray[np.uint8], terms: Terms, count: int
) -> int:
    """Add the words of a text. It lowers ASCII letters itself, so ASCII need not be `folded`."""
    while at < end:
        start, kind, key, digits = at, kinds[points[at]], seed, 0
        if kind == LETTER or kind == DIGIT:  # noqa: SIM109
            while at < end and LETTER <= kinds[points[np.uint64(at)]] <= DIGIT:
                point = points[np.uint64(at)]
                digits += kinds[point] == DIGIT
                key, at = (key ^ (point + 32 * (point >= 65) * (point <= 90))) * PRIME, at + 1
        else:
            key, at = (key ^ int(points[at])) * PRIME, at + 1
            if kind == SPACE:
                continue
        count = add_term(terms, count, key, WORD, start, at)
        if kind == UNSPACED and at < end and kinds[points[at]] == UNSPACED:
            count = add_term(terms, count, (key ^ int(points[at])) * PRIME, WORD, start, at + 1)
        elif digits == at - start >= 3:
            count = add_term(terms, count, (seed ^ -digits) * PRIME, DIGITS, start, at)
    return count
