"""From a table's cells to batches: which column is which, and what each one holds."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput, quoted
from dogvane.files.chunks import Chunk, Table, distinct, tidy
from dogvane.files.columns import Column, Words
from dogvane.files.label_column import LabelColumn
from dogvane.files.names import find, listed, respelled
from dogvane.files.options import InvalidLine
from dogvane.files.remarks import ROWS_JUDGED, remarks
from dogvane.files.spool import Part
from dogvane.files.task import Findings, Task
from dogvane.files.times import seconds_of
from dogvane.samples.batch import Batch, Cells, Dense, Labels
from dogvane.samples.building import cells_of_table
from dogvane.samples.limits import LARGEST_VALUE
from dogvane.samples.values import name_fault


@dataclass
class _Roles:
    """Places in the table."""

    features: dict[int, str]
    unnamed: list[int]
    label: int | None
    weight: int | None
    id: int | None
    time: int | None
    notes: list[str]


def read_table(table: Table, task: Task) -> Findings:
    """Fill the spool. The file is read twice only if a late cell overturns an early guess."""
    options, roles = task.options, _roles(table, task)
    names = list(roles.features.values())
    asked = dict(zip(respelled(list(options.types), names), options.types.values(), strict=True))
    columns = {
        place: Column(name, task.schema.type_of(name) or asked.get(name), options)
        for place, name in roles.features.items()
    }
    if roles.weight is not None:
        columns[roles.weight] = Column(table.names[roles.weight], "number", options)
    with closing(table.chunks()) as chunks:
        labels, first_cells = _read(chunks, table.names, task, roles, columns, weigh=False)
    marks = set().union(*(column.shown_marks for column in columns.values()))
    faults = []
    for column in columns.values():
        try:
            column.settle(marks, table.writes_points)
        except InvalidLine as fault:
            faults.append(fault)
    if faults:
        raise min(faults, key=lambda fault: fault.line)
    if roles.weight is not None or any(column.misread for column in columns.values()):
        settled = {place: column.settled() for place, column in columns.items()}
        with closing(table.chunks()) as chunks:
            _read(chunks, table.names, task, roles, settled, weigh=True)

    features = [columns[place] for place in roles.features]
    notes = table.notes + roles.notes + _how_read(features, task.spool.rows)
    for column, cells in zip(features, first_cells, strict=False):
        if column.known is None:
            notes += remarks(column.name, column.kind, cells, options)
    types = {column.name: column.kind for column in features}
    return Findings(table.form, types, labels, notes, is_table=True)


def _roles(table: Table, task: Task) -> _Roles:
    options = task.options
    names = [name or f"column {place + 1}" for place, name in enumerate(table.names)]

    def place_of(name: str, flag: str, needed: bool = True) -> int | None:
        place = find(name, names)
        if place is None and name.isascii() and name.isdigit() and len(name) < 9:
            place = int(name) - 1 if 0 < int(name) <= len(names) else None
        if place is None and needed:
            wanted = f"for {options.flag(flag, name)}"
            if flag == "label":
                wanted = f"for the labels; name theirs with {options.flag('label', 'COLUMN')}"
            raise InvalidLine(
                f"among {listed(names, 20)} there is no column {quoted(name)} {wanted}",
                max(1, table.header_line),
            )
        return place

    label = len(names) - 1 if task.labelled or len(names) == len(task.schema.names) + 1 else None
    if options.label is not None or table.header_line:
        label = place_of(options.label or "label", "label", task.labelled)
    weight = None if options.weight is None else place_of(options.weight, "weight", task.labelled)
    id_ = None if options.id is None else place_of(options.id, "id")
    time = None if options.time is None else place_of(options.time, "time")
    ignored = {place_of(name, "ignore", task.labelled) for name in options.ignore}
    taken = {label, weight, id_, time, *ignored}
    if not task.labelled and options.label is None and "label" in task.schema.index:
        taken.discard(label)
    places = [place for place in range(len(names)) if place not in taken]
    unnamed = [place for place in places if table.header_line and not table.names[place]]
    notes = ["column 1 has no name, and is left out as an index"] if 0 in unnamed else []
    places = sorted(set(places) - set(unnamed))
    if table.header_line:
        spelled = respelled([names[place] for place in places], task.known_names)
    else:
        known = task.schema.names
        spelled = [known[n] if n < len(known) else f"x{n}" for n in range(len(places))]
    features = dict(zip(places, spelled, strict=True))
    _check_names(features, table, task)
    if not task.labelled and not options.over_http:
        features = _known_only(features, task, notes)
    if not task.labelled:
        label = weight = None
    return _Roles(features, [place for place in unnamed if place], label, weight, id_, time, notes)


def _check_names(features: dict[int, str], table: Table, task: Task) -> None:
    line, flag = max(1, table.header_line), task.options.flag
    if not features:
        raise InvalidLine(
            f"no column is left to be a feature; if the file is not {table.form}, pass"
            f" {flag('delimiter', 'NAME')}",
            line,
        )
    label = task.options.label or "label"
    met = {label} if task.labelled and label in table.names else set()
    for place, name in features.items():
        if fault := name_fault(name, "a column's name"):
            raise InvalidLine(fault, line, name)
        if name in met:
            ignore = flag("ignore", str(place + 1))
            raise InvalidLine(
                f"two columns have this name; rename one, or pass {ignore}", line, name
            )
        met.add(name)


def _known_only(features: dict[int, str], task: Task, notes: list[str]) -> dict[int, str]:
    """To predict, a column that the model has never met is of no use, whatever is in it."""
    schema = task.schema
    if not schema.names or len(schema.names) >= schema.limits.max_features:
        return features
    known = {place: name for place, name in features.items() if name in schema.index}
    if not known:
        raise InvalidInput(
            f"the model knows none of the columns {listed(list(features.values()))};"
            f" its features are {listed(schema.names)}"
        )
    if unknown := [name for place, name in features.items() if place not in known]:
        notes.append(f"the model does not know {listed(unknown)}; left out")
    return known


def _read(
    chunks: Iterable[Chunk],
    names: list[str],
    task: Task,
    roles: _Roles,
    columns: dict[int, Column],
    weigh: bool,
) -> tuple[LabelColumn | None, list[list[str]]]:
    """One pass. Returns the labels, and each feature's first cells."""
    task.spool.clear()
    options, labels = task.options, None
    if roles.label is not None:
        labels = LabelColumn(names[roles.label] or f"column {roles.label + 1}", options)
    first_cells: list[list[str]] = []
    for chunk in chunks:
        task.advance()
        _refuse_unnamed(chunk, roles, task)
        coded = None
        if labels is not None and roles.label is not None:
            codes = labels.take(*distinct(chunk.columns[roles.label]), chunk.lines)
            if not (kept := codes >= 0).all():
                chunk, codes = chunk.only(kept), codes[kept]
            coded = Labels(codes.astype(np.uint8))
        if not len(chunk.lines):
            continue
        if not first_cells and not options.over_http and len(roles.features) <= 1000:
            for place in roles.features:
                cells = map(tidy, filter(None, chunk.columns[place][:ROWS_JUDGED].to_pylist()))
                first_cells.append([c for c in cells if c.lower() not in options.missing_words])
        read = {p: column.take(chunk.columns[p], chunk.lines) for p, column in columns.items()}
        weights = None
        if roles.weight is not None and weigh:
            weights = _weights(np.asarray(read[roles.weight]), chunk, columns[roles.weight].name)
        features = _features(roles.features, read, len(chunk.lines))
        ids = None
        if roles.id is not None:
            ids = [tidy(cell or "") for cell in chunk.columns[roles.id].to_pylist()]
        times = None
        if roles.time is not None:
            times = seconds_of(chunk.columns[roles.time], chunk.lines, names[roles.time])
        task.spool.add(Part(Batch(features, coded, weights), chunk.lines, ids, times))
    return labels, first_cells


