"""Finding a table's delimiter and its header among the first lines of a file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import IO, Any

from dogvane.errors import InvalidInput, TooLarge
from dogvane.formats.files.chunks import tidied
from dogvane.formats.files.first_rows import (
    NUMBER,
    Header,
    Row,
    likeness_to_a_row,
    past_units,
    with_row_names,
)
from dogvane.formats.files.names import name_keys
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.formats.files.source import LONGEST_RECORD

MOST_COLUMNS = 100_000
MOST_COLUMNS_IN_A_BODY = 10_000
"""Each column takes some calls in Python, which a server cannot spare without bound."""

_LINES_JUDGED = (12, 100)
"""The first few are enough if they are a table under an expected name."""
_SEP_LINE = re.compile(r'"?sep=([,;\t|: ])"?[,;\t]*\s*', re.I)

# The limit is the whole process's. Its default is too small for a column of documents.
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))


def dialect(delimiter: str, options: FileOptions) -> dict[str, Any]:
    quoting = csv.QUOTE_MINIMAL if options.quotes else csv.QUOTE_NONE
    return {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": True}


def read_line(text: IO[str], number: int) -> str:
    line = text.readline(LONGEST_RECORD)
    if len(line) == LONGEST_RECORD:
        raise InvalidLine(f"it is longer than {LONGEST_RECORD:,} characters", number)
    return line


def find_header(text: IO[str], options: FileOptions, known: Sequence[str]) -> Header:
    """Try each delimiter, and keep the one under which the lines look most like a table.

    The label's name and the `known` names of features help to tell the header from a title.
    """
    expected = set(name_keys([options.label or "label", *known[:1000]]))
    skipped = 0
    while skipped < (options.header or 0) - 1 and read_line(text, skipped + 1):
        skipped += 1
    lines: list[str] = []
    size = 0
    for most in _LINES_JUDGED:
        while len(lines) < most and (size < 2**18 or (len(lines) < 4 and size < LONGEST_RECORD)):
            if not (line := read_line(text, skipped + len(lines) + 1)):
                break
            lines.append(line)
            size += len(line)
        score, header = _best(lines, skipped, options, expected)
        if len(lines) < most or score[:4] == (True, True, 1, -1 - skipped):
            break
    if header is None:
        where = f" at line {options.header}" if options.header else ""
        raise InvalidInput(f"the {options.subject} is empty{where}")
    check_width(len(header.names), options)
    if header.doubtful:
        raise InvalidLine(
            "this looks like the header, but what is above it looks like rows; move it to the top,"
            f" or say which line is the header, as in {options.flag('header', str(header.line))}",
            header.line,
        )
    if options.header is None and (doubt := likeness_to_a_row(header, options)):
        raise InvalidLine(
            f"{doubt}; if there is no header, pass {options.flag('header', '0')}, and if this is"
            f" the header, {options.flag('header', str(header.line))}",
            header.line,
        )
    return (
        header
        if options.header == 0
        else past_units(with_row_names(header, lines, skipped), options)
    )


def _best(
    lines: list[str], skipped: int, options: FileOptions, expected: set[str]
) -> tuple[tuple[float, ...], Header | None]:
    delimiters = options.delimiter or ",;\t| "
    if lines and (declared := _SEP_LINE.fullmatch(lines[0])):
        delimiters, lines = options.delimiter or declared[1], ["\n", *lines[1:]]
    best: tuple[float, ...] = (-1,)
    header = None
    for delimiter in delimiters:
        # Text is full of spaces, so they part columns only where an expected name shows it.
        last_resort = delimiter == " " and len(delimiters) > 1
        # One that is nowhere gives a single column, which cannot beat what looks like a table.
        if best[:2] > (False, False) and (last_resort or all(delimiter not in s for s in lines)):
            continue
        score, found = _try(delimiter, lines, skipped, options, expected)
        if score > best and (not last_resort or score[:2] == (True, True)):
            best, header = score, found
    return best, header


def check_width(columns: int, options: FileOptions) -> None:
    if options.over_http and columns > MOST_COLUMNS_IN_A_BODY:
        raise TooLarge(
            f"a table in a body may have at most {MOST_COLUMNS_IN_A_BODY:,} columns; send a msgpack"
            " block, or use dogvane feed, for up to the model's limit (--max-features)"
        )
    if columns > MOST_COLUMNS:
        raise TooLarge(f"a table may have at most {MOST_COLUMNS:,} columns")


def _try(
    delimiter: str, lines: list[str], skipped: int, options: FileOptions, expected: set[str]
) -> tuple[tuple[float, ...], Header | None]:
    """A score for this delimiter, and the header that it gives."""
    rows = _rows(delimiter, lines, skipped, options)
    if not rows:
        return (-1,), None
    if options.header == 0:
        place, anchored = 0, False
    else:
        place, anchored = _place(rows[:1] if options.header else rows, expected)
    first, last, cells = rows[place]
    if options.header != 0 and cells[0].startswith("# "):
        cells = [cells[0][2:].strip(), *cells[1:]]  # As numpy.savetxt writes it.
    below = [row[2] for row in rows[place + 1 :]]
    width = _used_width(cells)
    # One cell more may be a row's name.
    fitting = sum(
        _used_width(row) <= len(cells) + (delimiter == " ") and len(row) >= width for row in below
    )
    share = fitting / len(below) if below else float(place == 0)
    score = (anchored and width > 1, width > 1 and share > 0.5, share, -first, width)
    if options.header == 0:
        width = max(_used_width(row[2]) for row in rows if len(row[2]) == len(cells))
        return score, Header(delimiter, [""] * width, 0, first - 1)
    # Two columns are also the shape of export details, such as `Exported,2026`.
    above = [row[2] for row in rows[:place] if all(row[2][:width]) and len(row[2]) >= width]
    doubtful = len(above) > (0 if width > 2 else 5)
    # Short rows are padded to the header's width, so its empty tail must not be long.
    cells = cells[: width + 4]
    notes = (f"the header is on line {first}",) if place else ()
    return score, Header(
        delimiter, cells, first, last, notes, doubtful and _has_rows(above), rows[place + 1 :]
    )


def _rows(delimiter: str, lines: list[str], skipped: int, options: FileOptions) -> list[Row]:
    for number, line in enumerate(lines, skipped + 1):
        if line.count(delimiter) > 10 * MOST_COLUMNS:
            raise InvalidLine(f"it has more than {MOST_COLUMNS:,} columns", number)
    reader = csv.reader(lines, **dialect(delimiter, options))
    rows, done = [], skipped
    try:
        for record in reader:
            if len(record) > MOST_COLUMNS:
                raise InvalidLine(f"it has more than {MOST_COLUMNS:,} columns", done + 1)
            cells = tidied(record)
            if any(cells) and not cells[0].startswith("```"):
                rows.append((done + 1, skipped + reader.line_num, cells))
            done = skipped + reader.line_num
    except csv.Error:
        pass  # The rows so far are enough to judge by; the fault is reported when it is reached.
    return rows


def _place(rows: list[Row], expected: set[str]) -> tuple[int, bool]:
    """Which row is the header, and whether an expected name shows it.

    Titles and export details are narrower than the table, and a row of group names has gaps.
    """
    widths = Counter(_used_width(row[2]) for row in rows[len(rows) // 2 :])
    width = max(widths, key=lambda width: (widths[width], width))
    hits = [len(expected.intersection(name_keys(row[2]))) for row in rows]
    named = sorted((place for place in range(len(rows)) if hits[place]), key=lambda p: -hits[p])
    for place in named:
        cells = rows[place][2]
        # Below a line that is full, a row with numbers has the name as a mere value.
        is_row = place > 0 and all(rows[0][2]) and any(map(NUMBER.fullmatch, cells))
        if _used_width(cells) >= width and not is_row:
            return place, True
    if hits[0]:
        return 0, True
    for place, (_, _, cells) in enumerate(rows):
        if any(map(NUMBER.fullmatch, cells)) and sum(map(bool, cells)) > max(2, width / 2):
            break  # The rows have begun.
        if _used_width(cells) >= width and all(cells[1:width]):
            # Nothing above a row with numbers in it is a title, or data would be lost unseen.
            return (0 if any(map(NUMBER.fullmatch, cells)) else place), False
    return 0, False


def _has_rows(above: list[list[str]]) -> bool:
    """One full line of words may be the names of groups of columns; more than that is data."""
    return len(above) > 1 or any(map(NUMBER.fullmatch, above[0]))


def _used_width(cells: list[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width
