"""Finding a table's delimiter and its header among the first lines of a file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

from dogvane.errors import InvalidInput, TooLarge, quoted
from dogvane.files.chunks import tidied
from dogvane.files.names import find, name_keys
from dogvane.files.numbers import TRUTHS
from dogvane.files.options import FileOptions, InvalidLine
from dogvane.files.source import LONGEST_RECORD

MOST_COLUMNS = 100_000
MOST_COLUMNS_IN_A_BODY = 10_000
"""Each column takes some calls in Python, which a server cannot spare without bound."""

_SEP_LINE = re.compile(r'"?sep=([,;\t|: ])"?[,;\t]*\s*', re.I)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_Row = tuple[int, int, list[str]]
"""A record's first line, its last line and its cells."""

# The limit is the whole process's. Its default is too small for a column of documents.
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    line: int
    """0 if there is none."""
    lines_above_rows: int
    notes: tuple[str, ...] = ()
    doubtful: bool = False
    """Whether taking this for the header might pass over rows."""
    below: Sequence[_Row] = ()
    """The first few rows."""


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
    while len(lines) < 100 and (size < 2**18 or (len(lines) < 4 and size < LONGEST_RECORD)):
        if not (line := read_line(text, skipped + len(lines) + 1)):
            break
        lines.append(line)
        size += len(line)
    delimiters = options.delimiter or ",;\t| "
    if lines and (declared := _SEP_LINE.fullmatch(lines[0])):
        delimiters, lines[0] = options.delimiter or declared[1], "\n"
    best: tuple[float, ...] = (-1,)
    header = None
    for delimiter in delimiters:
        # One that is nowhere gives a single column, which cannot beat what looks like a table.
        if best[:2] > (False, False) and not any(delimiter in line for line in lines):
            continue
        # Text is full of spaces, so they part columns only where an expected name shows it.
        last_resort = delimiter == " " and len(delimiters) > 1
        if last_resort and best[:2] > (False, False):
            continue
        score, found = _try(delimiter, lines, skipped, options, expected)
        if score > best and (not last_resort or score[:2] == (True, True)):
            best, header = score, found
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
    if options.header is None and (doubt := _likeness_to_a_row(header, options)):
        raise InvalidLine(
            f"{doubt}; if there is no header, pass {options.flag('header', '0')}, and if this is"
            f" the header, {options.flag('header', str(header.line))}",
            header.line,
        )
    return (
        header
        if options.header == 0
        else _past_units(_with_row_names(header, lines, skipped), options)
    )


def check_width(columns: int, options: FileOptions) -> None:
    if options.over_http and columns > MOST_COLUMNS_IN_A_BODY:
        raise TooLarge(
            f"a table in a body may have at most {MOST_COLUMNS_IN_A_BODY:,} columns; send a msgpack"
            " block, or use dogvane feed, for up to the model's limit (--max-features)"
        )
    if columns > MOST_COLUMNS:
        raise TooLarge(f"a table may have at most {MOST_COLUMNS:,} columns")


def _likeness_to_a_row(header: Header, options: FileOptions) -> str | None:
    numeric = [bool(_NUMBER.fullmatch(name)) for name in header.names if name]
    # A label that is given by its place proves no header, so any likeness is cause for doubt.
    by_place = (options.label or "").isdigit()
    if any(numeric) if by_place else all(numeric):
        return "it has numbers where the columns' names should be"
    for _, _, cells in header.below if by_place else ():
        again = [
            name for name, cell in zip(header.names, cells, strict=False) if name and name == cell
        ]
        if again and cells != header.names:
            return f"{quoted(again[0])} stands here as a column's name, and below as a value"
    return None


def _with_row_names(header: Header, lines: list[str], skipped: int) -> Header:
    """R writes no name above its row names. Stray commas in every row must not pass for those."""
    rows = [cells for _, _, cells in header.below]
    width = len(header.names) + 1
    # The last of them may have been cut off within its quotes.
    if not rows or {len(row) for row in rows[:-1] or rows} != {width}:
        return header
    firsts = [row[0] for row in rows]
    if not any(row[-1] for row in rows) or len(set(firsts)) < len(firsts):
        return header
    in_quotes = all(lines[first - skipped - 1].startswith('"') for first, _, _ in header.below)
    counted = firsts == [str(number + 1) for number in range(len(rows))]
    if in_quotes or counted or header.delimiter != ",":
        return replace(header, names=["", *header.names])
    return header


def _past_units(header: Header, options: FileOptions) -> Header:
    """A first row with words above columns of numbers, and no label, gives their units."""
    if len(header.below) < 3:
        return header
    (line, last, cells), *rows = header.below
    if any(map(_NUMBER.fullmatch, cells)):
        return header
    label = find(options.label or "label", header.names)
    units = []
    for place, cell in enumerate(cells):
        others = {row[place] for _, _, row in rows if place < len(row)}
        if cell.lower() in options.missing_words:
            continue
        if cell in others:
            return header
        given = [other for other in others if other.lower() not in options.missing_words]
        if given and all(map(_NUMBER.fullmatch, given)) and not _reads_as_number(cell):
            units.append(cell)
    unlabelled = label is not None and not "".join(cells[label : label + 1]).strip("-–[]() ")
    if len(units) < (1 if unlabelled else 2):
        return header
    note = f"line {line} is a row of units, such as {quoted(units[0])}, and is left out"
    return replace(header, lines_above_rows=last, notes=(*header.notes, note))


def _reads_as_number(cell: str) -> bool:
    return cell.lower() in TRUTHS or bool(re.match(r"\W*(\d(?!/)|inf$)", cell, re.I))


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


def _rows(delimiter: str, lines: list[str], skipped: int, options: FileOptions) -> list[_Row]:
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


def _place(rows: list[_Row], expected: set[str]) -> tuple[int, bool]:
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
        is_row = place > 0 and all(rows[0][2]) and any(map(_NUMBER.fullmatch, cells))
        if _used_width(cells) >= width and not is_row:
            return place, True
    if hits[0]:
        return 0, True
    for place, (_, _, cells) in enumerate(rows):
        if any(map(_NUMBER.fullmatch, cells)) and sum(map(bool, cells)) > max(2, width / 2):
            break  # The rows have begun.
        if _used_width(cells) >= width and all(cells[1:width]):
            # Nothing above a row with numbers in it is a title, or data would be lost unseen.
            return (0 if any(map(_NUMBER.fullmatch, cells)) else place), False
    return 0, False


def _has_rows(above: list[list[str]]) -> bool:
    """One full line of words may be the names of groups of columns; more than that is data."""
    return len(above) > 1 or any(map(_NUMBER.fullmatch, above[0]))


def _used_width(cells: list[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width