def _refuse_unnamed(chunk: Chunk, roles: _Roles, task: Task) -> None:
    for place in roles.unnamed:
        values, codes = distinct(chunk.columns[place])
        if any(values):
            row = int(np.array(list(map(bool, values)))[codes].argmax())
            raise InvalidLine(
                f"{quoted(values[codes[row]])} is in column {place + 1}, which has no name; give"
                f" it one, or pass {task.options.flag('ignore', str(place + 1))}",
                int(chunk.lines[row]),
            )


def _weights(weights: NDArray[np.float64], chunk: Chunk, name: str) -> NDArray[np.float64]:
    wrong = (weights <= 0) | (weights > LARGEST_VALUE)
    if wrong.any():
        line = int(chunk.lines[wrong.argmax()])
        raise InvalidLine("a weight must be above 0 and at most 1e30", line, name)
    return np.where(np.isnan(weights), 1.0, weights)


def _features(
    names: dict[int, str], read: dict[int, NDArray[np.float64] | Words], rows: int
) -> Dense | Cells:
    columns = [read[place] for place in names]
    blank = np.full(rows, np.nan)
    number = np.array([blank if isinstance(c, Words) else c for c in columns]).T.copy()
    if not any(isinstance(column, Words) for column in columns):
        return Dense(number, tuple(names.values()))
    string = np.full(number.shape, -1, np.int32)
    strings: list[str] = []
    for place, column in enumerate(columns):
        if isinstance(column, Words):
            string[:, place] = np.where(column.codes < 0, -1, column.codes + len(strings))
            strings += column.values
    return cells_of_table(list(names.values()), number, string, strings)


def _how_read(columns: list[Column], rows: int) -> list[str]:
    numbers = [column for column in columns if column.kind == "number"]
    notes = []
    if commas := [column.name for column in numbers if column.mark == ","]:
        notes.append(f"the decimal mark is a comma in {listed(commas)}")
    if truths := [column.name for column in numbers if column.counts["truth"]]:
        notes.append(f"true and yes are 1, and false and no are 0, in {listed(truths)}")
    for column in numbers:
        if column.unit:
            notes.append(f"{quoted(column.name)} is read without its unit, {quoted(column.unit)}")
    for column in columns:
        if column.kind != "number" and column.counts["number"] > column.counts["word"] / 10:
            notes.append(f"{quoted(column.name)} mixes numbers with words; all are read as words")
    if empty := [column.name for column in columns if rows and column.counts["missing"] == rows]:
        notes.append(f"there are no values in {listed(empty)}")
    if gaps := [column for column in columns if 0 < column.counts["missing"] < rows]:
        count = sum(column.counts["missing"] for column in gaps)
        missing = "1 value is" if count == 1 else f"{count:,} values are"
        notes.append(f"{missing} missing, in {listed([column.name for column in gaps])}")
    return notes
