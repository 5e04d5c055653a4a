"""Durations as people write them on the command line."""

import re

from dogvane.errors import InvalidInput, quoted

_UNITS = {"ms": 0.001}
for _seconds, _names in {
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86_400: "d day days",
    604_800: "w week weeks",
}.items():
    _UNITS |= dict.fromkeys(_names.split(), _seconds)
_AMOUNT = r"\d{1,12}(?:\.\d+)?"
_TERM = re.compile(rf"({_AMOUNT}) ?([a-z]+) ?", re.A)


def seconds_in(duration: str) -> float:
    """`7d`, `1.5h`, `1d12h` or `30 days`. A bare number could be any of them, unless it is 0."""
    # 1M is as likely to mean a month as a minute.
    text = duration.strip().lower() if "M" not in duration else ""
    terms = _TERM.findall(text) if re.fullmatch(f"(?:{_TERM.pattern})+", text, re.A) else []
    if text != "0" and not (terms and all(unit in _UNITS for _, unit in terms)):
        raise InvalidInput(
            f"{quoted(duration)} is not a duration; give a number and one of s, m, h, d or w,"
            " as in 7d or 1d12h"
        )
    return sum(float(amount) * _UNITS[unit] for amount, unit in terms)
