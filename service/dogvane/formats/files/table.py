"""Turns a table's chunks of cells into batches."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.features.notes import ROWS_JUDGED, remarks
from dogvane.formats.files.chunks import Chunk, Strings, Table, Words, distinct, tidy
from dogvane.formats.files.columns import Column, Read, settle
from dogvane.formats.files.delimited import Delimited
from dogvane.formats.files.json_objects import JsonTable
from dogvane.formats.files.json_samples import SampleTypes
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.names import respelled
from dogvane.formats.files.notes import how_read, not_times, other_times
from dogvane.formats.files.options import FileOptions, InvalidLine, by_lines
from dogvane.formats.files.roles import Roles
from dogvane.formats.files.source import Source
from dogvane.formats.files.task import Part, SampleFile, Task
from dogvane.formats.files.times import seconds_of
from dogvane.samples.batch import Batch, Cells, Dense, Labels, cells_of_table
from dogvane.samples.limits import LARGEST_VALUE
from dogvane.samples.sample import Sample, batch_of


@dataclass
class _Pass:
    """What one pass over the table finds out."""

    labels: LabelColumn | None
    first_cells: dict[int, list[str]]
    types: SampleTypes
    """Used only if cells hold lists or objects, in which case the rows become samples."""


def table_of(
    source: Source,
    options: FileOptions,
    known: Sequence[str],
    advance: Callable[[], None] = lambda: None,
) -> Table:
    """The table in a file. `known` are names that its header is likely to have."""
    if source.format == "delimited":
        return Delimited(source, options, known)
    if source.format == "JSON":
        return JsonTable(source, advance)
    # Imported here because it is slow to load, and most files are text.
    from dogvane.formats.files.arrow_table import ArrowTable

    return ArrowTable(source, options)


def read_table(table: Table, task: Task, roles: Roles) -> SampleFile:
    """Fill the spool. The file is read again if a late cell shows that an early guess was wrong."""
    options, schema = task.options, task.schema
    names = list(roles.features.values())
    asked = dict(zip(respelled(list(options.types), names), options.types.values(), strict=True))
    columns = {}
    for place, name in roles.features.items():
        declared = name in asked or name in schema.declared
        known = schema.type_of(name) or asked.get(name)
        columns[place] = Column(name, known, options, declared)
        columns[place].only_words = known is None and place in table.strings
    if roles.weight is not None:
        columns[roles.weight] = Column(table.names[roles.weight], "number", options)
    read = _read(table, task, roles, columns, is_final=False)
    settle(list(columns.values()), table.writes_points)
    features = [columns[place] for place in roles.features]
    is_table = not any(column.is_nested for column in features)
    if roles.weight is not None or not is_table or any(c.misread for c in columns.values()):
        settled = {place: column.settled() for place, column in columns.items()}
        read = _read(table, task, roles, settled, is_final=True)

    notes = table.notes + roles.notes + how_read(features, task.spool.rows, options)
    for place, cells in read.first_cells.items():
        if (column := columns[place]).known is None and not column.is_nested:
            is_words = column.kind in ("category", "text")
            times = other_times(column.name, cells, options) if is_words else []
            notes += times or remarks(column.name, column.kind, cells, options.flag)
        elif column.known == "time" and column.name not in schema.declared:
            notes += not_times(column.name, cells)
    types, declare = ({c.name: c.kind for c in features}, {}) if is_table else read.types.settle()
    return SampleFile(
        task.spool, table.form, types, read.labels, notes, is_table, roles.ignored, declare
    )


def _read(
    table: Table, task: Task, roles: Roles, columns: dict[int, Column], is_final: bool
) -> _Pass:
    task.spool.clear()
    options, names, found = task.options, table.names, _Pass(None, {}, SampleTypes(task))
    if roles.label is not None:
        found.labels = LabelColumn(names[roles.label] or f"column {roles.label + 1}", options)
    as_samples = is_final and any(column.is_nested for column in columns.values())
    with closing(table.chunks(roles.unread(len(names)))) as chunks:
        for chunk in chunks:
            task.advance()
            _refuse_unnamed(chunk, roles, task)
            labels = weights = ids = times = None
            if found.labels is not None and roles.label is not None:
                codes = found.labels.take(*distinct(chunk.columns[roles.label]), chunk.lines)
                if not (kept := codes >= 0).all():
                    chunk, codes = chunk.only(kept), codes[kept]
                labels = Labels(codes.astype(np.uint8))
            if not len(lines := chunk.lines):
                continue
            if not task.spool.rows and not options.over_http and len(roles.features) <= 1000:
                found.first_cells = {
                    p: _first_cells(chunk.columns[p], task) for p in roles.features
                }
            read = {p: column.take(chunk.columns[p], lines) for p, column in columns.items()}
            by_name = {name: read[place] for place, name in roles.features.items()}
            if as_samples:
                found.types.take(features := _samples(by_name, lines), lines)
            else:
                features = _features(by_name, len(lines))
            if roles.weight is not None and is_final:
                weights = _checked_weights(
                    np.asarray(read[roles.weight]), lines, names[roles.weight]
                )
            if roles.id is not None:
                ids = [tidy(cell or "") for cell in chunk.columns[roles.id].to_pylist()]
            if roles.time is not None:
                times = seconds_of(chunk.columns[roles.time], lines, names[roles.time])
            task.spool.add(Part(Batch(features, labels, weights), lines, ids, times))
    return found


def _first_cells(column: Strings, task: Task) -> list[str]:
    cells = map(tidy, filter(None, column[:ROWS_JUDGED].to_pylist()))
    return [cell for cell in cells if cell.lower() not in task.options.missing_words]


def _refuse_unnamed(chunk: Chunk, roles: Roles, task: Task) -> None:
    for place in roles.unnamed:
        values, codes = distinct(chunk.columns[place])
        if any(values):
            row = int(np.array(list(map(bool, values)))[codes].argmax())
            raise InvalidLine(
                f"{quoted(values[codes[row]])} is in column {place + 1}, which has no name; give"
                f" it one, or pass {task.options.flag('ignore', str(place + 1))}",
                int(chunk.lines[row]),
            )


def _checked_weights(
    weights: NDArray[np.float64], lines: NDArray[np.int64], name: str
) -> NDArray[np.float64]:
    wrong = (weights <= 0) | (weights > LARGEST_VALUE)
    if wrong.any():
        line = int(lines[wrong.argmax()])
        raise InvalidLine("a weight must be above 0 and at most 1e30", line, name)
    return np.where(np.isnan(weights), 1.0, weights)


def _features(columns: dict[str, Read], rows: int) -> Dense | Cells:
    blank = np.full(rows, np.nan)
    number = np.array([blank if isinstance(c, Words) else c for c in columns.values()])
    number = number.reshape(-1, rows).T.copy()
    if not any(isinstance(column, Words) for column in columns.values()):
        return Dense(number, tuple(columns))
    string = np.full(number.shape, -1, np.int32)
    strings: list[str] = []
    for place, column in enumerate(columns.values()):
        if isinstance(column, Words):
            string[:, place] = np.where(column.codes < 0, -1, column.codes + len(strings))
            strings += column.values
    return cells_of_table(list(columns), number, string, strings)


def _samples(columns: dict[str, Read], lines: NDArray[np.int64]) -> Dense | Cells:
    """The rows as the events that they stand for, so that they are flattened as JSON is."""
    values: list[list[Any]] = []
    for column in columns.values():
        if isinstance(column, Words):
            given = [*(column.nested or column.values), None]
            values.append([given[code] for code in column.codes.tolist()])
        else:
            values.append([None if n != n else n for n in column.tolist()])
    events = (zip(columns, row, strict=True) for row in zip(*values, strict=True))
    samples = [Sample({k: v for k, v in event if v is not None}) for event in events]
    with by_lines(lines):
        return batch_of(samples, labelled=False).features
