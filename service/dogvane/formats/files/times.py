"""What only a whole column of times can show: the order of day and month, and a number's unit.

`dogvane.samples.times` reads each value, as it does for every other way in.
"""

import re

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.formats.files.chunks import Census, Words, matching, strings_of
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.samples import times

PLAIN_ISO = r"^(19|20)\d\d-(0\d|1[0-2])-[0-3]\d([T ]\d\d:\d\d[\d:.Z+-]*)?$"
"""The usual form of a time. Arrow finds it far sooner than Python could look at each value."""
_SHORT_DATE_START = r"^([A-Za-z]+,? )?\d\d?([-/ ]|\.\d\d?\.)\d"
_SMALL_NUMBER = re.compile(r"-?\d{1,7}([.,]\d*)?")
_DAY = 86_400
_FEWEST_ROWS = 3
"""Fewer numbers, of a clock that counts from 0, too often look like dates such as 260301."""
_SPREADSHEET_1970, _SPREADSHEET_2000, _SPREADSHEET_2040 = 25_569, 36_526, 51_136
"""A spreadsheet keeps a time as a number of days."""


class Times:
    """Rewrites a column's times as ISO 8601, under the best guess so far."""

    def __init__(self, census: Census, options: FileOptions, declared: bool) -> None:
        self._census, self._options, self._declared = census, options, declared
        self.order = options.dates
        """`day-first` or `month-first`, once a flag, a date or another column has shown which."""
        self.in_days: bool | None = None
        """Whether the numbers are a spreadsheet's day numbers. None if there were no numbers."""
        self.forms = list(times.DIGIT_FORMS)
        """The forms that its numbers may have."""

    @property
    def form(self) -> str | None:
        """The form, such as YYMMDD, that nine in ten of the numbers have."""
        form = max(self.forms, key=self._census.__getitem__, default="")
        fewest = 1 if form.startswith("YYYYMMDD") else _FEWEST_ROWS
        return form if self._census[form] >= max(fewest, 0.9 * self._census["digits"]) else None

    def observe(self, words: Words) -> None:
        """Count the dates that show each order, and those that could have either."""
        if not matching(strings_of(words.values), _SHORT_DATE_START).any():
            return
        orders = list(map(times.order_of, words.values))
        for order in filter(None, dict.fromkeys(orders)):
            self._census.add(order, words, np.array(orders) == order)
            if order in ("day-first", "month-first"):
                self.order = self.order or order

    def of_words(self, words: Words) -> Words:
        """A value that is no time stays as it is. So does a stray 0, unless times were declared."""
        values = list(words.values)
        for index in np.flatnonzero(~matching(strings_of(values), PLAIN_ISO)).tolist():
            if self._declared or not _SMALL_NUMBER.fullmatch(values[index]):
                iso = times.as_iso(values[index], self.order or "day-first")
                values[index] = iso or values[index]
        return words._replace(values=values)

    def of_numbers(self, numbers: NDArray[np.float64], lines: NDArray[np.int64]) -> Words | None:
        """Times since 1970, day numbers, or dates such as 20260302. None if one is none of them."""
        codes, given = np.full(len(numbers), -1, np.int32), ~np.isnan(numbers)
        if not len(numbers := numbers[given]):
            return Words([], codes, lines)
        self._census.count("digits", given)
        read = {form: times.seconds_of_digits(numbers, form) for form in self.forms}
        for form, seconds in read.items():
            self._census.count(form, suits := seconds == seconds)
            if not suits[row := suits.argmin()]:
                first = int(lines[given][row]), f"{numbers[row]:.17g}"
                self._census.first.setdefault(f"not {form}", first)
        may_be_days = _SPREADSHEET_2000 <= numbers.min() <= numbers.max() < _SPREADSHEET_2040
        self.in_days = bool(may_be_days) and self.in_days is not False
        if self.in_days:
            numbers = np.rint((numbers - _SPREADSHEET_1970) * _DAY)
        seconds = read[self.form] if self.form else times.seconds_of_numbers(numbers, column=True)
        if np.isnan(seconds).any():
            return None
        are_dates = ((np.abs(numbers) < 1e8) & (seconds != numbers)).all()
        are_dates = are_dates and "h" not in (self.form or "")
        micros, codes[given] = np.unique(np.rint(seconds * 1e6).astype(int), return_inverse=True)
        spelled = np.datetime_as_string(micros.view("M8[us]"), "D" if are_dates else "us").tolist()
        return Words([time.removesuffix(".000000") for time in spelled], codes, lines)

    def check(self, is_final: bool) -> None:
        """Refuse a date in the other order and, at the end, a column that shows no order."""
        flag, census = self._options.flag, self._census
        if is_final and (odd := f"not {self.form}") in census.first:
            missing = flag("missing", census.first[odd][1])
            reason = f"is not a time as {self.form}, though most of the column is"
            raise census.fault(odd, f"{reason}; mend it, or pass {missing} if it marks a gap")
        if is_final and census["either"] and self.order is None:
            flags = " or ".join(flag("dates", order) for order in times.DATE_ORDERS)
            reason = "may give its day or its month first, and no day above 12 shows which"
            raise census.fault("either", f"{reason}; pass {flags}")
        for order in times.DATE_ORDERS:
            if census[order] and order != self.order:
                if self._options.dates:
                    other = f"{flag('dates', self.order)} was given"
                else:
                    line, _ = census.first[str(self.order)]
                    other = f"line {line} is {self.order}; mend one of them"
                raise census.fault(order, f"is a {order} date, but {other}")


def seconds_of(words: Words, name: str, needed: bool) -> NDArray[np.float64]:
    """Each row's time in seconds since 1970. One that is missing and not `needed` is NaN."""
    seconds = np.append(times.seconds_of_strings(words.values), np.nan).take(words.codes)
    wrong = np.isnan(seconds) & (needed | (words.codes >= 0))
    if not wrong.any():
        return seconds
    row, reason = wrong.argmax(), "the time is missing"
    if (code := words.codes[row]) >= 0:
        cell = quoted(words.values[code])
        reason = f"{cell} is not a time; write it as 2026-03-01T22:15:00Z, or in seconds"
    raise InvalidLine(reason, int(words.lines[row]), name)


def label_seconds_of(words: Words, name: str, events: Words | None) -> NDArray[np.float64]:
    """A date alone is in the zone of its event. On the event's day, it is the end of that day."""
    seconds = seconds_of(words, name, needed=False)
    is_date = np.array([*map(len, words.values), 0])[words.codes] == len("2026-03-01")
    if events is None or not is_date.any():
        return seconds
    happened = seconds_of(events, name, needed=True)
    as_written = times.seconds_of_strings([iso[:16] for iso in events.values])[events.codes]
    start = seconds - (as_written - happened // 60 * 60)
    # A day that was over by then, in that zone, may be the event's day in UTC.
    start = np.where(start + _DAY > happened, start, seconds)
    is_that_day = (start < happened) & (start + _DAY > happened)
    return np.where(is_date, start + _DAY * is_that_day, seconds)
