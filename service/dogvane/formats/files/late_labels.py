"""A file of late labels: a column of ids and a column of labels. Other columns are passed over."""

import os
from typing import Any

from dogvane.errors import InvalidInput
from dogvane.features.schema import Schema
from dogvane.formats.files.options import FileOptions, InvalidLine, by_lines
from dogvane.formats.files.roles import Roles, place_of
from dogvane.formats.files.source import opened
from dogvane.formats.files.table import read_table, table_of
from dogvane.formats.files.task import Spool, Task
from dogvane.samples.values import id_fault


def read_labels(
    path: str | os.PathLike[str], options: FileOptions, schema: Schema
) -> list[dict[str, Any]]:
    """Each row as `/labels` takes it, once the whole file has been found to suit the model."""
    id_name, label_name = options.id or "id", options.label or "label"
    task = Task(options, schema, True, Spool())
    with opened(path, options) as source:
        table = table_of(source, options, [id_name])
        if not table.has_header:
            id_name, label_name = options.id or "1", options.label or str(len(table.names))
        roles = Roles(id=place_of(id_name, "id", table, options))
        roles.label = place_of(label_name, "label", table, options)
        if options.weight is not None:
            roles.weight = place_of(options.weight, "weight", table, options)
        file = read_table(table, task, roles)
        if file.labels is None or not file.rows:
            raise InvalidInput("the file has no rows with a label")
        file.labels.settle(named=schema.settings.classes is not None)
        rows: list[dict[str, Any]] = []
        for part in file.parts():
            meant, weights = part.batch.labels, part.batch.weights
            assert meant is not None
            with by_lines(part.lines):
                schema.check(part.batch)
            for row, case in enumerate(part.ids or ()):
                if fault := id_fault(case):
                    raise InvalidLine(fault, int(part.lines[row]), options.id or "id")
                rows.append({"id": case, "label": (meant.values or (0, 1))[meant.codes[row]]})
                if weights is not None:
                    rows[-1]["weight"] = float(weights[row])
    return rows
