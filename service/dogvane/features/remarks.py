"""What is worth telling a user about a column, judged by its first rows."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import pairwise

from dogvane.errors import quoted
from dogvane.samples.batch import FeatureType

ROWS_JUDGED = 500
FEWEST_UNIQUE = 20
"""Fewer values may well all differ by chance."""
MOST_REPEATS = 10
"""Among `ROWS_JUDGED` values of an id, since some events are sent twice."""

_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid)$|[a-z](?:Id|ID)$")
_TIME_NAME = re.compile(
    r"(?:^|[\W_])(?i:date|day|time|timestamp|datetime|ts|at|created|updated)$|[a-z](?:At|Time)$"
)
_SPREADSHEET_DAY = re.compile(r"[34]\d{4}(?:[.,]\d+)?")
_SINCE_1970 = re.compile(r"[12]\d{9}(?:\d{3})?")
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})(?:[ T,].{0,30})?",
    re.I,
)
_CODE_NAME = re.compile(r"(?:^|[\W_])(?:zip|(?:post|postal|zip)?code|mcc|sku|phone|version)$", re.I)
_LIST = re.compile(r"(?=.*\.\d)\[?\s*(?:(?:-?\d[\d.eE+-]*+|\.\.\.)(?:[,;|\s]++|]?$)){3,}")
_DECIMAL = re.compile(r"-?\d+\.\d+")


def remarks(
    name: str,
    kind: FeatureType,
    cells: list[str],
    flag: Callable[[str, str], str],
    fewest_unique: int = FEWEST_UNIQUE,
) -> Iterator[str]:
    """`cells` are the first values that are not missing, as they are spelled.

    `flag` says how this user would give an option its value.
    """
    if len(cells) < 3 or kind == "time":
        return
    column, ignore = quoted(name), flag("ignore", name)
    different = set(cells)
    whole = all(cell.isascii() and cell.isdigit() and len(cell) < 40 for cell in cells)
    numbers = [int(cell) for cell in cells] if whole else []
    repeats = MOST_REPEATS if len(cells) >= ROWS_JUDGED else 0
    unique = len(cells) >= fewest_unique and len(different) >= len(cells) - repeats
    if whole and _TIME_NAME.search(name) and all(map(_SINCE_1970.fullmatch, cells)):
        as_time = flag("type", f"{name}=time")
        yield f"{column} looks like a time since 1970, but is learned as a {kind}; see {as_time}"
    elif sum(bool(_DATE.fullmatch(cell)) for cell in cells) >= 0.9 * len(cells) or (
        _TIME_NAME.search(name)
        and (min(numbers) > 30_000 if whole else all(map(_SPREADSHEET_DAY.fullmatch, cells)))
    ):
        yield (
            f"{column} looks like a date, which in this form says little about later rows;"
            f" write it as 2026-03-01T22:15, or see {ignore}"
        )
    elif kind != "number" and all(map(_DECIMAL.fullmatch, cells)):
        yield f"{column} holds numbers as strings, and so is learned as a {kind}"
    elif kind != "number" and all(_LIST.fullmatch(cell[:100]) for cell in cells):
        yield (
            f"{column} holds lists of numbers, but is learned as strings; write each list in full"
            " and in brackets, as [0.5, 1.5, 2]"
        )
    elif (
        (_ID_NAME.search(name) and len(different) > 0.9 * len(cells))
        or (unique and kind == "category")
        or (unique and whole and all(a < b for a, b in pairwise(numbers)))
    ):
        yield f"{column} looks like an id, from which nothing can be learned; see {ignore}"
    elif kind == "number" and (_CODE_NAME.search(name) or (whole and _ID_NAME.search(name))):
        category = flag("type", f"{name}=category")
        yield f"{column} looks like a code, but is learned as a quantity; see {category}"
    elif kind == "category" and (pair := look_alikes(cells)):
        yield f"{column} has {quoted(pair[0])} and {quoted(pair[1])}, which are two categories"


def look_alikes(names: list[str]) -> tuple[str, str] | None:
    """The first two names that were probably meant to be one."""
    met: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := met.setdefault(key, name)) != name:
            return other, name
    return None
