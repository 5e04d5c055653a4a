"""Numbers as people write them, and codes such as 02134 that only look like numbers.

Arrow does the conversion, so a number is rounded exactly as it would be in JSON.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dogvane.formats.files.chunks import (
    Census,
    Strings,
    Words,
    chosen,
    contains,
    matching,
    numpy_of,
    strings_of,
)
from dogvane.samples.values import LARGEST_EXACT

TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}

_SYMBOLS = "$€£¥₹₩₽₺₪"
_MAY_BE_NUMBER = re.compile(r"\d|inf", re.I)
_SIGNS = str.maketrans({"−": "-", "–": "-", "’": "'"})
_WITH_UNIT = re.compile(
    rf"[-+(−]?(?:([{_SYMBOLS}])\s?-?[\d.,'\s]*\d|[\d.,'\s]*\d\s?([^\d\s.,'()\-][^\d\s()]{{0,7}}))\)?"
)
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
"""Cells that have letters but are quantities: approximate, priced, shortened or mistyped."""
_CODE_SORTS = ("padded", "long", "phone", "grouped", "dotted", "lettered", "joined")
_LEAST_SHARE = 0.01
"""A smaller share of codes is taken for typing errors, unless all numbers have one length."""
_LEAST_LENGTH = 4


def _pattern(point: str, group: str) -> str:
    thousands = "|".join(rf"(?:{gap}\d{{3}})+" for gap in (group, " ", "'"))
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands})"
    if group == ",":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # As in India: 12,34,567.
    bare = rf"(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    return rf"^[-+]?(?:{bare}|(?:{grouped})(?:{point}\d*)?|(?i:inf|infinity))$"


SHOWS_MARK = {
    m: rf"(?:^[^1-9]*|^\D*0\d*|\d{{4}})[{m}]|[{m}](?:\d{{0,2}}\s*$|\d{{4}}|\d*[eE])" for m in ".,"
}
"""For each mark, a pattern for the bare numbers in which it cannot be a thousands separator."""
_PATTERNS = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}


def plain_numbers(cells: Strings, mark: str) -> NDArray[np.float64] | None:
    """The cells, if each is null or is a number with this decimal mark and nothing else."""
    if mark == ",":
        if contains(cells, b"."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    if contains(cells, b" "):
        cells = pc.ascii_trim_whitespace(cells)
    try:
        # A cast that fails is slow to say so, and most that fail do so at once.
        cells[:16].cast(pa.float64())
        values = numpy_of(cells.cast(pa.float64()), np.float64, np.nan)
    except pa.ArrowInvalid:
        return None
    return values if np.count_nonzero(np.isnan(values)) == cells.null_count else None


def without(cells: Strings, words: Sequence[str]) -> Strings:
    """The cells, with a null for each that is one of these words."""
    return pc.if_else(pc.is_in(cells, strings_of(words)), pa.nulls(len(cells), pa.string()), cells)


def read_both_ways(values: Sequence[str], unit: str) -> dict[str, NDArray[np.float64]]:
    """The values under each decimal mark; NaN for one that is no number under it."""
    if not any(map(_MAY_BE_NUMBER.search, values)):
        return dict.fromkeys(_PATTERNS, np.full(len(values), np.nan))
    strings = strings_of(values)
    if unit or matching(strings, r"[^\x00-\x7f]|[)\-]$").any() or max(map(len, values)) >= 500:
        strings = strings_of([_respelled(v, unit) if len(v) < 500 else "" for v in values])
    return {mark: _read(strings, mark) for mark in _PATTERNS}


def unit_of(values: Sequence[str], expected: bool) -> str:
    """The unit or currency beside most of these distinct values, or "".

    A few whole numbers with letters, such as 4G and 5G, are names, unless numbers are `expected`.
    """
    values = values[:200]
    found = [(parts[1] or parts[2]) for parts in map(_WITH_UNIT.fullmatch, values) if parts]
    if len(found) <= len(values) / 2:
        return ""
    # A rare other unit is then refused as a stray. Varied suffixes, as in 12A and 7C, make names.
    ((unit, count),) = Counter(found).most_common(1)
    if count < 0.9 * len(found) and not set(found) <= set(_SYMBOLS):
        return ""
    measured = len(found) >= 10 or any(re.search(r"\d[.,]\d", value) for value in values)
    # One or two such values may be typing errors, as in 3O.
    is_usual = len(found) >= 3 and (expected or measured)
    return unit if is_usual or unit in _SYMBOLS + "%" else ""


def _respelled(value: str, unit: str) -> str:
    if unit:
        value = value.replace(unit, "", 1).strip()
    if not value.isascii():
        # Only spaces and full-width forms: in general NFKC would turn 10² into 102.
        value = "".join(
            unicodedata.normalize("NFKC", c) if c.isspace() or "！" <= c <= "ｅ" else c
            for c in value.translate(_SIGNS)
        )
    if value.endswith(")") and value.startswith("("):
        return "-" + value[1:-1].strip()
    return "-" + value[:-1] if value.endswith("-") else value


def _read(strings: Strings, mark: str) -> NDArray[np.float64]:
    fits = matching(strings, _PATTERNS[mark])
    values = np.full(len(fits), np.nan)
    if fits.any():
        numbers = chosen(strings, fits)
        for gap in (" ", "'", "," if mark == "." else "."):
            if contains(numbers, gap.encode()):
                numbers = pc.replace_substring(numbers, gap, "")
        numbers = pc.replace_substring(numbers, ",", ".")
        values[fits] = numpy_of(numbers.cast(pa.float64()), np.float64, np.nan)
    return values


class Codes:
    """Collects the evidence that a column which looks like numbers holds codes."""

    def __init__(self, census: Census, decimal: str | None) -> None:
        self.has_comma = decimal == ","
        """Whether the column has a decimal comma, in which case 1.234.567 is a number."""
        self.writes_points = False
        self._census = census
        self._forms = {_WHOLE, _DOTTED, _ADDRESS}
        """The patterns that all the cells which can be read as numbers fit."""
        self._lengths: set[int] = set()
        """The numbers of digits in the shortest and in the longest whole number."""
        self._has_fractions = False
        self._largest = 0.0

    @property
    def example(self) -> str | None:
        """One of the codes, or None if the column has none."""
        census, is_whole = self._census, _WHOLE in self._forms
        if not census["number"] or census.keys().isdisjoint(_CODE_SORTS):
            return None
        numbers, words, few = census["number"], census["word"], _LEAST_SHARE * census["number"]
        even = is_whole and len(self._lengths) == 1 and max(self._lengths) >= _LEAST_LENGTH
        grouped = self.has_comma or not (_ADDRESS in self._forms or self.writes_points or words)
        sorts = ["dotted", "lettered", "joined"] if even else ["dotted", "lettered"]
        # Longer numbers of varied lengths are amounts in a tiny unit.
        may_be_ids = not (self._has_fractions or words) and (even or self._largest <= 2**64)
        signs = {
            "padded": is_whole and census["padded"] >= (1 if even else few),
            "long": may_be_ids,
            "phone": census["phone"] > numbers / 2,
            "grouped": _DOTTED in self._forms and not grouped,
            max(sorts, key=census.__getitem__): (
                sum(census[sort] for sort in sorts) >= max(words / 2, 1 if even else max(2, few))
            ),
        }
        shown = (census.first[sort][1] for sort, holds in signs.items() if holds and census[sort])
        return next(shown, None)

    def take_words(self, words: Words, is_word: NDArray[np.bool_]) -> None:
        # Arrow takes milliseconds to compile a pattern with letters in it.
        if (is_word & matching(values := words.values, r"\d")).any():
            lettered = matching(values, _LETTERED) & ~matching(values, _QUANTITY)
            self._census.add("dotted", words, is_word & matching(values, _DOTTED))
            self._census.add("lettered", words, is_word & lettered)
            self._census.add("joined", words, is_word & matching(values, _JOINED))

    def take_numbers(self, words: Words, numbers: NDArray[np.float64], are_bare: bool) -> None:
        """`numbers` has each value's number, or NaN. Bare numbers can be judged more quickly."""
        values, add, is_number = words.values, self._census.add, ~np.isnan(numbers)
        if not is_number.any():
            return
        self.has_comma |= contains(values, b",") and bool(matching(values, ",")[is_number].any())
        self._forms &= {_WHOLE} if are_bare else self._forms
        if not are_bare or any(contains(values, mark) for mark in (b".", b",", b"-")):
            self._forms = {form for form in self._forms if matching(values, form)[is_number].all()}
        if _DOTTED in self._forms:
            add("grouped", words, is_number)
        if not self._has_fractions:
            # Whole numbers too long for a float are ids, and must stay exact.
            sizes = np.abs(numbers)
            self._has_fractions = bool((sizes > np.floor(sizes)).any())
            self._largest = np.fmax.reduce(sizes, initial=self._largest)
            if self._largest >= LARGEST_EXACT:
                add("long", words, (sizes >= LARGEST_EXACT) & matching(values, r"^\s*-?\d+\s*$"))
        if _WHOLE in self._forms:
            padded = is_number & (contains(values, b"0") and matching(values, _PADDED))
            add("padded", words, padded)
            add("phone", words, is_number & (contains(values, b"+") and matching(values, _PHONE)))
            if len(bare := numbers[is_number & ~padded]):
                self._lengths |= {len(f"{bare.min():.0f}"), len(f"{bare.max():.0f}")}
