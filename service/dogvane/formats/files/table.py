"""Turns a table's chunks of cells into batches."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.features.notes import ROWS_JUDGED, notes_of, remark_on
from dogvane.formats.files.chunks import Chunk, Table, Words, as_strings, distinct, tidy
from dogvane.formats.files.columns import Column, Read, settle
from dogvane.formats.files.delimited import Delimited
from dogvane.formats.files.json_objects import JsonTable
from dogvane.formats.files.json_samples import SampleTypes
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.names import respelled
from dogvane.formats.files.notes import how_read, not_times
from dogvane.formats.files.options import FileOptions, InvalidLine, by_lines
from dogvane.formats.files.roles import Roles
from dogvane.formats.files.source import Source
from dogvane.formats.files.task import Part, SampleFile, Task
from dogvane.formats.files.times import label_seconds_of, seconds_of
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType, Labels, cells_of_table
from dogvane.samples.sample import Sample, batch_of
from dogvane.samples.values import checked_weights

_Key = tuple[int, FeatureType | None]
"""A place, and the type that it is read as. One column may be read twice, in two roles."""
_Columns = dict[_Key, Column]


@dataclass
class _Pass:
    """What one pass over the table finds out."""

    labels: LabelColumn | None
    first_cells: dict[str, list[str]]
    types: SampleTypes
    """Used only if the rows are samples, or have lists or objects in their cells."""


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
    options, schema, names = task.options, task.schema, list(roles.features.values())
    asked = dict(zip(respelled(list(options.types), names), options.types.values(), strict=True))
    if roles.time in roles.features:
        asked.setdefault(roles.features[roles.time], "time")
    keys = {
        name: (p, schema.settled_type_of(name) or asked.get(name))
        for p, name in roles.features.items()
    }
    columns: _Columns = {}
    for name, (place, known) in keys.items():
        declared = name in asked or name in schema.declared
        columns[place, known] = Column(name, known, options, declared, table.stored.get(place))
    others: list[tuple[int | None, FeatureType]]
    others = [(roles.weight, "number"), (roles.time, "time"), (roles.label_time, "time")]
    for at, kind in others:
        if at is not None and (at, kind) not in columns:
            columns[at, kind] = Column(table.names[at], kind, options, True, table.stored.get(at))
    read = _read(table, task, roles, keys, columns, is_final=False)
    settle(list(columns.values()), table.writes_points)
    features = [columns[key] for key in keys.values()]
    is_nested = any(column.is_nested for column in features)
    if roles.weight is not None or is_nested or any(c.misread for c in columns.values()):
        settled = {key: column.settled() for key, column in columns.items()}
        read = _read(table, task, roles, keys, settled, is_final=True)

    is_table = not (is_nested or read.types.counts)
    types, declare = ({c.name: c.kind for c in features}, {}) if is_table else read.types.settle()
    notes = table.notes + roles.notes + how_read(features, task.spool.rows, options)
    remarks = {}
    for name, cells in read.first_cells.items():
        known = schema.settled_type_of(name) or asked.get(name)
        if name in types and known is None:
            remarks[name] = remark_on(name, types[name], cells)
        elif is_table and known == "time" and name not in {*schema.declared, *asked}:
            notes += not_times(name, cells)
    notes += notes_of(remarks, options.flag)
    file = SampleFile(
        task.spool, table.form, types, read.labels, notes, is_table, roles.ignored, declare
    )
    file.time = None if roles.time is None else roles.features.get(roles.time)
    return file


def _read(
    table: Table, task: Task, roles: Roles, keys: dict[str, _Key], columns: _Columns, is_final: bool
) -> _Pass:
    task.spool.clear()
    names, found = table.names, _Pass(_label_column(table, task, roles), {}, SampleTypes(task))
    is_nested = is_final and any(column.is_nested for column in columns.values())
    with closing(table.chunks(roles.unread(len(names)))) as chunks:
        for chunk in chunks:
            task.advance()
            _refuse_unnamed(chunk, roles, task)
            labels = has_label = weights = ids = times = label_times = None
            if found.labels is not None:
                codes = _label_codes(chunk, found.labels, roles, task)
                if task.options.skip_unlabelled and codes.min() < 0:
                    chunk, codes = chunk.only(codes >= 0), codes[codes >= 0]
                has_label = None if (codes >= 0).all() else codes >= 0
                labels = Labels(np.where(codes < 0, found.labels.filler, codes).astype(np.uint8))
            if not len(lines := chunk.lines):
                continue
            if not task.spool.rows and not task.options.over_http and len(keys) <= 1000:
                found.first_cells = _first_cells(chunk, roles, task)
            read = {key: c.take(chunk.columns[key[0]], lines) for key, c in columns.items()}
            by_name = {name: read[key] for name, key in keys.items()}
            if chunk.samples is not None or is_nested:
                batch = _batch_of_samples(chunk.samples, by_name, lines, task.labelled)
                features, weights = batch.features, batch.weights
                found.types.take(features, lines)
            else:
                features = _features(by_name, len(lines))
            if roles.weight is not None and is_final:
                weights = np.nan_to_num(np.asarray(read[roles.weight, "number"]), nan=1.0)
                with by_lines(lines):
                    checked_weights(weights)
            if roles.id is not None:
                ids = [tidy(cell or "") for cell in as_strings(chunk.columns[roles.id]).to_pylist()]
            if (at := roles.time) is not None:
                times = seconds_of(cast(Words, read[at, "time"]), lines, names[at], needed=True)
            if (at := roles.label_time) is not None:
                given = label_seconds_of(cast(Words, read[at, "time"]), lines, names[at], times)
                label_times = given if has_label is None else np.where(has_label, given, np.nan)
            batch = Batch(features, labels, weights)
            task.spool.add(Part(batch, lines, ids, times, label_times, has_label))
    return found


def _label_column(table: Table, task: Task, roles: Roles) -> LabelColumn | None:
    if roles.label is None:
        return None
    name = table.names[roles.label] or f"column {roles.label + 1}"
    is_string = table.stored.get(roles.label) in ("string", "category")
    options = task.options.verbatim if is_string else task.options
    return LabelColumn(name, options, task.schema.settings.default_label)


def _label_codes(chunk: Chunk, labels: LabelColumn, roles: Roles, task: Task) -> NDArray[np.int16]:
    """A code for each row, or −1 if it has no label. A label without its time never came."""
    assert roles.label is not None
    values, codes = distinct(chunk.columns[roles.label])
    if roles.label_time is not None:
        times, places = distinct(chunk.columns[roles.label_time])
        absent = [time == "NaT" or time.lower() in task.options.missing_words for time in times]
        codes = np.where(np.array(absent)[places], len(values) - 1, codes)
    return labels.take(values, codes, chunk.lines)


def _first_cells(chunk: Chunk, roles: Roles, task: Task) -> dict[str, list[str]]:
    """The first values of each feature, as they are written."""
    cells: dict[str, list[str]] = {}
    for sample in (chunk.samples or [])[:ROWS_JUDGED]:
        for name, value in sample.features.items() if isinstance(sample.features, dict) else ():
            if value is not None and not isinstance(value, list):
                cells.setdefault(name, []).append(str(value))
    for place, name in roles.features.items():
        given = filter(None, as_strings(chunk.columns[place][:ROWS_JUDGED]).to_pylist())
        cells[name] = [c for c in map(tidy, given) if c.lower() not in task.options.missing_words]
    return cells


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


def _batch_of_samples(
    samples: list[Sample] | None, columns: dict[str, Read], lines: NDArray[np.int64], labelled: bool
) -> Batch:
    """The samples with these columns put in, flattened as they would be over HTTP."""
    samples = samples or [Sample({}, 0) for _ in lines]
    for name, column in columns.items():
        if isinstance(column, Words):
            given = [*(column.nested or column.values), None]
            values = [given[code] for code in column.codes.tolist()]
        else:
            values = [None if number != number else number for number in column.tolist()]
        for sample, value in zip(samples, values, strict=True):
            if value is not None and isinstance(sample.features, dict):
                sample.features[name] = value
    with by_lines(lines):
        return batch_of(samples, labelled)
