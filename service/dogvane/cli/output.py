"""Printing lines, tables and JSON.

Text that users supplied goes through `plain` first, so that it cannot control the terminal.
"""

import json
import math
import os
import sys
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import click
from rich.cells import cell_len, set_cell_size

NAME_CELLS = 32
NOTHING = "-"


def plain(text: object) -> str:
    """Text with its control characters, line ends and direction marks spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def encodable(text: str, err: bool = False) -> str:
    """Text with whatever stdout, or stderr, cannot encode spelled out."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    if not "°".encode(encoding, "ignore"):
        text = text.replace("°", " deg")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def echo(text: str, err: bool = False) -> None:
    """Print a line. Colours are left out unless it goes to a terminal."""
    # A live readout replaces these streams, in order to print such lines above itself.
    click.echo(encodable(text, err), sys.stderr if err else sys.stdout)


def warn(sentence: object) -> None:
    echo(f"{styled('warning:', fg='yellow')} {plain(sentence)}", err=True)


def styled(text: str, **style: Any) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def print_json(value: object, one_line: bool = False) -> None:
    # Only ASCII is written, so no name can hold an escape for the terminal.
    click.echo(json.dumps(value, indent=None if one_line else 2, allow_nan=False))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> None:
    """Print columns, each set left or right as its character in `align` says: `<` or `>`."""
    lines = aligned([header, *([plain(cell) for cell in row] for row in rows)], align)
    echo("\n".join([styled(lines[0], bold=True), *lines[1:]]))


def percent(rate: float | None) -> str:
    if rate is None:
        return NOTHING
    return f"{rate:.2%}" if 0 < rate < 0.01 else f"{rate:.1%}"


def degrees(radians: float | None) -> str:
    return NOTHING if radians is None else f"{math.degrees(radians):.1f}°"


def duration(seconds: float) -> str:
    """A length of time in the largest unit of which it has at least two."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            count = seconds / length
            return f"{round(count, 1 if count < 10 else None):,g} {unit}"
    return f"{seconds:.3g} s"


def ago(timestamp: str | None) -> str:
    if timestamp is None:
        return NOTHING
    seconds = time.time() - datetime.fromisoformat(timestamp).timestamp()
    return "just now" if seconds < 1 else f"{duration(round(seconds))} ago"


def print_changes(changes: Mapping[str, Mapping[str, object]]) -> None:
    """Print settings with their values before and after."""

    def spelled(value: object) -> str:
        return NOTHING if value is None else json.dumps(value, ensure_ascii=False)

    rows = [
        [key, spelled(change["from"]), spelled(change["to"])] for key, change in changes.items()
    ]
    print_table(["setting", "from", "to"], rows, "<<<")


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def short_name(text: object) -> str:
    """A user's name for something, made safe to print and cut to fit a column."""
    shown = plain(str(text)[: 4 * NAME_CELLS])
    return shown if cell_len(shown) <= NAME_CELLS else set_cell_size(shown, NAME_CELLS - 3) + "..."


def listed(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(short_name, names[:most])) + rest


def aligned(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(cell))
        return cell + gap if side == "<" else gap + cell

    return ["  ".join(map(padded, row, widths, align)).rstrip() for row in rows]
