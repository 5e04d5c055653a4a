"""Whether a column that looks like numbers holds names, such as 02134 or 192.168.0.1."""

import numpy as np
from numpy.typing import NDArray

from dogvane.features.category import CODE
from dogvane.files.chunks import Strings, contains, first_match, matching

_WHOLE = r"^\s*\d+(\.0+)?\s*$"
_DOTTED = r"^\d+(\.\d+){2,}$"
_ADDRESS = r"^((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)$"
# A small unit after the digits, as in 5k or 12 kg, is a quantity mistyped.
_LETTERED = (
    r"^[^\d]{0,16}\pL[^\d]{0,4}\d\S{0,24}( \d+)?$|^\d+[-/ ]?\p{Lu}\S{0,24}$|^\d+\pL+\d\S{0,24}$"
)
_LEAST_SHARE = 0.01
"""Fewer codes than this among numbers are slips, and are refused as such."""


class Codes:
    """The evidence in one column."""

    def __init__(self, decimal: str | None) -> None:
        self.has_comma = decimal == ","
        """If so, 1.234.567 is a number."""
        self.writes_points = False
        self._all_whole = self._all_dotted = self._all_addresses = True
        """Of the cells that can be read as numbers."""
        self._examples: dict[str, str] = {}
        self._words = {"dotted": 0, "lettered": 0}

    def example(self, numbers: int, words: int) -> str | None:
        """A code, if the column is one of codes. It has so many cells of numbers and of words."""
        if not numbers:
            return None
        if self._all_whole and "padded" in self._examples:
            return self._examples["padded"]
        grouped = self.has_comma or not (self._all_addresses or self.writes_points or words)
        if self._all_dotted and not grouped:
            return self._examples.get("grouped")
        for kind, count in self._words.items():
            enough = count >= max(2, _LEAST_SHARE * numbers, words / 2)
            if enough and (self._all_whole or kind == "dotted"):
                return self._examples[kind]
        return None

    def take_plain(self, cells: Strings) -> None:
        """Cells that are all bare numbers, or null."""
        if cells.null_count == len(cells):
            return
        self._all_dotted = self._all_addresses = False
        if self._all_whole and any(contains(cells, mark) for mark in (b".", b",", b"-")):
            self._all_whole = (
                np.count_nonzero(matching(cells, _WHOLE)) == len(cells) - cells.null_count
            )
        if self._all_whole and (row := first_match(cells, r"^\s*0\d")) is not None:
            self._examples.setdefault("padded", cells[row].as_py().strip())

    def take(
        self,
        values: Strings,
        is_number: NDArray[np.bool_],
        is_word: NDArray[np.bool_],
        tally: NDArray[np.intp],
    ) -> None:
        """A chunk's distinct values, and how many cells have each."""
        is_code, dotted = matching(values, CODE), matching(values, _DOTTED)
        found = {"dotted": is_word & dotted, "lettered": is_word & matching(values, _LETTERED)}
        for kind, mask in found.items():
            self._words[kind] += int(tally[mask].sum())
        if is_number.any():
            found |= {"padded": is_number & is_code & ~dotted, "grouped": is_number & dotted}
            self.has_comma |= bool(matching(values, ",")[is_number].any())
            self._all_whole &= bool(matching(values, _WHOLE)[is_number].all())
            self._all_dotted &= bool(dotted[is_number].all())
            self._all_addresses &= bool(matching(values, _ADDRESS)[is_number].all())
        for kind, mask in found.items():
            if mask.any():
                self._examples.setdefault(kind, values[int(mask.argmax())].as_py())
