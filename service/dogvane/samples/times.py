"""Reads times and durations. Features, clocks and label times are all read here, in the same way.

Other spellings are first rewritten as ISO 8601, which the standard library then reads. Arrow reads
long columns of plain ISO times, with the same results. No value's meaning depends on its
neighbours: a date such as 3/2/2026 is read only if the caller gives the order of day and month.
"""

import contextlib
import functools
import math
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Literal
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from dogvane.samples.batch import Batch, Dense, Joined
from dogvane.samples.rows import strings_at

if TYPE_CHECKING:
    import pyarrow as pa

DateOrder = Literal["day-first", "month-first"]
DATE_ORDERS: tuple[DateOrder, DateOrder] = ("day-first", "month-first")
Floats = NDArray[np.float64]

_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:[Tt ](?:[01]\d|2[0-3]):[0-5]\d(?::(?:[0-5]\d|60)(?:[.,]\d+)?)?"
    r"(?: ?(?:[Zz]|UTC|[+-]\d\d(?::?\d\d)?))?(?:\[.*\])?)?",
    re.ASCII | re.DOTALL,
)
_ZONE = r" ?(?:Z|UTC|GMT)?(?P<offset>[+-]\d\d(?::?\d\d)?)?(?: UTC)?(?P<place>\[[\w/+-]+\])?"
_SPELLED = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(?P<day>(?:\d{1,4}|[a-z]{3,9})(?P<mark>[-/. ])(?:\d\d?|[a-z]{3,9}),?(?P=mark)\d{1,4})"
    r"(?:(?:,? +|[T:])(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)(?: ?(?P<half>[AP])M)?"
    rf"{_ZONE}(?: \([a-z ]+\))?)?",
    re.ASCII | re.IGNORECASE,
)
_AREAS = "Africa|America|Antarctica|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US"
_REWRITES = [
    (re.compile(pattern, re.ASCII | re.IGNORECASE), usual)
    for pattern, usual in (
        (r"[ \xa0\u202f]{2,}|[\xa0\u202f]| at ", " "),
        (r"^((?:[a-z]+,? ){0,2}\d\d?)(?:st|nd|rd|th)", r"\1"),  # March 1st
        (r"^(\w{3} \w{3}) (\d\d?) ([\d:]{8}(?: UTC| GMT| [+-]\d{4})?) (\d{4})", r"\1 \2 \4 \3"),
        (r"^(\d\d?)([a-z]{3})(\d{4}|\d\d:)", r"\1 \2 \3"),  # 01MAR2026
        (r"^((?:19|20)\d{6})[T _](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),  # 20260301T221500
        (r"^((?:19|20)\d\d)(\d\d)(\d\d)[T ](\d\d?:)", r"\1-\2-\3 \4"),  # 20260301 22:15
        (r"( [+-]\d{4}) (?:[a-z]{3,5}|[+-]\d{2,4})\Z", r"\1"),  # -0800 PST
        (rf" ((?:{_AREAS})/[\w/+-]+)\Z", r"[\1]"),
    )
]
"""Applied in order, these turn rarer spellings into those that `_SPELLED` reads."""
_START = re.compile(r"(?:[a-z]{3,9}[-/.,\s\xa0\u202f]+){0,3}\d", re.ASCII | re.IGNORECASE)
"""How every time starts. Most other strings are spared the rewrites."""
_SHORT_DATE = re.compile(r"\s*(?:[a-z]+,? )?(\d\d?[-/ ]\d\d?,?[-/ ]\d+)", re.ASCII | re.IGNORECASE)
"""A date whose day or month may come first."""
_WITH_POINTS = re.compile(r"\s*(?:[a-z]+,? )?(\d\d?\.\d\d?\.(?:\d{4}$|\d+(?=[, T]+\d\d?:)))", re.I)
"""As in 01.03.2026, where the day comes first unless something shows that it does not."""
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d)?(Z|[+-]\d{4})?)?", re.A)
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? \+?|(-))?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_ISO_DURATION = re.compile(
    r"(-)?P(?=.)(?:(\d{1,9})D)?(?:T(?=.)(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9}(?:\.\d+)?)S)?)?"
)
_PLAIN = (
    r"^(19|20)\d\d-\d\d-\d\d"
    r"([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?(Z|[+-][01]\d(:?[0-5]\d)?)?)?$"
)
"""The ISO times that Arrow reads."""
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
DIGIT_FORMS = {
    **dict.fromkeys(["YYYYMM", "YYYYMMDD", "YYYYMMDDhh", "YYYYMMDDhhmm", "YYYYMMDDhhmmss"], 19),
    **dict.fromkeys(["YYYYMMDDhhmmssfff", "YYYYMMDDhhmmssffffff"], 19),
    **dict.fromkeys(["YYMMDD", "YYMMDDhh", "YYMMDDhhmmss"], 10),
    "YYMMDDhhmm": 22,  # Smaller ones are far more likely to be seconds since 1970.
}
"""The times that a whole column of digits may show, likeliest first, and their least two digits."""
_FEW = 200
"""Python reads fewer strings than this sooner than Arrow does."""
_MOST_SECONDS = 1e11
"""As seconds this is in the year 5138, and as milliseconds it is in 1973."""
_UNITS = np.array([1, 1e3, 1e6, 1e9, np.nan])
FIRST_SECOND, END_SECOND = -62_135_596_800, 253_402_300_800
"""The years 1 to 9999."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_iso(text: str) -> bool:
    try:
        return bool(_ISO.fullmatch(text) and date.fromisoformat(text[:10]))
    except ValueError:
        return False


def is_time(text: str) -> bool:
    """Whether a string is plainly a time. Bare digits and 20-11-45 may be codes, and are not."""
    if is_iso(text):
        return True
    if found := _spelled(text.strip()):
        if found["mark"] == ".":
            return as_iso(text) is not None
        if _SHORT_DATE.match(found["day"]) and found["mark"] != "/" and not _has_year(found):
            return False
        return any(as_iso(text, order) for order in DATE_ORDERS)
    return bool("T" in text and _COMPACT.fullmatch(text.strip()) and as_iso(text))


def as_iso(text: str, order: DateOrder | None = None) -> str | None:
    """Rewrite a time as ISO 8601, in the zone in which it was written. Give None for no time."""
    if is_iso(text := text.strip()):
        return text
    if (compact := _COMPACT.fullmatch(text)) and is_iso(iso := _expanded(*compact.groups())):
        return iso
    if _NUMBER.fullmatch(text):
        seconds = float(_scaled(np.float64(text.replace(",", "."))))
        return None if seconds != seconds else (_EPOCH + timedelta(0, seconds)).isoformat()
    if not (found := _spelled(text)):
        return None
    if found["mark"] == "." and not order:
        # Only a full year or a clock tells such a date from a version, as in 1.10.12.
        days = {_day(found["day"], "day-first") if _has_year(found) or found["hour"] else ""}
    else:
        days = {_day(found["day"], one) for one in ([order] if order else DATE_ORDERS)}
    if len(days := days - {""}) != 1:
        return None
    iso = days.pop()
    if found["hour"]:
        hour = int(found["hour"])
        if found["half"] and hour <= 12:
            hour = hour % 12 + 12 * (found["half"] in "Pp")
        iso += f"T{hour:02}{found['rest']}{found['offset'] or ''}{found['place'] or ''}"
    return iso if is_iso(iso) else None


def is_ambiguous(text: str) -> bool:
    """Whether a string is a time only once the order of its day and month is known."""
    return as_iso(text) is None and as_iso(text, "day-first") is not None


def order_of(text: str) -> DateOrder | Literal["either", "points"] | None:
    """Give the order that a date such as 13/2/2026 shows. None if no order matters to the text.

    One that could have either order gives `either`, or `points` if it is written with them.
    """
    if not (found := _SHORT_DATE.match(text) or _WITH_POINTS.match(text)):
        return None
    day_first, month_first = _day(found[1], "day-first"), _day(found[1], "month-first")
    if day_first == month_first:
        return None
    if day_first and month_first:
        return "points" if "." in found[1] else "either"
    return "day-first" if day_first else "month-first"


def date_order(strings: Iterable[str]) -> DateOrder | None:
    """Give the order that a column's dates show by a day above 12. None if none do, or both."""
    orders = set(map(order_of, strings))
    shown = [order for order in DATE_ORDERS if order in orders]
    return shown[0] if len(shown) == 1 else None


