"""Settles the order of day and month in a data frame's dates, as a file's column does."""

from dataclasses import replace

import numpy as np

from dogvane.errors import InvalidSample, quoted
from dogvane.features.schema_state import SchemaState
from dogvane.samples.batch import Batch, Cells, Dense
from dogvane.samples.rows import strings_at
from dogvane.samples.times import as_iso, date_order, is_ambiguous, order_of

_VALUES_JUDGED = 20


def date_columns(rows: Dense | Cells) -> list[int]:
    """Give the fields that are whole columns of dates such as 3/2/2026."""
    if isinstance(rows, Dense) or "time" not in (rows.types or ()):
        return []
    found = []
    for field in (field for field, kind in enumerate(rows.types or ()) if kind == "time"):
        used = np.unique(rows.string[(rows.field == field) & (rows.string >= 0)])
        if any(map(order_of, strings_at(rows.strings, used[:: len(used) // _VALUES_JUDGED + 1]))):
            found.append(field)
    return found


def with_iso_dates(batch: Batch, schema: SchemaState | None) -> Batch:
    """Rewrite those columns as ISO 8601, unless the model has them as another type than a time.

    Raises InvalidSample if a new feature is to be learned from dates that show no order.
    """
    rows = batch.features
    if isinstance(rows, Dense) or not (fields := date_columns(rows)):
        return batch
    columns = {}
    for field in fields:
        name = str(rows.fields[field])
        if not schema or (schema.type_of(name) in (None, "time") and not schema.ignores(name)):
            cells = np.flatnonzero((rows.field == field) & (rows.string >= 0))
            columns[name] = cells, strings_at(rows.strings, rows.string[cells])
    string, strings = rows.string.copy(), list(rows.strings)
    shared_order = date_order(text for _, texts in columns.values() for text in texts)
    for name, (cells, texts) in columns.items():
        if order := shared_order or date_order(texts):
            string[cells] = len(strings) + np.arange(len(cells))
            strings += (as_iso(text, order) or text for text in texts)
        elif batch.labels is not None and not (schema and schema.type_of(name)):
            for cell, text in zip(cells.tolist(), texts, strict=True):
                if is_ambiguous(text):
                    raise InvalidSample(
                        f"{quoted(text)} could have the day or the month first, and its column does"
                        " not show which; convert the column to times, as pandas.to_datetime does,"
                        " or declare it a category in the setting 'types'",
                        int(rows.starts.searchsorted(cell, side="right")) - 1,
                        name,
                    )
    return replace(batch, features=replace(rows, string=string, strings=strings))
