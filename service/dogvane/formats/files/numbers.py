"""Numbers as people write them. Arrow does the conversion, and rounds correctly, as JSON does."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dogvane.formats.files.chunks import Strings, chosen, contains, matching, numpy_of, strings_of

TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}

_SYMBOLS = "$€£¥₹₩₽₺₪"
_MAY_BE_NUMBER = re.compile(r"\d|inf", re.I)
_SIGNS = str.maketrans({"−": "-", "–": "-", "’": "'"})
_WITH_UNIT = re.compile(
    rf"[-+(−]?(?:([{_SYMBOLS}])\s?-?[\d.,'\s]*\d|[\d.,'\s]*\d\s?([^\d\s.,'()\-][^\d\s()]{{0,7}}))\)?"
)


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
"""For bare numbers: those in which the mark cannot be a thousands separator."""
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
    # One or two values, such as a mistyped 3O, show no habit.
    habit = len(found) >= 3 and (expected or measured)
    return unit if habit or unit in _SYMBOLS + "%" else ""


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
