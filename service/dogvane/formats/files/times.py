"""What only a whole column of times can show: the order of day and month, and a number's unit.

`dogvane.samples.times` reads each value, as it does for every other way in.
"""

import re
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.formats.files.chunks import Words, matching, strings_of
from dogvane.formats.files.options import DATE_ORDERS, FileOptions, InvalidLine
from dogvane.samples.times import as_iso, is_time, seconds_of_numbers, seconds_of_strings

_SHORT_DATE = re.compile(r"(?:[a-z]+,? )?(\d\d?[-/ ]\d\d?,?[-/ ]\d+)", re.A | re.I)
PLAIN_ISO = r"^(19|20)\d\d-(0\d|1[0-2])-[0-3]\d([T ]\d\d:\d\d[\d:.Z+-]*)?$"
"""The usual form of a time. Arrow finds it far sooner than Python could look at each value."""
_SMALL_NUMBER = re.compile(r"-?\d{1,7}([.,]\d*)?")
_UNCLEAR = "unclear"
_DAY = 86_400
_SPREADSHEET_1970, _SPREADSHEET_2000, _SPREADSHEET_2040 = 25_569, 36_526, 51_136
"""A spreadsheet keeps a time as a number of days."""


class Times:
    """Rewrites a column's times as ISO 8601, under the best guess so far."""

    def __init__(self, name: str, options: FileOptions, declared: bool) -> None:
        self._name, self._options, self._declared = name, options, declared
        self.order = options.dates
        """`day-first` or `month-first`, once a flag, a date or another column has shown which."""
        self.in_days: bool | None = None
        """Whether the numbers are a spreadsheet's day numbers. None if there were no numbers."""
        self._first: dict[str, tuple[int, str]] = {}
        """The line and cell that first showed each order, and the first that could have either."""
        self._guesses: set[str | bool] = set()

    @property
    def misread(self) -> bool:
        return not self._guesses <= {self.order or DATE_ORDERS[0], self.in_days}

    def observe(self, words: Words, lines: NDArray[np.int64]) -> None:
        for index, found in enumerate(map(_SHORT_DATE.match, words.values)):
            if found and (order := _order_of(found[1])) and order not in self._first:
                self._first[order] = (
                    int(lines[(words.codes == index).argmax()]),
                    words.values[index],
                )
                self.order = self.order or (None if order == _UNCLEAR else order)

    def of_words(self, words: Words) -> Words:
        """A value that is no time stays as it is. So does a stray 0, unless times were declared."""
        if self._first:
            self._guesses.add(self.order or DATE_ORDERS[0])
        values = list(words.values)
        for index in np.flatnonzero(~matching(strings_of(values), PLAIN_ISO)).tolist():
            if self._declared or not _SMALL_NUMBER.fullmatch(values[index]):
                iso = as_iso(values[index], "mdy" if self.order == "month-first" else "dmy")
                values[index] = iso or values[index]
        return words._replace(values=values)

    def of_numbers(self, numbers: NDArray[np.float64]) -> Words | None:
        """Times since 1970, day numbers, or dates such as 20260302. None if one is none of them."""
        codes, given = np.full(len(numbers), -1, np.int32), ~np.isnan(numbers)
        if not len(numbers := numbers[given]):
            return Words([], codes)
        may_be_days = _SPREADSHEET_2000 <= numbers.min() <= numbers.max() < _SPREADSHEET_2040
        self.in_days = bool(may_be_days) and self.in_days is not False
        self._guesses.add(self.in_days)
        if self.in_days:
            numbers = np.rint((numbers - _SPREADSHEET_1970) * _DAY)
        if np.isnan(seconds := seconds_of_numbers(numbers, column=True)).any():
            return None
        unit: Literal["D", "us"] = (
            "D" if ((np.abs(numbers) < 1e8) & (seconds != numbers)).all() else "us"
        )
        micros, codes[given] = np.unique(np.rint(seconds * 1e6).astype(int), return_inverse=True)
        spelled = np.datetime_as_string(micros.view("M8[us]"), unit).tolist()
        return Words([time.removesuffix(".000000") for time in spelled], codes)

    def check(self, is_final: bool) -> None:
        """Refuse a date in the other order and, at the end, a column that shows no order."""
        flag = self._options.flag
        for order, (line, cell) in self._first.items():
            if order == _UNCLEAR and is_final and self.order is None:
                reason = (
                    "may give its day or its month first, and no day above 12 shows which; pass "
                    + " or ".join(flag("dates", order) for order in DATE_ORDERS)
                )
            elif order in (_UNCLEAR, self.order):
                continue
            elif self._options.dates:
                reason = f"is a {order} date, but {flag('dates', self.order)} was given"
            else:
                other, _ = self._first[str(self.order)]
                reason = f"is a {order} date, but line {other} is {self.order}; mend one of them"
            raise InvalidLine(f"{quoted(cell)} {reason}", line, self._name)


def looks_like_time(value: str) -> bool:
    if _SHORT_DATE.match(value):
        return bool(as_iso(value, "dmy") or as_iso(value, "mdy"))
    return is_time(value)


def seconds_of(
    times: Words, lines: NDArray[np.int64], name: str, needed: bool
) -> NDArray[np.float64]:
    """Each row's time in seconds since 1970. One that is missing and not `needed` is NaN."""
    seconds = np.append(seconds_of_strings(times.values), np.nan)[times.codes]
    wrong = np.isnan(seconds) & (needed | (times.codes >= 0))
    if not wrong.any():
        return seconds
    row, reason = wrong.argmax(), "the time is missing"
    if (code := times.codes[row]) >= 0:
        cell = quoted(times.values[code])
        reason = f"{cell} is not a time; write it as 2026-03-01T22:15:00Z, or in seconds"
    raise InvalidLine(reason, int(lines[row]), name)


def label_seconds_of(
    times: Words, lines: NDArray[np.int64], name: str, events: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """A label with only a date, on the day of its event, came by the end of that day."""
    seconds = seconds_of(times, lines, name, needed=False)
    if events is not None:
        is_date = np.array([*map(len, times.values), 0])[times.codes] == len("2026-03-01")
        seconds[is_date & (seconds < events) & (seconds + _DAY > events)] += _DAY
    return seconds


@lru_cache(maxsize=4096)
def _order_of(day: str) -> str | None:
    day_first, month_first = as_iso(day, "dmy"), as_iso(day, "mdy")
    if day_first == month_first:
        return None
    return _UNCLEAR if day_first and month_first else DATE_ORDERS[day_first is None]
