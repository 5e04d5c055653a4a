"""A time, written as ISO 8601. Its hour and its weekday have weights, and the instant has none.

Both are taken as written: 22:15+13:00 is late in the evening for whoever sent it. A date alone has
only a weekday. Any other string in such a feature, such as "never", is a value as of a category.
"""

import re
from datetime import date, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from dogvane.features.category import CATEGORY, split_value
from dogvane.features.feature_type import OWN_TAGS, PRIME, Numbers, Points, StringType, Terms

_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?:[Tt ](?:[01]\d|2[0-3]):[0-5]\d(?::(?:[0-5]\d|60)(?:[.,]\d+)?)?"
    r"(?: ?(?:[Zz]|UTC|[+-]\d\d(?::?\d\d)?))?(?:\[.*\])?)?",
    re.ASCII | re.DOTALL,
)
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_NAMES = [f":hour={hour:02}" for hour in range(24)] + [f":weekday={day}" for day in _WEEKDAYS]
_BEYOND_UNICODE = 0x110000
"""A term's key is that of one code point from here on, and so is never that of a string."""
_LEAST_MILLISECONDS = 1e11
"""As seconds this would be in the year 5138, and as milliseconds it is in 1973."""
_EPOCH = datetime(1970, 1, 1)
_FIRST, _END = -62_135_596_800, 253_402_300_800
"""The years 1 to 9999, in seconds."""
_DASH, _PLUS, _COLON, _POINT, _COMMA, _SPACE, _T, _Z, _U, _C, _OPEN, _CLOSE = b"-+:., TZUC[]"
_NO_NUMBER = 10_000


def is_time(value: str) -> bool:
    """`_clock` is the same rule, for a kernel."""
    try:
        return bool(_TIME.fullmatch(value) and date.fromisoformat(value[:10]))
    except ValueError:
        return False


def _point(points: Points, at: int, stop: int) -> int:
    return points[np.uint64(at)] + 0 if at < stop else -1


def _pair(points: Points, at: int, stop: int) -> int:
    """The two digits at `at`."""
    tens, ones = _point(points, at, stop) - 48, _point(points, at + 1, stop) - 48
    return 10 * tens + ones if min(tens, ones) >= 0 and max(tens, ones) <= 9 else _NO_NUMBER


def _weekday(year: int, month: int, day: int) -> int:
    """Monday is 0, and −1 is no date."""
    leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    days = 28 + leap if month == 2 else 30 + (month + month // 8) % 2
    if (year < 1) | (year > 9999) | (month < 1) | (month > 12) | (day < 1) | (day > days):
        return -1
    # Zeller's congruence, in which a year starts in March.
    year, month = year - (month < 3), (month + 9) % 12 + 3
    return (day + 13 * (month + 1) // 5 + year + year // 4 - year // 100 + year // 400 + 5) % 7


def _past_zone(points: Points, start: int, stop: int) -> int:
    at = start + (_point(points, start, stop) == _SPACE)
    first = _point(points, at, stop)
    if first | 32 == _Z | 32:
        return at + 1
    if (first == _U) & (_point(points, at + 1, stop) == _T) & (_point(points, at + 2, stop) == _C):
        return at + 3
    if ((first != _PLUS) & (first != _DASH)) | (_pair(points, at + 1, stop) > 99):
        return start
    minutes = at + 3 + (_point(points, at + 3, stop) == _COLON)
    return minutes + 2 if _pair(points, minutes, stop) <= 99 else at + 3


def _clock(points: Points, at: int, stop: int) -> tuple[int, int]:
    """The hour, or −1 for a date alone; and the weekday, or −1 if this is no time."""
    year = 100 * _pair(points, at, stop) + _pair(points, at + 2, stop)
    weekday = _weekday(year, _pair(points, at + 5, stop), _pair(points, at + 8, stop))
    if (_point(points, at + 4, stop) != _DASH) | (_point(points, at + 7, stop) != _DASH):
        return -1, -1
    if at + 10 == stop:
        return -1, weekday
    gap, hour = _point(points, at + 10, stop), _pair(points, at + 11, stop)
    fits = ((gap | 32 == _T | 32) | (gap == _SPACE)) & (_point(points, at + 13, stop) == _COLON)
    fits, at = fits & (hour < 24) & (_pair(points, at + 14, stop) < 60), at + 16
    if (_point(points, at, stop) == _COLON) & (_pair(points, at + 1, stop) <= 60):
        mark, at = _point(points, at + 3, stop), at + 3
        end = at + 1
        while ((mark == _POINT) | (mark == _COMMA)) & (48 <= _point(points, end, stop) <= 57):
            at = end = end + 1
    at = _past_zone(points, at, stop)
    named = (_point(points, at, stop) == _OPEN) & (
        _point(points, max(at, stop - 1), stop) == _CLOSE
    )
    return hour, weekday if fits & ((at == stop) | named) else -1


def _split_time(
    points: Points,
    at: int,
    stop: int,
    seed: int,
    table: NDArray[np.uint8],
    terms: Terms,
    count: int,
) -> int:
    hour, weekday = _clock(points, at, stop)
    if weekday < 0:
        return split_value(points, at, stop, seed, table, terms, count)
    for part in (hour, 24 + weekday):
        terms[count, 0], terms[count, 1] = (~seed ^ _BEYOND_UNICODE + part) * PRIME, OWN_TAGS + part
        terms[count, 2], terms[count, 3] = at, at
        count += part >= 0
    return count


def _term_name(tag: int, value: str) -> str:
    return _NAMES[tag - OWN_TAGS] if tag >= OWN_TAGS else CATEGORY.term_name(tag, value)


def _seconds(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.floor(np.where(np.abs(numbers) < _LEAST_MILLISECONDS, numbers, numbers / 1000))


TIME = StringType(
    name="time",
    recognises=is_time,
    least_share=0.5,
    split=_split_time,
    term_name=_term_name,
    # Since 1970, in UTC.
    numbers=Numbers(
        lambda numbers: (_seconds(numbers) >= _FIRST) & (_seconds(numbers) < _END),
        lambda numbers: [
            (_EPOCH + timedelta(0, s)).isoformat() for s in _seconds(numbers).tolist()
        ],
    ),
    expected="an ISO 8601 time, such as 2024-03-01T22:15:00+13:00, or seconds since 1970",
    since=2,
)
