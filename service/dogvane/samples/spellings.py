"""Reads a string that was sent in place of a number: a word for "missing", or a quoted number."""

import re

from dogvane.samples.limits import LARGEST_VALUE
from dogvane.samples.times import duration_seconds

MISSING_WORDS = frozenset(
    {"", "-", "--", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "\\n"}
    | {"null", "none", "nil", "missing", "unknown", "undefined"}
)
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_FRACTION = re.compile(r"[-+]?(?:0|[1-9]\d{0,14})\.\d+", re.ASCII)


def means_missing(text: str) -> bool:
    return text.strip().lower() in MISSING_WORDS


def has_fraction(text: str) -> bool:
    """Whether a string is a number such as 12.50, which unlike 1250 is hardly ever a code."""
    return _FRACTION.fullmatch(text.strip()) is not None


def number_in(text: str) -> float | None:
    """Give a quoted number, or a duration in seconds. Give None for anything else."""
    text = text.strip()
    number = float(text) if _NUMBER.fullmatch(text) else duration_seconds(text)
    return number if number is not None and abs(number) <= LARGEST_VALUE else None
