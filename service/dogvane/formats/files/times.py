"""Decides, from a whole column, whether a date such as 3/2/2026 gives its day or month first.

`dogvane.samples.times` does the reading itself, as it does for every other way in.
"""

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.formats.files.chunks import Words
from dogvane.formats.files.options import DATE_ORDERS, FileOptions, InvalidLine
from dogvane.samples.times import as_iso, is_time, may_be_compact, seconds_of_numbers

_SHORT_DATE = re.compile(r"(?:[a-z]+,? )?(\d\d?[-/ ]\d\d?,?[-/ ]\d+)", re.A | re.I)
_UNCLEAR = "unclear"
_SPREADSHEET_1970, _SPREADSHEET_2000, _SPREADSHEET_2040 = 25_569, 36_526, 51_136
"""A spreadsheet keeps a time as a number of days."""


class DateOrder:
    def __init__(self, options: FileOptions) -> None:
        self._options = options
        self.given = options.dates
        """The order that was given, or that was settled by an earlier pass or another column."""
        self.first: dict[str, tuple[int, str]] = {}
        """The line and cell that first showed each order, and the first that could have either."""

    @property
    def order(self) -> str | None:
        return self.given or next((shown for shown in self.first if shown != _UNCLEAR), None)

    def take(self, words: Words, lines: NDArray[np.int64]) -> None:
        for index, found in enumerate(map(_SHORT_DATE.match, words.values)):
            if found and (order := _order_of(found[1])) and order not in self.first:
                self.first[order] = words.first(index, lines)

    def as_iso(self, value: str) -> str | None:
        return as_iso(value, "mdy" if self.order == "month-first" else "dmy")

    def check(self, name: str, is_final: bool) -> None:
        """Refuse a date in the other order and, at the end, a column that shows no order."""
        flags = [self._options.flag("dates", order) for order in DATE_ORDERS]
        for order, (line, cell) in self.first.items():
            if order == _UNCLEAR and is_final and self.order is None:
                why = f"and no day above 12 shows which; pass {flags[0]} or {flags[1]}"
                raise InvalidLine(
                    f"{quoted(cell)} may give its day or its month first, {why}", line, name
                )
            if order not in (_UNCLEAR, self.order):
                why = f"{self._options.flag('dates', self.order)} was given"
                if not self._options.dates:
                    why = f"line {self.first[str(self.order)][0]} is {self.order}; mend one of them"
                raise InvalidLine(f"{quoted(cell)} is a {order} date, but {why}", line, name)


def looks_like_time(value: str) -> bool:
    if _SHORT_DATE.match(value):
        return bool(as_iso(value, "dmy") or as_iso(value, "mdy"))
    return is_time(value)


def may_be_spreadsheet_days(numbers: NDArray[np.float64]) -> bool:
    return not ((numbers < _SPREADSHEET_2000) | (numbers >= _SPREADSHEET_2040)).any()


def words_of_numbers(numbers: NDArray[np.float64], spreadsheet: bool) -> Words | None:
    """Times since 1970, or dates such as 20260302, as ISO 8601. None if one is neither."""
    if spreadsheet:
        numbers = np.rint((numbers - _SPREADSHEET_1970) * 86_400)
    seconds, given = seconds_of_numbers(numbers, column=True), ~np.isnan(numbers)
    if np.isnan(seconds[given]).any():
        return None
    are_days = (may_be_compact(numbers) & (numbers < 1e8) & (seconds != numbers))[given].all()
    micros, places = np.unique(np.rint(seconds[given] * 1e6).astype(np.int64), return_inverse=True)
    codes = np.full(len(numbers), -1, np.int32)
    codes[given] = places
    spelled = np.datetime_as_string(micros.view("M8[us]"), "D" if are_days else "us")
    return Words([time.removesuffix(".000000") for time in spelled.tolist()], codes)


@lru_cache(maxsize=4096)
def _order_of(day: str) -> str | None:
    day_first, month_first = as_iso(day, "dmy"), as_iso(day, "mdy")
    if day_first == month_first:
        return None
    return _UNCLEAR if day_first and month_first else DATE_ORDERS[day_first is None]
