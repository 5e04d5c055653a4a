"""Whether a column that looks like numbers holds names, such as 02134 or 192.168.0.1."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from dogvane.formats.files.chunks import Strings, contains, matching

_WHOLE = r"^\s*\+?\d+(\.0+)?\s*$"
_PADDED = r"^\s*0\d"
_PHONE = r"^\s*\+\d{10,15}\s*$"
_DOTTED = r"^\d+(\.\d+){2,}$"
_ADDRESS = r"^((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)$"
_LETTERED = (
    r"^\pL[^\d]{0,20}\d\S{0,24}( [\d\p{Lu}]+)?$|^\d+[-/]?(\p{Lu}\S{0,24}|[a-c])$"
    r"|^\d+\pL+\d\S{0,24}$"
)
_JOINED = r"^#\d+$|^\d+([-/_]\d+)+$"
_QUANTITY = (
    r"(?i)^(about|above|approx|around|below|ca|circa|err|less|max|min|more|over|under|up)[ .:]"
    r"|^(AUD|CAD|CHF|CNY|EUR|GBP|INR|JPY|NZD|USD|Rs|kr)\.? ?\d|\p{Sc}"
    r"|^\d{1,3}[km]$|^\d[\dol]*$"
)
"""With letters, and yet a number that was hedged, priced, shortened or mistyped."""
_LEAST_SHARE = 0.01
"""Fewer codes than this are slips, unless the numbers all have one length, as codes do."""
_LEAST_LENGTH = 4


class Codes:
    """The evidence in one column."""

    def __init__(self, decimal: str | None) -> None:
        self.has_comma = decimal == ","
        """If so, 1.234.567 is a number."""
        self.writes_points = False
        self._all_whole = self._all_dotted = self._all_addresses = True
        """Of the cells that can be read as numbers."""
        self._lengths: set[int] = set()
        """Of the shortest and the longest whole numbers, in digits."""
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def example(self, numbers: int, words: int) -> str | None:
        """A code, if the column is one of codes. It has so many cells of numbers and of words."""
        if not (numbers and self._examples):
            return None
        counts, few = self._counts, _LEAST_SHARE * numbers
        even = self._all_whole and len(self._lengths) == 1 and max(self._lengths) >= _LEAST_LENGTH
        if self._all_whole and counts["padded"] >= (1 if even else few):
            return self._examples["padded"]
        if counts["phone"] > numbers / 2:
            return self._examples["phone"]
        grouped = self.has_comma or not (self._all_addresses or self.writes_points or words)
        if self._all_dotted and not grouped:
            return self._examples.get("grouped")
        kinds = ["dotted", "lettered", "joined"] if even else ["dotted", "lettered"]
        if sum(counts[kind] for kind in kinds) >= max(words / 2, 1 if even else max(2, few)):
            return self._examples[max(kinds, key=counts.__getitem__)]
        return None

    def take_plain(self, cells: Strings, numbers: NDArray[np.float64]) -> None:
        """Cells that are all bare numbers, or null."""
        if cells.null_count == len(cells):
            return
        self._all_dotted = self._all_addresses = False
        if self._all_whole and any(contains(cells, mark) for mark in (b".", b",", b"-")):
            self._all_whole = (
                np.count_nonzero(matching(cells, _WHOLE)) == len(cells) - cells.null_count
            )
        if self._all_whole:
            self._take_whole(cells, numbers, np.ones(len(cells), np.intp))

    def take(
        self,
        values: Strings,
        numbers: NDArray[np.float64],
        is_word: NDArray[np.bool_],
        tally: NDArray[np.intp],
    ) -> None:
        """A chunk's distinct values, each as a number or NaN, and how many cells have each."""
        is_number, dotted = ~np.isnan(numbers), matching(values, _DOTTED)
        # Arrow takes milliseconds to compile a pattern with letters in it.
        if (is_word & matching(values, r"\d")).any():
            lettered = matching(values, _LETTERED) & ~matching(values, _QUANTITY)
            self._count("dotted", values, is_word & dotted, tally)
            self._count("lettered", values, is_word & lettered, tally)
            self._count("joined", values, is_word & matching(values, _JOINED), tally)
        if not is_number.any():
            return
        self._count("grouped", values, is_number & dotted, tally)
        self.has_comma |= bool(matching(values, ",")[is_number].any())
        self._all_whole &= bool(matching(values, _WHOLE)[is_number].all())
        self._all_dotted &= bool(dotted[is_number].all())
        self._all_addresses &= bool(matching(values, _ADDRESS)[is_number].all())
        if self._all_whole:
            self._take_whole(values, numbers, tally)

    def _take_whole(
        self, cells: Strings, numbers: NDArray[np.float64], tally: NDArray[np.intp]
    ) -> None:
        is_number = ~np.isnan(numbers)
        padded = is_number & (contains(cells, b"0") and matching(cells, _PADDED))
        self._count("padded", cells, padded, tally)
        if contains(cells, b"+"):
            self._count("phone", cells, is_number & matching(cells, _PHONE), tally)
        if len(bare := numbers[is_number & ~padded]):
            self._lengths |= {len(f"{bare.min():.0f}"), len(f"{bare.max():.0f}")}

    def _count(
        self, kind: str, cells: Strings, mask: NDArray[np.bool_], tally: NDArray[np.intp]
    ) -> None:
        if mask.any():
            self._counts[kind] += int(tally[mask].sum())
            self._examples.setdefault(kind, cells[int(mask.argmax())].as_py().strip())
