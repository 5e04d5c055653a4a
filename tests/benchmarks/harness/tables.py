"""A report as tables: for the terminal, and between the markers of a docs page."""

import math
import re

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tests.benchmarks.harness.figures import Cost, Figure

BUSY_CORES = 0.25

_FIGURE_HEADS = ["Name", "What", "dogvane", "Against", "Its figure", "Ratio", "Target", "Met"]
_COST_HEADS = [
    "Name",
    "Load",
    "Samples/s",
    "Server cores",
    "Redis cores",
    "Samples/s for a core of Redis",
    "Bytes to Redis a sample",
]


def rounded(value):
    """Three significant digits, in thousands or millions from 10,000."""
    value = float(f"{value:.3g}")
    if value >= 10_000:
        return rounded(value / 1e6) + " M" if value >= 1e6 else rounded(value / 1e3) + " k"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}" if value else "0"


def _amount(value, unit):
    if value is None:
        return ""
    return f"{rounded(value)} {unit}" if unit else f"{value:,.0f}"


def _figure_cells(row):
    target = ""
    if row.target:
        unit = "×" if row.against else f" {row.unit}".rstrip()
        target = f"{'≥' if row.target.at_least else '≤'} {row.target.bound:g}{unit}"
    return [
        row.what + (f" ({row.note})" if row.note else ""),
        _amount(row.value, row.unit),
        row.against or "",
        _amount(row.other, row.unit),
        "" if row.ratio is None else rounded(row.ratio) + "×",
        target,
        {True: "yes", False: "**no**", None: ""}[row.met],
    ]


def _cost_cells(row):
    cores = [f"{row.server_cores:.2f}", f"{row.redis_cores:.2f}"]
    for_redis = [rounded(row.per_redis_second), rounded(row.redis_bytes)]
    return [row.what, rounded(row.per_second), *cores, *for_redis]


def _tables(report):
    """Each table's heads and rows, by the name of its markers."""

    def rows(kind, cells):
        found = [(result.name, row) for result in report.results for row in result.rows]
        return [[f"`{name}`", *cells(row)] for name, row in found if isinstance(row, kind)]

    return {
        "figures": (_FIGURE_HEADS, rows(Figure, _figure_cells)),
        "costs": (_COST_HEADS, rows(Cost, _cost_cells)),
    }


def caption(report):
    results = report.results
    met = [row.met for one in results for row in one.rows if isinstance(row, Figure) and row.target]
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    sentences = [f"{report.machine}; {versions}."]
    if met:
        sentences.append(f"Targets met: {sum(met)} of {len(met)}.")
    if quick := [one.name for one in results if one.quick]:
        sentences.append(f"Run with `--quick`, so not at full size: {', '.join(quick)}.")
    if busy := [one.name for one in results if one.busy_cores > BUSY_CORES]:
        sentences.append(f"Other programs were using the machine during: {', '.join(busy)}.")
    return " ".join(sentences)


def show(report):
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 240
    for heads, rows in _tables(report).values():
        table = Table(*heads, box=box.SIMPLE_HEAD, pad_edge=False)
        for cells in rows:
            table.add_row(*map(_plain, cells))
        if rows:
            console.print(table)
    console.print(_plain(caption(report)), soft_wrap=True)


def _plain(cell):
    return Text("NO", "bold red") if cell == "**no**" else Text(cell.replace("`", ""))


def updated(page, report):
    """The page with each table, in Markdown, between its two markers."""
    for name, (heads, rows) in _tables(report).items():
        lines = ["| " + " | ".join(cells) + " |" for cells in (heads, ["---"] * len(heads), *rows)]
        if name == "figures":
            lines += ["", caption(report)]
        start, end = f"<!-- {name}: start -->", f"<!-- {name}: end -->"
        if not (old := re.search(f"{start}.*?{end}", page, re.DOTALL)):
            raise ValueError(f"the page has no {start} and {end}")
        page = page[: old.start()] + "\n".join([start, *lines, end]) + page[old.end() :]
    return page
