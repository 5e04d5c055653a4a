"""A header, and what the first rows below it show: that it is none, or row names, or units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dogvane.errors import quoted
from dogvane.files.names import find
from dogvane.files.numbers import TRUTHS
from dogvane.files.options import FileOptions

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
Row = tuple[int, int, list[str]]
"""A record's first line, its last line and its cells."""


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
    numeric = [bool(NUMBER.fullmatch(name)) for name in header.names if name]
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
    in_quotes = all(lines[first - skipped - 1].startswith('"') for first, _, _ in below)
    counted = firsts == [str(number + 1) for number in range(len(rows))]
    if in_quotes or counted or header.delimiter != ",":
        return replace(header, names=["", *header.names])
    return header


def past_units(header: Header, options: FileOptions) -> Header:
    """A first row with words above columns of numbers, and no label, gives their units."""
    if len(header.below) < 3:
        return header
    (line, last, cells), *rows = header.below
    if cells[0] == header.names[0] != "" or any(map(NUMBER.fullmatch, cells)):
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
        if given and all(map(NUMBER.fullmatch, given)) and not _reads_as_number(cell):
            units.append(cell)
    unlabelled = label is not None and not "".join(cells[label : label + 1]).strip("-–[]() ")
    if len(units) < (1 if unlabelled else 2):
        return header
    note = f"line {line} is a row of units, such as {quoted(units[0])}, and is left out"
    return replace(header, lines_above_rows=last, notes=(*header.notes, note))


def _reads_as_number(cell: str) -> bool:
    return cell.lower() in TRUTHS or bool(re.match(r"\W*(\d(?!/)|inf$)", cell, re.I))