def duration_seconds(text: str) -> float | None:
    """Read 00:15:15, 73 days 06:28:00 or PT15M. Give None for anything else."""
    if not text.isascii():
        return None
    if found := _DURATION.fullmatch(text):
        days, minus, hours, minutes, seconds = found.groups("")
    elif found := _ISO_DURATION.fullmatch(text):
        minus, days, hours, minutes, seconds = found.groups("")
    else:
        return None
    total = 86400 * int(days or 0) + 3600 * int(hours or 0) + 60 * int(minutes or 0)
    return (total + float(seconds or 0)) * (-1 if minus else 1)


def seconds_of_numbers(numbers: NDArray[np.number], *, column: bool = False) -> Floats:
    """Give seconds since 1970, or NaN. The unit, from seconds to nanoseconds, follows the size.

    A number such as 20260302 is that date. In a whole `column` it is so only if most are dates,
    since a clock that counts seconds from 0 passes through such numbers too.
    """
    values = np.asarray(numbers, np.float64)
    seconds, suspects = _scaled(values), np.flatnonzero(may_be_compact(values))
    distinct, places = np.unique(values[suspects], return_inverse=True)
    dates = np.array([_seconds(f"{number:.0f}") for number in distinct.tolist()])[places]
    if not column or 2 * (dates != seconds[suspects]).sum() > (values == values).sum():
        seconds[suspects] = dates
    return seconds


