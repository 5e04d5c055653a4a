"""The column that says when each row happened. It orders a backtest, and is not a feature."""

import math
import re
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.files.chunks import Strings, distinct
from dogvane.files.options import InvalidLine

_LATEST = 1e11
"""In seconds, the year 5138. In milliseconds it is 1973, so those are never taken for seconds."""
_SECONDS = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", re.A)
_YEAR_FIRST = re.compile(r"\A(\d{4})[/.](\d\d)[/.](\d\d)")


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
    if value[4:5] != "-":
        value = _YEAR_FIRST.sub(r"\1-\2-\3", value)
    try:
        time = datetime.fromisoformat(value.upper().removesuffix(" UTC"))
    except ValueError:
        return math.nan
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
