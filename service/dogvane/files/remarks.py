"""What is worth telling a user about a column, judged by its first rows."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from dogvane.errors import quoted
from dogvane.files.columns import Column
from dogvane.files.names import listed
from dogvane.files.options import FileOptions
from dogvane.samples.batch import FeatureType

ROWS_JUDGED = 500

_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid)$|[a-z](?:Id|ID)$")
_TIME_NAME = re.compile(r"(?:^|[\W_])(?:date|day|time|timestamp|datetime|ts|at)$", re.I)
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})(?:[ T,].{0,30})?",
    re.I,
)
_DECIMAL = re.compile(r"-?\d+\.\d+")


def remarks(name: str, kind: FeatureType, cells: list[str], options: FileOptions) -> Iterator[str]:
    """`cells` are the first values that are not missing, as they are spelled."""
    if len(cells) < 3 or kind == "time":
        return
    column, ignore = quoted(name), options.flag("ignore", name)
    different = set(cells)
    whole = all(cell.isascii() and cell.isdigit() and len(cell) < 40 for cell in cells)
    numbers = [int(cell) for cell in cells] if whole else []
    unique = len(cells) >= 20 and len(different) == len(cells)
    if sum(bool(_DATE.fullmatch(cell)) for cell in cells) >= 0.9 * len(cells) or (
        whole and _TIME_NAME.search(name) and min(numbers) > 30_000
    ):
        yield (
            f"{column} looks like a date, which in this form says little about later rows;"
            f" write it as 2026-03-01T22:15, or see {ignore}"
        )
    elif kind != "number" and all(map(_DECIMAL.fullmatch, cells)):
        yield f"{column} holds numbers as strings, and so is learned as a {kind}"
    elif (
        (_ID_NAME.search(name) and len(different) > 0.9 * len(cells))
        or (unique and kind == "category")
        or (unique and whole and all(a < b for a, b in pairwise(numbers)))
    ):
        yield f"{column} looks like an id, from which nothing can be learned; see {ignore}"
    elif kind == "number" and whole and _ID_NAME.search(name):
        category = options.flag("type", f"{name}=category")
        yield f"{column} looks like a code, but is learned as a quantity; see {category}"
    elif kind == "category" and (pair := look_alikes(cells)):
        yield f"{column} has {quoted(pair[0])} and {quoted(pair[1])}, which are two categories"


def how_read(columns: list[Column], rows: int, options: FileOptions) -> list[str]:
    """What was made of the columns, where a reader of the file might expect something else."""
    numbers = [column for column in columns if column.kind == "number"]
    notes = []
    if commas := [column.name for column in numbers if column.mark == ","]:
        notes.append(f"the decimal mark is a comma in {listed(commas)}")
    if truths := [column.name for column in numbers if column.counts["truth"]]:
        notes.append(f"true and yes are 1, and false and no are 0, in {listed(truths)}")
    for column in columns:
        name, counts = quoted(column.name), column.counts
        if column.kind == "number":
            if column.unit:
                notes.append(f"{name} is read without its unit, {quoted(column.unit)}")
        elif column.is_nested:
            continue
        elif code := column.code:
            as_number = options.flag("type", f"{column.name}=number")
            hint = "" if counts["word"] else f"; if they are quantities, pass {as_number}"
            notes.append(f"{name} holds codes such as {quoted(code)}, and so is a category{hint}")
        elif counts["number"] > counts["word"] / 10:
            notes.append(f"{name} mixes numbers with words; all are read as words")
    if empty := [column.name for column in columns if rows and column.counts["missing"] == rows]:
        notes.append(f"there are no values in {listed(empty)}")
    if gaps := [column for column in columns if 0 < column.counts["missing"] < rows]:
        count = sum(column.counts["missing"] for column in gaps)
        missing = "1 value is" if count == 1 else f"{count:,} values are"
        notes.append(f"{missing} missing, in {listed([column.name for column in gaps])}")
    return notes


def look_alikes(names: list[str]) -> tuple[str, str] | None:
    """The first two names that were probably meant to be one."""
    met: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := met.setdefault(key, name)) != name:
            return other, name
    return None