def seconds_of_digits(numbers: Floats, form: str) -> Floats:
    """Read numbers in one of `DIGIT_FORMS`. Give NaN for those that do not have that form."""
    seconds, least = np.full(len(numbers), np.nan), DIGIT_FORMS[form] * 10.0 ** (len(form) - 2)
    suits = (numbers >= least) & (numbers < 10.0 ** len(form)) & (numbers == np.floor(numbers))
    if not len(rest := numbers[suits]):
        return seconds
    parts = {"M": np.ones(len(rest)), "D": np.ones(len(rest))}
    if "f" in form:
        rest, fraction = np.divmod(np.rint(rest / 10.0 ** (form.count("f") - 3)), 1000)
        parts["f"] = fraction / 1000
    for letter in filter(form.__contains__, "smhDM"):
        rest, parts[letter] = np.divmod(rest, 100)
    year = rest if "YYYY" in form else rest + np.where(rest < 69, 2000, 1900)
    month, day, hour, minute, second, part = (parts.get(one, 0.0) for one in "MDhmsf")
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).view("M8[M]")
    first, following = (one.astype("M8[D]").view(np.int64) for one in (months, months + 1))
    exists = (year < 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    # A float may round 59.999 seconds up to 60.
    exists &= (hour < 24) & (minute < 60) & (second + part <= 60)
    total = (first + day - 1) * 86_400 + hour * 3600 + minute * 60 + second + part
    seconds[suits] = np.where(exists, total, np.nan)
    return seconds


def seconds_of_strings(strings: "Sequence[str] | pa.Array | pa.ChunkedArray") -> Floats:
    """Give seconds since 1970, or NaN for what is no time. A time with no zone is in UTC."""
    if isinstance(strings, Sequence) and len(strings) < _FEW:
        return np.array(list(map(_seconds, strings)), np.float64)
    # A command that reads no long column need not wait for Arrow to load.
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(strings, Joined) and strings.text.isascii():
        buffers = [None, pa.py_buffer(strings.offsets), pa.py_buffer(strings.text.encode())]
        column = pa.Array.from_buffers(pa.large_string(), len(strings), buffers)
    else:
        column = pa.array(list(strings)) if isinstance(strings, Sequence) else strings
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    column = column.cast(pa.large_string()).fill_null("")
    found, left = np.full(len(column), np.nan), np.ones(len(column), np.bool_)
    plain = np.asarray(pc.match_substring_regex(column, _PLAIN))
    # One impossible date, such as 2026-02-30, leaves the whole column to Python.
    with contextlib.suppress(pa.ArrowInvalid):
        found[plain], left = _arrow_seconds(column.filter(plain)), ~plain
    others = column.filter(left).dictionary_encode()
    found[left] = np.array(list(map(_seconds, others.dictionary.to_pylist())))[others.indices]
    return found


def seconds_of_feature(batch: Batch, name: str) -> Floats:
    """Give each row's time in seconds since 1970, or NaN if it has none under that name."""
    rows, seconds = batch.features, np.full(len(batch), np.nan)
    if isinstance(rows, Dense):
        names = rows.names or ()
        return seconds_of_numbers(rows.values[:, names.index(name)]) if name in names else seconds
    if len(seconds) == 1 and rows.fields.count(name) == 1:
        # One event with its time as a string is the usual request, and is read far quicker so.
        fields, field = rows.field.tolist(), rows.fields.index(name)
        cell = fields.index(field) if fields.count(field) == 1 else None
        if cell is not None and rows.string.item(cell) >= 0 and math.isnan(rows.number.item(cell)):
            return seconds_of_strings([rows.strings[rows.string.item(cell)]])
    cells = np.flatnonzero(np.array([one == name for one in rows.fields], bool).take(rows.field))
    numbers, string = rows.number[cells], rows.string[cells]
    found, spelled = seconds_of_numbers(numbers), (string >= 0) & (numbers != numbers)
    found[spelled] = seconds_of_strings(strings_at(rows.strings, string[spelled]))
    seconds[rows.starts.searchsorted(cells, side="right") - 1] = found
    return seconds


def may_be_compact(numbers: Floats) -> NDArray[np.bool_]:
    """Which numbers are as long as a date (20260302), or a date with minutes or seconds."""
    days = numbers / np.where(numbers < 1e11, 1, np.where(numbers < 1e13, 1e4, 1e6))
    return np.asarray((days >= 19e6) & (days < 21e6) & (numbers == np.floor(numbers)))


def _scaled(numbers: Floats | np.float64) -> Floats:
    seconds = numbers / _UNITS[(_MOST_SECONDS * _UNITS[:-1]).searchsorted(abs(numbers), "right")]
    return np.where(seconds >= FIRST_SECOND, seconds, np.nan)


def _expanded(
    year: str, month: str, day: str, hour: str | None, minute: str, second: str, zone: str | None
) -> str:
    return f"{year}-{month}-{day}" + (f"T{hour}:{minute}:{second or '00'}{zone or ''}" * bool(hour))


def _spelled(text: str) -> re.Match[str] | None:
    if not _START.match(text):
        return None
    for pattern, usual in _REWRITES:
        if pattern.search(text):
            text = pattern.sub(usual, text)
    return _SPELLED.fullmatch(text)


def _has_year(found: re.Match[str]) -> bool:
    return re.search(r"\d{4}", found["day"]) is not None


@functools.lru_cache(maxsize=4096)
def _day(text: str, order: DateOrder) -> str:
    """Give a date of three parts as ISO 8601, or an empty string."""
    first, second, third = map(_short_month, re.split(r",?[-/. ]", text))
    year = "%Y" if len(third) > 2 else "%y"
    if first.isalpha():
        form = f"%b %d {year}"
    elif len(first) == 4:
        form = "%Y %b %d" if second.isalpha() else "%Y %m %d"
    elif second.isalpha():
        form = f"%d %b {year}"
    else:
        form = f"%d %m {year}" if order == "day-first" else f"%m %d {year}"
    try:
        return datetime.strptime(f"{first} {second} {third}", form).date().isoformat()
    except ValueError:
        return ""


def _short_month(word: str) -> str:
    is_month = any(name.startswith(word.lower()) for name in _MONTHS)
    return word[:3] if is_month else word


def _seconds(text: str) -> float:
    if (iso := as_iso(text)) is None:
        return math.nan
    iso, _, place = iso.partition("[")
    leap = iso[16:19] == ":60"
    clock = (iso[11:17] + "59" + iso[19:] if leap else iso[11:]).upper().replace("UTC", "Z")
    try:
        time = datetime.fromisoformat(iso[:11] + clock.replace(" ", ""))
        zone = time.tzinfo or (ZoneInfo(place[:-1]) if place else UTC)
    except (ValueError, LookupError, OSError):
        return math.nan
    return (time.replace(tzinfo=zone) - _EPOCH).total_seconds() + leap


def _arrow_seconds(column: "pa.Array") -> Floats:
    import pyarrow as pa
    import pyarrow.compute as pc

    nanoseconds = np.empty(len(column), np.int64)
    zoned = np.asarray(pc.match_substring_regex(column, r"^.{16,}[Z+-]"))
    for chosen, zone in (zoned, "UTC"), (~zoned, None):
        nanoseconds[chosen] = column.filter(chosen).cast(pa.timestamp("ns", zone)).cast(pa.int64())
    return nanoseconds // 1000 / 1e6
