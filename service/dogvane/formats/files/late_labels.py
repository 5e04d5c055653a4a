"""A file of late labels: a column of ids and a column of labels. Other columns are passed over."""

import os
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput
from dogvane.features.schema import Schema
from dogvane.formats.files.chunks import Strings, Table, distinct, strings_of, tidy
from dogvane.formats.files.columns import Column
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.options import FileOptions, InvalidLine, by_lines
from dogvane.formats.files.path_table import opened, table_of
from dogvane.formats.files.roles import place_of
from dogvane.formats.files.table import checked_weights
from dogvane.samples.batch import Batch, Dense
from dogvane.samples.values import id_fault


def read_labels(
    path: str | os.PathLike[str], options: FileOptions, schema: Schema
) -> list[dict[str, Any]]:
    """Each row as `/labels` takes it, once the whole file has been found to suit the model."""
    id_name, label_name = options.id or "id", options.label or "label"
    with opened(path, options) as (source, form):
        table = table_of(source, form, options, [id_name])
        headed = table.has_header
        id_ = place_of(id_name if headed or options.id else "1", "id", table, options)
        last = str(len(table.names))
        label = place_of(label_name if headed or options.label else last, "label", table, options)
        weight = (
            None if options.weight is None else place_of(options.weight, "weight", table, options)
        )
        labels = LabelColumn(table.names[label] or label_name, options)
        ids, codes, lines, weights = [], [], [], []
        unread = frozenset(range(len(table.names))) - {id_, label, weight}
        with closing(table.chunks(unread)) as chunks:
            for chunk in chunks:
                coded = labels.take(*distinct(chunk.columns[label]), chunk.lines)
                chunk = chunk.only(coded >= 0)
                ids += [tidy(cell or "") for cell in chunk.columns[id_].to_pylist()]
                codes += coded[coded >= 0].tolist()
                lines += chunk.lines.tolist()
                if weight is not None:
                    weights += chunk.columns[weight].to_pylist()
        if not ids:
            raise InvalidInput("the file has no rows with a label")
        for given, line in zip(ids, lines, strict=True):
            if fault := id_fault(given):
                raise InvalidLine(fault, line, id_name)
        labels.settle(named=schema.settings.classes is not None)
        meant = labels.labels(np.array(codes, np.uint8))
        with by_lines(lines):
            schema.check(Batch(Dense(np.zeros((len(ids), 0)), ()), meant))
        values = meant.values or (0, 1)
        rows = [
            {"id": i, "label": values[c]} for i, c in zip(ids, meant.codes.tolist(), strict=True)
        ]
        if weight is not None:
            cells = strings_of([cell or "" for cell in weights])
            numbers = _weights(cells, np.array(lines), table, weight, options)
            for row, number in zip(rows, numbers, strict=True):
                row["weight"] = number
    return rows


def _weights(
    cells: Strings, lines: NDArray[np.int64], table: Table, place: int, options: FileOptions
) -> list[float]:
    column = Column(table.names[place], "number", options)
    column.take(cells, lines)
    column.settle(set(), table.writes_points)
    numbers = np.asarray(column.settled().take(cells, lines))
    return list(checked_weights(numbers, lines, column.name).tolist())
