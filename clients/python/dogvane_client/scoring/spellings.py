"""Reads a string as the server does: as a word for "missing", a number, a duration or a time."""

import re
from datetime import date, datetime, timedelta

LARGEST_VALUE = 1e30
Clock = tuple[int | None, int | None]
"""A time's hour and its weekday from 0 for Monday, as they were written. Either may be unknown."""

_MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "\\n"}
_MISSING |= {"null", "none", "nil", "missing", "unknown", "undefined"}
_MONTHS = "january february march april may june july august september october november december"
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_FRACTION = re.compile(r"[-+]?(?:0|[1-9]\d{0,14})\.\d+", re.ASCII)
_SINCE_1970 = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,9}) days?,? \+?|(?P<minus>-))?"
    r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)",
    re.ASCII,
)
_ISO_DURATION = re.compile(
    r"(?P<minus>-)?P(?=.)(?:(?P<days>\d{1,9})D)?(?:T(?=.)(?:(?P<hours>\d{1,9})H)?"
    r"(?:(?P<minutes>\d{1,9})M)?(?:(?P<seconds>\d{1,9}(?:\.\d+)?)S)?)?",
    re.ASCII,
)
_ISO = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)(?:[Tt ]([01]\d|2[0-3]):[0-5]\d(?::(?:[0-5]\d|60)(?:[.,]\d+)?)?"
    r"(?: ?(?:[Zz]|UTC|[+-]\d\d(?::?\d\d)?))?(?:\[.*\])?)?",
    re.ASCII | re.DOTALL,
)
_COMPACT = re.compile(
    r"((?:19|20)\d\d)(\d\d)(\d\d)(?:T?([01]\d|2[0-3])[0-5]\d(?:[0-5]\d|60)?(?:Z|[+-]\d{4})?)?", re.A
)
_SPELLED = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(\d{1,4}|[a-z]{3,9})([-/. ])(\d\d?|[a-z]{3,9}),?\2(\d{1,4})"
    r"(?:(?:,? +|[T:])(\d\d?):[0-5]\d(?::(?:[0-5]\d|60)(?:[.,]\d+)?)?(?: ?([AP])M)?"
    r" ?(?:Z|UTC|GMT)?(?:[+-]\d\d(?::?\d\d)?)?(?: UTC)?(?:\[[\w/+-]+\])?(?: \([a-z ]+\))?)?",
    re.ASCII | re.IGNORECASE,
)
_AREAS = "Africa|America|Antarctica|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US"
_REWRITES = [
    (re.compile(pattern, re.ASCII | re.IGNORECASE), usual)
    for pattern, usual in (
        (r"[ \xa0\u202f]{2,}|[\xa0\u202f]| at ", " "),
        (r"^((?:[a-z]+,? ){0,2}\d\d?)(?:st|nd|rd|th)", r"\1"),
        (r"^(\w{3} \w{3}) (\d\d?) ([\d:]{8}(?: UTC| GMT| [+-]\d{4})?) (\d{4})", r"\1 \2 \4 \3"),
        (r"^(\d\d?)([a-z]{3})(\d{4}|\d\d:)", r"\1 \2 \3"),
        (r"^((?:19|20)\d{6})[T _](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),
        (r"^((?:19|20)\d\d)(\d\d)(\d\d)[T ](\d\d?:)", r"\1-\2-\3 \4"),
        (r"( [+-]\d{4}) (?:[a-z]{3,5}|[+-]\d{2,4})\Z", r"\1"),
        (rf" ((?:{_AREAS})/[\w/+-]+)\Z", r"[\1]"),
    )
]


def means_missing(text: str) -> bool:
    return text.strip().lower() in _MISSING


def has_fraction(text: str) -> bool:
    return _FRACTION.fullmatch(text.strip()) is not None


def number_in(text: str) -> float | None:
    text = text.strip()
    number = float(text) if _NUMBER.fullmatch(text) else duration_seconds(text)
    return number if number is not None and abs(number) <= LARGEST_VALUE else None


def duration_seconds(text: str) -> float | None:
    if not (found := _DURATION.fullmatch(text) or _ISO_DURATION.fullmatch(text)):
        return None
    units = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
    total = sum(float(found[unit] or 0) * seconds for unit, seconds in units.items())
    return -total if found["minus"] else total


def iso_clock(text: str) -> Clock | None:
    found = _ISO.fullmatch(text)
    return found and _clock(*found.groups())


def text_clock(text: str, *, plainly: bool = False) -> Clock | None:
    """Read any spelling or, if `plainly`, any but bare digits and dates such as 20-11-45.

    Read `plainly`, a date that may have its day or its month first has no weekday.
    """
    if clock := iso_clock(text):
        return clock
    text = text.strip()
    if not plainly and (clock := iso_clock(text)):
        return clock
    if (not plainly or "T" in text) and (clock := _compact_clock(text)):
        return clock
    if not plainly and _SINCE_1970.fullmatch(text):
        return _epoch_clock(float(text.replace(",", ".")), (1, 1e3, 1e6, 1e9))
    for pattern, usual in _REWRITES:
        text = pattern.sub(usual, text)
    if not (found := _SPELLED.fullmatch(text)):
        return None
    first, mark, second, third, hour, half = found.groups()
    if half and int(hour) <= 12:
        hour = str(int(hour) % 12 + 12 * (half in "Pp"))
    if mark == "." and not hour and 4 not in (len(first), len(third)):
        return None
    if first.isalpha():
        orders = [(third, first, second)]
    elif len(first) == 4:
        orders = [(first, second, third)]
    elif second.isalpha() or mark == ".":
        orders = [(third, second, first)]
    elif plainly and mark != "/" and len(third) != 4:
        return None
    else:
        orders = [(third, second, first), (third, first, second)]
    clocks = {(int(d), c) for y, m, d in orders if (c := _clock(y, m, d, hour))}
    if plainly and len(clocks) == 2:
        return int(hour) if hour else None, None
    return clocks.pop()[1] if len(clocks) == 1 else None


def number_clock(number: float, newer: bool) -> Clock | None:
    """Format 1 knows only seconds and milliseconds. The `newer` one also reads 20260302."""
    if not newer:
        return _epoch_clock(number if abs(number) < 1e11 else number / 1000, (1,), 3e11)
    compact = _compact_clock(f"{number:.0f}") if number % 1 == 0 else None
    return compact or _epoch_clock(number, (1, 1e3, 1e6, 1e9))


def _compact_clock(text: str) -> Clock | None:
    found = _COMPACT.fullmatch(text)
    return found and _clock(*found.groups())


def _epoch_clock(number: float, units: tuple[float, ...], most: float = 1e11) -> Clock | None:
    try:
        seconds = next(number / unit for unit in units if abs(number) < most * unit)
        time = datetime(1970, 1, 1) + timedelta(seconds=seconds // 1)
    except (StopIteration, OverflowError):
        return None
    return time.hour, time.weekday()


def _clock(year: str, month: str, day: str, hour: str | None) -> Clock | None:
    named = [at for at, name in enumerate(_MONTHS.split(), 1) if name.startswith(month.lower())]
    if (
        len(year) not in (2, 4)
        or len(day) > 2
        or (len(month) > 2 and not named)
        or int(hour or 0) > 23
    ):
        return None
    century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000
    try:
        weekday = date(century + int(year), named[0] if named else int(month), int(day)).weekday()
    except ValueError:
        return None
    return int(hour) if hour else None, weekday
