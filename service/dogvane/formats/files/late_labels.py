"""A file of late labels: a column of ids, one of labels, and perhaps one named `void`.

Other columns are passed over. An empty cell never withdraws a label, nor means the default.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from dogvane.errors import InvalidInput
from dogvane.features.schema import Schema
from dogvane.formats.files.chunks import Table
from dogvane.formats.files.names import find
from dogvane.formats.files.options import FileOptions, InvalidLine, by_lines
from dogvane.formats.files.roles import Roles, place_of
from dogvane.formats.files.source import opened
from dogvane.formats.files.table import read_table, table_of
from dogvane.formats.files.task import Part, SampleFile, Spool, Task
from dogvane.samples.batch import Batch, Dense
from dogvane.samples.values import id_fault
from dogvane.settings import Settings


def read_labels(
    path: str | os.PathLike[str],
    options: FileOptions,
    schema: Schema,
    withdraw: bool = False,
    void: bool = False,
) -> list[dict[str, Any]]:
    """Each row as `/labels` takes it, once the whole file has been found to suit the model.

    With `withdraw` or `void`, that is done to every id, and the file needs no labels.
    """
    # The rows without labels are skipped below, since those that are void need none.
    reading = replace(
        options, skip_unlabelled=False, keep_unlabelled=True, types={"void": "number"}
    )
    task = Task(reading, Schema(Settings(), schema.limits), True, Spool())
    verdict = {"void": True} if void else {"label": None} if withdraw else None
    rows: list[dict[str, Any]] = []
    with opened(path, options) as source:
        table = table_of(source, options, [options.id or "id"])
        file = read_table(table, task, _roles(table, options, labelled=verdict is None))
        if file.labels is not None:
            file.labels.settle(named=schema.settings.classes is not None)
        for part in file.spool:
            rows += _rows(part, file, options, schema, verdict)
    if not rows:
        raise InvalidInput("the file has no rows" + " with a label" * (verdict is None))
    return rows


def _roles(table: Table, options: FileOptions, labelled: bool) -> Roles:
    id_, label = ("id", "label") if table.has_header else ("1", str(len(table.names)))
    roles = Roles(id=place_of(options.id or id_, "id", table, options))
    if labelled:
        roles.label = place_of(options.label or label, "label", table, options)
        if options.weight is not None:
            roles.weight = place_of(options.weight, "weight", table, options)
        if (void := find("void", table.names)) not in (None, roles.label):
            roles.features = {void or 0: "void"}
    return roles


def _rows(
    part: Part,
    file: SampleFile,
    options: FileOptions,
    schema: Schema,
    verdict: Mapping[str, object] | None,
) -> Iterator[dict[str, Any]]:
    features, coded, weights = part.batch.features, part.batch.labels, part.batch.weights
    assert isinstance(features, Dense)
    voided, labels = (features.values == 1).any(axis=1), []
    if file.labels and file.labels.values and coded:
        meant = file.labels.labels(coded.codes)
        with by_lines(part.lines):
            schema.check(Batch(Dense(features.values[:, :0], ()), meant))
        labels = [(meant.values or (0, 1))[code] for code in meant.codes.tolist()]
    for row, (case, line) in enumerate(zip(part.ids or (), part.lines.tolist(), strict=True)):
        if verdict or voided[row]:
            said = verdict or {"void": True}
        elif part.has_label is None or part.has_label[row]:
            said = {"label": labels[row]} | (
                {} if weights is None else {"weight": weights.item(row)}
            )
        elif options.skip_unlabelled:
            continue
        else:
            raise InvalidLine(
                f"the label is missing; pass {options.flag('skip_unlabelled')} to leave such rows"
                " out. To take labels back, pass --withdraw with a file of their ids",
                line,
                file.label,
            )
        if fault := id_fault(case):
            raise InvalidLine(fault, line, options.id or "id")
        yield {"id": case, **said}
