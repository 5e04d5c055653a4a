"""A report as tables: for the terminal, with targets, and between the markers of a docs page."""

import math
import re

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.harness.figures import Cost, Figure

BUSY_CORES = 0.25

_HEADS = {
    "bench": ["What", "dogvane", "Against", "Ratio"],
    "costs": ["Load", "Server µs", "Redis µs", "Bytes to Redis"],
}
_MARKED = re.compile(
    r"(<!-- (bench|costs) ([\w ]+): start -->).*?(<!-- \2[\w ]*: end -->)", re.DOTALL
)
"""The kind of a table, and the benchmarks that it shows."""
_MISSED = ", missed"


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


def _target_cell(row):
    if not row.target:
        return ""
    unit = "×" if row.against else f" {row.unit}".rstrip()
    sign = "≥" if row.target.at_least else "≤"
    return f"{sign} {row.target.bound:g}{unit}{'' if row.met else _MISSED}"


def _figure_cells(row):
    other = _amount(row.other, row.unit).removesuffix(f" {row.unit}")
    return [
        row.what + (f" ({row.note})" if row.note else ""),
        _amount(row.value, row.unit),
        f"{row.against}: {other}" if row.against else "",
        "" if row.ratio is None else rounded(row.ratio) + "×",
    ]


def _cost_cells(row):
    return [row.what, *map(rounded, (row.server_us, row.redis_us, row.redis_bytes))]


def _rows(kind, results, *, targets=False):
    shown, cells = (Figure, _figure_cells) if kind == "bench" else (Cost, _cost_cells)
    rows = []
    for result in results:
        found = [row for row in result.rows if isinstance(row, shown)]
        own = [cells(row) + ([_target_cell(row)] if targets else []) for row in found]
        if own and len(results) > 1:
            own[0][0] = f"`{result.name}`: {own[0][0]}"
        rows += own
    return rows


def caption(report, results):
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    sentences = [f"{report.machine}; {versions}."]
    if quick := [one.name for one in results if one.quick]:
        sentences.append(f"Run with `--quick`, so not at full size: {', '.join(quick)}.")
    if busy := [one.name for one in results if one.busy_cores > BUSY_CORES]:
        sentences.append(f"Other programs were using the machine during: {', '.join(busy)}.")
    return " ".join(sentences)


def show(report):
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 240
    for kind, targets in (("bench", True), ("costs", False)):
        table = Table(*_HEADS[kind], *["Target"] * targets, box=box.SIMPLE_HEAD, pad_edge=False)
        for cells in _rows(kind, report.results, targets=targets):
            table.add_row(*map(_plain, cells))
        if table.row_count:
            console.print(table)
    console.print(_plain(caption(report, report.results)), soft_wrap=True)


def _plain(cell):
    return Text(cell.replace("`", ""), "bold red" if cell.endswith(_MISSED) else "")


def names_in(page):
    """The benchmarks that a page's markers ask for."""
    return [*dict.fromkeys(name for one in _MARKED.finditer(page) for name in one[3].split())]


def updated(page, report):
    """The page with each table between its markers. The first also says what the run was on."""
    results = {one.name: one for one in report.results}
    captions = ["", caption(report, [results[name] for name in names_in(page)])]

    def filled(marked):
        start, kind, names, end = marked.groups()
        heads, rows = _HEADS[kind], _rows(kind, [results[name] for name in names.split()])
        lines = ["| " + " | ".join(cells) + " |" for cells in (heads, *rows)]
        lines.insert(1, "|---" * len(heads) + "|")
        lines += captions
        captions.clear()
        return "\n".join([start, *lines, end])

    return _MARKED.sub(filled, page)
