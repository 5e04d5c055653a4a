"""Columns that are known to hold times: a backtest's clock, and features of that type."""

import math
import re
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.features.time import is_time
from dogvane.formats.files.chunks import Strings, distinct
from dogvane.formats.files.options import InvalidLine

_LATEST = 1e11
"""In seconds, the year 5138. In milliseconds it is 1973, so those are never taken for seconds."""
_SECONDS = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", re.A)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = r"(?:,? +|T)(?P<hour>\d\d?)(?P<rest>:[\d:.]+)(?: ?(?P<half>[AP])M)?(?P<zone>.{0,40})"
_FORMS = [
    re.compile(f"{date}(?:{_CLOCK})?", re.A | re.I)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?:\w{3}, )?(?P<day>\d\d?)[ -](?P<month>[a-z]{3})[a-z]{0,6}[ -](?P<year>\d{4})",
        r"(?P<month>[a-z]{3})[a-z]{0,6} (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
"""Those that spreadsheets write and that have one meaning, which 01/02/2026 has not."""


def as_iso(value: str) -> str:
    """A time in one of the other forms as ISO 8601. Anything else stays as it is."""
    if value[4:17:3] in ("--T::", "-- ::") and value[-1] not in "MmT":
        return value  # The usual form, told at a glance.
    matches = filter(None, (form.fullmatch(value) for form in _FORMS))
    if is_time(value) or (found := next(matches, None)) is None:
        return value
    month = found["month"].lower()
    month = str(_MONTHS.index(month) + 1) if month in _MONTHS else month
    iso = f"{found['year']}-{month:0>2}-{found['day']:0>2}"
    if found["hour"]:
        hour = int(found["hour"])
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"] in "Pp")
        iso += f"T{hour:02}{found['rest']}{found['zone'].strip().replace('GMT', 'Z')}"
    return iso if is_time(iso) else value


def seconds_of(cells: Strings, lines: NDArray[np.int64], name: str) -> NDArray[np.float64]:
    """ISO times as seconds since 1970, and seconds as they are. A time with no zone is in UTC."""
    values, codes = distinct(cells)
    seconds = np.array([_seconds(value) for value in values])[codes]
    wrong = ~(np.abs(seconds) < _LATEST)
    if not wrong.any():
        return seconds
    row = int(wrong.argmax())
    value = values[codes[row]]
    reason = f"{quoted(value)} is not a time; write it as 2026-03-01T22:15:00Z, or in seconds"
    if not value:
        reason = "the time is missing"
    elif not np.isnan(seconds[row]):
        reason = f"{quoted(value)} is after the year 5000; if it is milliseconds, divide it by 1000"
    raise InvalidLine(reason, int(lines[row]), name)


def as_dates(seconds: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The days meant, if a whole column is such as 20260301, which seconds hardly ever are."""
    if not ((seconds > 19e6) & (seconds < 21e6) & (seconds % 1 == 0)).all():
        return None
    values, places = np.unique(seconds, return_inverse=True)
    days = np.array([_seconds(f"{value:.0f}T00") for value in values.tolist()])
    return None if np.isnan(days).any() else days[places]


def _seconds(value: str) -> float:
    if _SECONDS.fullmatch(value):
        return float(value.replace(",", "."))
    try:
        time = datetime.fromisoformat(as_iso(value).upper().removesuffix("UTC").rstrip())
    except ValueError:
        return math.nan
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
