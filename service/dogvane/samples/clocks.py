"""Reads the weekday and the hour of times, which is all that a model learns from them.

A sender writes its times alike, so in a long column only one of each *shape* is parsed. Two strings
have one shape if they differ only in their digits, and those are then read for all at once.
"""

import functools
from collections.abc import Callable, Sequence
from datetime import date

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dogvane.samples.batch import Joined
from dogvane.samples.times import is_iso

Integers = NDArray[np.int64]

_FEW_STRINGS = 32
_MOST_SHAPES = 12
_ZERO = ord("0")
_LONGEST_ISO = 80
_PAIRS_AT = np.array([0, 2, 5, 8, 11, 14, 17])
"""Where the century, the year, the month, the day, the hour, the minute and the second start."""
_THURSDAY = 3
"""The weekday of 1 January 1970."""


def iso_clock(iso: str) -> tuple[int, int]:
    """Give an ISO time's weekday, from 0 for Monday, and its hour as written, or −1 for none."""
    return date.fromisoformat(iso[:10]).weekday(), int(iso[11:13] or -1)


def clocks_of(
    strings: Sequence[str], places: NDArray[np.integer], to_iso: Callable[[str], str | None]
) -> Integers:
    """Give the `iso_clock` of the string at each place, or −1 twice for what is no time."""

    @functools.cache
    def read(text: str) -> tuple[int, int]:
        return (-1, -1) if (iso := to_iso(text)) is None else iso_clock(iso)

    clocks = _clocks_by_shape(strings, places)
    if len(left := np.flatnonzero(clocks[:, 0] < 0)):
        clocks[left] = [read(strings[at]) for at in places[left].tolist()]
    return clocks


def are_iso(strings: Sequence[str], places: NDArray[np.integer]) -> bool:
    """Whether the strings at these places are all ISO times."""
    clocks = _clocks_by_shape(strings, places)
    return all(is_iso(strings[at]) for at in places[clocks[:, 0] < 0].tolist())


def _clocks_by_shape(given: Sequence[str], places: NDArray[np.integer]) -> Integers:
    """The clocks of the ISO times that have one of the first few shapes. Other weekdays are −1."""
    clocks = np.full((len(places), 2), -1, np.int64)
    if len(places) <= _FEW_STRINGS:
        return clocks
    strings = Joined.of(given)
    starts = strings.offsets.take(places)
    lengths = strings.offsets.take(places + 1) - starts
    is_left = lengths <= _LONGEST_ISO
    for _ in range(_MOST_SHAPES):
        if not is_left[first := is_left.argmax()]:
            break
        text = strings[int(places[first])]
        rows = np.flatnonzero(is_left & (lengths == len(text)))
        digits = sliding_window_view(strings.points, len(text))[starts[rows]] - _ZERO
        # All digits become alike. What comes before 0 has wrapped round to a large number.
        shapes = np.maximum(digits, 9)
        if (differs := shapes != shapes[0]).any():
            alike = ~differs.any(axis=1)
            rows, digits = rows[alike], digits[alike]
        is_left[rows] = False
        if is_iso(text):
            clocks[rows] = _clocks_of_digits(digits, has_seconds=text[16:17] == ":")
    return clocks


def _clocks_of_digits(digits: NDArray[np.uint32], has_seconds: bool) -> Integers:
    """The weekday is −1 for a time that does not exist, and for a leap second."""
    has_hour = digits.shape[1] > _PAIRS_AT[4]
    pairs = _PAIRS_AT[: 4 + 2 * has_hour + has_seconds]
    century, year, month, day, *clock = (digits.T[pairs] * 10 + digits.T[pairs + 1]).astype(
        np.int64
    )
    year += 100 * century
    months = ((year - 1970) * 12 + month - 1).view("M8[M]")
    first, following = (one.astype("M8[D]").view(np.int64) for one in (months, months + 1))
    exists = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    for values, limit in zip(clock, (24, 60, 60), strict=False):
        exists &= values < limit
    weekday = np.where(exists, (first + day - 1 + _THURSDAY) % 7, -1)
    return np.column_stack([weekday, clock[0] if has_hour else np.full_like(day, -1)])
