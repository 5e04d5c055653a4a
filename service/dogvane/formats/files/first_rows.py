"""A header, and what the first rows below it show: that it is none, or row names, or units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dogvane.errors import quoted
from dogvane.features.registry import type_of_string
from dogvane.formats.files.names import find
from dogvane.formats.files.numbers import TRUTHS
from dogvane.formats.files.options import FileOptions

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
Row = tuple[int, int, list[str]]
"""A record's first line, its last line and its cells."""
_MOST_UNIT_ROWS = 3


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
    below: Sequence[Row] = ()
    """The first few rows."""


def likeness_to_a_row(header: Header, options: FileOptions) -> str | None:
    """Why the header may be the first row of a file that has none."""
    rows = [cells for _, _, cells in header.below if cells != header.names]
    columns = [(name, _given(rows, at, options)) for at, name in enumerate(header.names) if name]
    numeric = [name for name, _ in columns if NUMBER.fullmatch(name)]
    # A label that is given by its place proves no header, so any likeness is cause for doubt.
    by_place = (options.label or "").isdigit()
    if len(numeric) == len(columns) or (numeric and by_place):
        return "it has numbers where the columns' names should be"
    # The same line again may also be the header of an appended file.
    recurs = options.label and len(header.below) - len(rows) > (0 if by_place else 2)
    again = [name for name, cells in columns if recurs or name in cells]
    if not again or any(_heads_numbers(name, cells, options) for name, cells in columns):
        return None
    # A column may well be named after one of its classes, so the others must be like values too.
    label = find(options.label or "label", again)
    alike = {*numeric, *again, *(name for name, _ in columns if type_of_string(name) != "category")}
    if by_place or (label is not None and len(alike) > max(1, len(columns) / 2)):
        return f"{quoted(again[label or 0])} stands here as a column's name, and below as a value"
    return None


def with_row_names(header: Header, lines: list[str], skipped: int) -> Header:
    """R writes no name above its row names. Stray commas in every row must not pass for those."""
    # One that takes several lines may have been cut off.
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
    if in_quotes or counted or header.delimiter != "," or not _may_part_cells(texts):
        return replace(header, names=["", *header.names])
    return header


def past_units(header: Header, options: FileOptions) -> Header:
    """First rows with words above columns of numbers give their units, or describe them."""
    label = find(options.label or "label", header.names)
    for count in range(min(_MOST_UNIT_ROWS, len(header.below) - 2), 0, -1):
        above, rows = header.below[:count], [cells for _, _, cells in header.below[count:]]
        columns = [_given(rows, place, options) for place in range(len(header.names))]
        units = [_units(cells, columns, label, options) for _, _, cells in above]
        if all(units) and not any(cells[0] == header.names[0] != "" for _, _, cells in above):
            notes = (
                f"line {line} is a row of units, such as {quoted(found[0])}, and is left out"
                for (line, _, _), found in zip(above, units, strict=True)
            )
            return replace(header, lines_above_rows=above[-1][1], notes=(*header.notes, *notes))
    return header


def _units(
    cells: list[str], columns: list[set[str]], label: int | None, options: FileOptions
) -> list[str]:
    """Those of a row; none unless it is unlike a sample."""
    unlabelled = label is not None and not "".join(cells[label : label + 1]).strip("-–[]() ")
    units = []
    for cell, others in zip(cells, columns, strict=False):
        if unlabelled and cell == "1":
            continue  # The unit of a ratio.
        if cell in others or NUMBER.fullmatch(cell):
            return []
        if _heads_numbers(cell, others, options) and not _reads_as_number(cell):
            units.append(cell)
    return units if len(units) >= (1 if unlabelled else 2) else []


def _given(rows: list[list[str]], place: int, options: FileOptions) -> set[str]:
    cells = {row[place] for row in rows if place < len(row)}
    return {cell for cell in cells if cell.lower() not in options.missing_words}


def _heads_numbers(cell: str, below: set[str], options: FileOptions) -> bool:
    is_word = not NUMBER.fullmatch(cell) and cell.lower() not in options.missing_words
    return is_word and bool(below) and all(map(NUMBER.fullmatch, below))


def _reads_as_number(cell: str) -> bool:
    return cell.lower() in TRUTHS or bool(re.match(r"(?!10+[ ^])\W*(\d(?!/)|inf$)", cell, re.I))


def _may_part_cells(lines: list[str]) -> bool:
    """Whether each could have a comma within a cell, as in `Smith, Jo`, `1,250.5` or `12,50`."""
    shows_points = any(re.search(r",-?\d+\.\d+(,|$)", line) for line in lines)
    comma = r", |\d,\d{3}\b" if shows_points else r", |\d,\d"
    return all(re.search(comma, line) for line in lines)
