"""Finds a table's delimiter and header among the first lines, and skips titles and units."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

from dogvane.errors import InvalidInput, TooLarge, quoted
from dogvane.features.registry import type_of_string
from dogvane.formats.files.chunks import tidied
from dogvane.formats.files.names import find, name_keys
from dogvane.formats.files.numbers import TRUTHS
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.formats.files.source import LONGEST_RECORD

MOST_COLUMNS = 100_000
MOST_COLUMNS_IN_A_BODY = 10_000
"""Each column costs several Python calls, so a server allows fewer."""

_LINES_JUDGED = (12, 100)
"""How many lines are looked at: a few, and more unless those are clearly a table."""
_SEP_LINE = re.compile(r'"?sep=([,;\t|: ])"?[,;\t]*\s*', re.I)

# The limit is the whole process's. Its default is too small for a column of documents.
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
Row = tuple[int, int, list[str]]
"""A record's first line, its last line and its cells."""
_MOST_UNIT_ROWS = 3


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    line: int
    """The header's line, or 0 if the file has no header."""
    lines_above_rows: int
    notes: tuple[str, ...] = ()
    doubtful: bool = False
    """Whether the lines above this header look like rows, which would then be lost."""
    below: Sequence[Row] = ()
    """The first few rows."""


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
        score, header = _best_header(lines, skipped, options, expected)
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
    if options.header is None and (doubt := _likeness_to_a_row(header, options)):
        raise InvalidLine(
            f"{doubt}; if there is no header, pass {options.flag('header', '0')}, and if this is"
            f" the header, {options.flag('header', str(header.line))}",
            header.line,
        )
    return (
        header
        if options.header == 0
        else _skip_unit_rows(_with_row_names(header, lines, skipped), options)
    )


def _best_header(
    lines: list[str], skipped: int, options: FileOptions, expected: set[str]
) -> tuple[tuple[float, ...], Header | None]:
    delimiters = options.delimiter or ",;\t| "
    if lines and (declared := _SEP_LINE.fullmatch(lines[0])):
        delimiters, lines = options.delimiter or declared[1], ["\n", *lines[1:]]
    best: tuple[float, ...] = (-1,)
    header = None
    for delimiter in delimiters:
        # Text is full of spaces, so they count as delimiters only if an expected name appears.
        last_resort = delimiter == " " and len(delimiters) > 1
        # A delimiter that never occurs gives one column, which cannot beat a likely table.
        if best[:2] > (False, False) and (last_resort or all(delimiter not in s for s in lines)):
            continue
        score, found = _score_delimiter(delimiter, lines, skipped, options, expected)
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


def _score_delimiter(
    delimiter: str, lines: list[str], skipped: int, options: FileOptions, expected: set[str]
) -> tuple[tuple[float, ...], Header | None]:
    """The header that this delimiter gives, and a score that is higher for a likelier table."""
    rows = _rows(delimiter, lines, skipped, options)
    if not rows:
        return (-1,), None
    if options.header == 0:
        place, anchored = 0, False
    else:
        place, anchored = _header_row(rows[:1] if options.header else rows, expected)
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
    quote = '"' if options.quotes else None
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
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


