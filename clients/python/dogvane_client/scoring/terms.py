"""The 64-bit keys of a string's terms: a value, words, or an hour and a day."""

import bisect
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import xxhash

SPACE, LETTER, DIGIT, SYMBOL, UNSPACED, UNASSIGNED = range(6)

SPACES = "".join(map(chr, range(33)))
_MASK = 2**64 - 1
_PRIME = 0x100000001B3
_HOURS, _WEEKDAYS = 0x110000, 0x110000 + 24
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
_INVISIBLE = re.compile("[\u00ad\u034f\u200c\u200d\u2060\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]")


def seed_of(name: str) -> int:
    return xxhash.xxh3_64_intdigest(name.encode()) >> 1


def mixed(key: int) -> int:
    key = (key ^ key >> 32) * 0x2545F4914F6CDD1D & _MASK
    return (key ^ key >> 29) | 1


def value_key(seed: int, value: str) -> int:
    return mixed(_stepped(seed ^ _MASK, value))


def is_text(value: str) -> bool:
    words = len(value.split(None, 3))
    if words < 4 and not value.isascii():
        words += len(_UNSPACED.findall(value, 0, 200)) // 2 - 1
    return words >= 4


def time_keys(seed: int, hour: int | None, weekday: int | None) -> list[int]:
    parts = (_HOURS, hour), (_WEEKDAYS, weekday)
    points = [first + part for first, part in parts if part is not None]
    return [mixed((seed ^ _MASK ^ point) * _PRIME & _MASK) for point in points]


class Words:
    """Splits text by the server's Unicode tables, which may differ from this Python's."""

    def __init__(self, characters: Mapping[str, Any]) -> None:
        starts, kinds = characters["starts"], characters["kinds"]
        self._kind_of = functools.lru_cache(16_384)(
            lambda character: kinds[bisect.bisect(starts, ord(character)) - 1]
        )
        self._folding = str.maketrans(characters["folding"])

    def keys(self, seed: int, text: str) -> Iterator[int]:
        for kind, group in itertools.groupby(self._folded(text), self._run_of):
            run = "".join(group)
            if kind == LETTER:
                yield mixed(_stepped(seed, run))
                if len(run) >= 3 and all(self._kind_of(one) == DIGIT for one in run):
                    yield mixed((seed ^ -len(run)) * _PRIME & _MASK)
            elif kind in (SYMBOL, UNSPACED):
                for at, character in enumerate(run):
                    yield mixed(_stepped(seed, character))
                    if kind == UNSPACED and at + 1 < len(run):
                        yield mixed(_stepped(seed, run[at : at + 2]))

    def folded_value(self, value: str) -> str:
        """Give a category's value without its letter case and outer spaces."""
        return unicodedata.normalize("NFKC", value).translate(self._folding).strip(SPACES)

    def _run_of(self, character: str) -> int:
        kind: int = self._kind_of(character)
        return LETTER if kind == DIGIT else kind

    def _folded(self, text: str) -> str:
        if text.isascii():
            return text.lower()
        known = "".join(" " if self._kind_of(one) == UNASSIGNED else one for one in text)
        visible = _INVISIBLE.sub("", known).replace("™", " ™ ")
        return unicodedata.normalize("NFKC", visible).translate(self._folding)


def _stepped(key: int, text: str) -> int:
    for character in text:
        key = (key ^ ord(character)) * _PRIME & _MASK
    return key
