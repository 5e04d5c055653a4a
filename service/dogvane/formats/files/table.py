"""Turns a table's chunks of cells into batches."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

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
    features = {}
    for place, name in roles.features.items():
        known = schema.settled_type_of(name) or asked.get(name)
        declared = name in asked or name in schema.declared
        features[place] = Column(name, known, options, declared, table.stored.get(place))
        if schema.limits.edition <= 2:
            features[place].times.forms.clear()  # Such a model has learned them as seconds.
    read = _Reading(table, task, roles, features)
    read.fill_spool()
    settle(list(read.places), table.writes_points)
    if any(column.is_nested or column.misread for column in read.places):
        read.fill_spool()
    for part in task.spool if roles.weight is not None else ():
        with by_lines(part.lines):
            checked_weights(np.asarray(part.batch.weights))

    columns, is_table = list(features.values()), not read.types.counts
    types, declare = ({c.name: c.kind for c in columns}, {}) if is_table else read.types.settle()
    notes = [*table.notes, *roles.notes, *how_read(columns, task.spool.rows, options)]
    remarks = {}
    for name, cells in read.first_cells.items():
        known = schema.settled_type_of(name) or asked.get(name)
        if name in types and known is None:
            remarks[name] = remark_on(name, types[name], cells, in_table=is_table)
        elif is_table and known == "time" and name not in {*schema.declared, *asked}:
            notes += not_times(name, cells)
    notes += notes_of(remarks, options.flag)
    time = roles.time_name
    return SampleFile(
        task.spool, table.form, types, read.labels, notes, is_table, roles.ignored, declare, time
    )


class _Reading:
    """Converts a table's chunks, and keeps what it finds out on the way."""

    def __init__(self, table: Table, task: Task, roles: Roles, features: dict[int, Column]) -> None:
        self._table, self._task, self._roles, self._features = table, task, roles, features
        self.places = {column: place for place, column in features.items()}
        """Every column that is read. A feature may be read again, as the time."""
        self._weight = self._column_at(roles.weight, "number")
        self._time = self._column_at(roles.time, "time")
        self._label_time = self._column_at(roles.label_time, "time")
        self.first_cells: dict[str, list[str]] = {}

    def _column_at(self, place: int | None, kind: FeatureType) -> Column | None:
        if place is None:
            return None
        column, table = self._features.get(place), self._table
        if column is None or column.known != kind:
            options, stored = self._task.options, table.stored.get(place)
            self.places[column := Column(table.names[place], kind, options, True, stored)] = place
        return column

    def fill_spool(self) -> None:
        table, task, roles = self._table, self._task, self._roles
        task.spool.clear()
        self.labels, self.types = self._label_column(), SampleTypes(task)
        is_nested = any(column.is_nested for column in self._features.values())
        with closing(table.chunks(roles.unread(len(table.names)))) as chunks:
            for chunk in chunks:
                task.advance()
                _refuse_unnamed(chunk, roles, task)
                codes = None if self.labels is None else self._label_codes(chunk, self.labels)
                if codes is not None and task.options.skip_unlabelled and codes.min() < 0:
                    chunk, codes = chunk.only(codes >= 0), codes[codes >= 0]
                if len(chunk.lines):
                    task.spool.add(self._part(chunk, codes, is_nested))

    def _label_column(self) -> LabelColumn | None:
        if (place := self._roles.label) is None:
            return None
        is_string = self._table.stored.get(place) in ("string", "category")
        options = self._task.options.verbatim if is_string else self._task.options
        name = self._table.names[place] or f"column {place + 1}"
        return LabelColumn(name, options, self._task.schema.settings.default_label)

    def _label_codes(self, chunk: Chunk, labels: LabelColumn) -> NDArray[np.int16]:
        """A code for each row, or −1 if it has no label. A label without its time never came."""
        values, codes = distinct(chunk.columns[self._roles.label or 0])
        if self._roles.label_time is not None:
            times, places = distinct(chunk.columns[self._roles.label_time])
            absent = [time.lower() in self._task.options.missing_times for time in times]
            codes = np.where(np.array(absent)[places], len(values) - 1, codes)
        return labels.take(values, codes, chunk.lines)

    def _part(self, chunk: Chunk, codes: NDArray[np.int16] | None, is_nested: bool) -> Part:
        task, roles, lines = self._task, self._roles, chunk.lines
        labels = has_label = weights = ids = times = label_times = None
        if self.labels is not None and codes is not None:
            has_label = None if (codes >= 0).all() else codes >= 0
            labels = Labels(np.where(codes < 0, self.labels.filler, codes).astype(np.uint8))
        if not task.spool.rows and not task.options.over_http and len(self._features) <= 1000:
            self.first_cells = _first_cells(chunk, roles, task)
        read: dict[Column, Any] = {
            c: c.take(chunk.columns[p], lines) for c, p in self.places.items()
        }
        by_name = {column.name: read[column] for column in self._features.values()}
        if chunk.samples is not None or is_nested:
            batch = _batch_of_samples(chunk.samples, by_name, lines, task.labelled)
            features, weights = batch.features, batch.weights
            self.types.take(features, lines)
        else:
            features = _features(by_name, len(lines))
        if self._weight:
            weights = np.nan_to_num(read[self._weight], nan=1.0)
        if roles.id is not None:
            ids = [tidy(cell or "") for cell in as_strings(chunk.columns[roles.id]).to_pylist()]
        if self._time:
            times = seconds_of(read[self._time], self._time.name, needed=True)
        if self._label_time:
            events = read[self._time] if self._time else None
            given = label_seconds_of(read[self._label_time], self._label_time.name, events)
            label_times = given if has_label is None else np.where(has_label, given, np.nan)
        return Part(Batch(features, labels, weights), lines, ids, times, label_times, has_label)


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
        for row in np.flatnonzero(np.array(list(map(bool, values)))[codes]):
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