def _header_row(rows: list[Row], expected: set[str]) -> tuple[int, bool]:
    """Which row is the header, and whether an expected name shows it.

    Titles and export details are narrower than the table, and a row of group names has gaps.
    """
    widths = Counter(_used_width(row[2]) for row in rows[len(rows) // 2 :])
    width = max(widths, key=lambda width: (widths[width], width))
    hits = [len(expected.intersection(name_keys(row[2]))) for row in rows]
    named = sorted((place for place in range(len(rows)) if hits[place]), key=lambda p: -hits[p])
    for place in named:
        cells = rows[place][2]
        # A line with numbers below a full first line is a row, which has the name as a value.
        is_row = place > 0 and all(rows[0][2]) and any(map(_NUMBER.fullmatch, cells))
        if _used_width(cells) >= width and not is_row:
            return place, True
    if hits[0]:
        return 0, True
    for place, (_, _, cells) in enumerate(rows):
        if any(map(_NUMBER.fullmatch, cells)) and sum(map(bool, cells)) > max(2, width / 2):
            break  # The rows have begun.
        if _used_width(cells) >= width and all(cells[1:width]):
            # A line with numbers is data, so the lines above it must not be skipped as titles.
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


def _likeness_to_a_row(header: Header, options: FileOptions) -> str | None:
    """Why the header may be the first row of a file that has none."""
    rows = [cells for _, _, cells in header.below if cells != header.names]
    columns = [
        (name, _present_cells(rows, at, options)) for at, name in enumerate(header.names) if name
    ]
    numeric = [name for name, _ in columns if _NUMBER.fullmatch(name)]
    # If the label was given by its number, nothing shows that the file has a header.
    by_place = (options.label or "").isdigit()
    if len(numeric) == len(columns) or (numeric and by_place):
        return "it has numbers where the columns' names should be"
    # The same line again may also be the header of an appended file.
    recurs = options.label and len(header.below) - len(rows) > (0 if by_place else 2)
    again = [name for name, cells in columns if recurs or name in cells]
    if not again or any(_is_word_above_numbers(name, cells, options) for name, cells in columns):
        return None
    # A column may well be named after one of its classes, so the others must be like values too.
    label = find(options.label or "label", again)
    alike = {*numeric, *again, *(name for name, _ in columns if type_of_string(name) != "category")}
    if by_place or (label is not None and len(alike) > max(1, len(columns) / 2)):
        return f"{quoted(again[label or 0])} stands here as a column's name, and below as a value"
    return None


def _with_row_names(header: Header, lines: list[str], skipped: int) -> Header:
    """Add an unnamed first column if the rows begin with row names, as R writes them."""
    # The last record may be incomplete if it takes several lines.
    below = [row for row in header.below if row[0] == row[1] or row is not header.below[-1]]
    rows = [cells for _, _, cells in below]
    if {len(row) for row in rows} != {len(header.names) + 1}:
        return header
    firsts = [row[0] for row in rows]
    if not any(row[-1] for row in rows) or len(set(firsts)) < len(firsts):
        return header
    texts = [lines[first - skipped - 1] for first, _, _ in below]
    in_quotes = all(text.startswith('"') for text in texts)
    counted = firsts == [str(number + 1) for number in range(len(rows))]
    if in_quotes or counted or header.delimiter != "," or not _may_have_stray_commas(texts):
        return replace(header, names=["", *header.names])
    return header


def _skip_unit_rows(header: Header, options: FileOptions) -> Header:
    """Skip first rows that have words above columns of numbers: units, or descriptions."""
    label = find(options.label or "label", header.names)
    for count in range(min(_MOST_UNIT_ROWS, len(header.below) - 2), 0, -1):
        above, rows = header.below[:count], [cells for _, _, cells in header.below[count:]]
        columns = [_present_cells(rows, place, options) for place in range(len(header.names))]
        units = [_units_in(cells, columns, label, options) for _, _, cells in above]
        if all(units) and not any(cells[0] == header.names[0] != "" for _, _, cells in above):
            notes = (
                f"line {line} is a row of units, such as {quoted(found[0])}, and is left out"
                for (line, _, _), found in zip(above, units, strict=True)
            )
            return replace(header, lines_above_rows=above[-1][1], notes=(*header.notes, *notes))
    return header


def _units_in(
    cells: list[str], columns: list[set[str]], label: int | None, options: FileOptions
) -> list[str]:
    """The units in a row, or an empty list if the row could be a sample."""
    unlabelled = label is not None and not "".join(cells[label : label + 1]).strip("-–[]() ")
    units = []
    for cell, others in zip(cells, columns, strict=False):
        if unlabelled and cell == "1":
            continue  # The unit of a ratio.
        if cell in others or _NUMBER.fullmatch(cell):
            return []
        if _is_word_above_numbers(cell, others, options) and not _reads_as_number(cell):
            units.append(cell)
    return units if len(units) >= (1 if unlabelled else 2) else []


def _present_cells(rows: list[list[str]], place: int, options: FileOptions) -> set[str]:
    cells = {row[place] for row in rows if place < len(row)}
    return {cell for cell in cells if cell.lower() not in options.missing_words}


def _is_word_above_numbers(cell: str, below: set[str], options: FileOptions) -> bool:
    is_word = not _NUMBER.fullmatch(cell) and cell.lower() not in options.missing_words
    return is_word and bool(below) and all(map(_NUMBER.fullmatch, below))


def _reads_as_number(cell: str) -> bool:
    return cell.lower() in TRUTHS or bool(re.match(r"(?!10+[ ^])\W*(\d(?!/)|inf$)", cell, re.I))


def _may_have_stray_commas(lines: list[str]) -> bool:
    """Whether each could have a comma within a cell, as in `Smith, Jo`, `1,250.5` or `12,50`."""
    shows_points = any(re.search(r",-?\d+\.\d+(,|$)", line) for line in lines)
    comma = r", |\d,\d{3}\b" if shows_points else r", |\d,\d"
    return all(re.search(comma, line) for line in lines)
