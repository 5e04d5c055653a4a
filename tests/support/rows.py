"""Batches spelled out as plain values, the slow and obvious way."""

import math

from dogvane.samples.batch import Dense, is_table


def features_in(batch):
    rows = batch.features
    if isinstance(rows, Dense):
        lists = [[None if math.isnan(v) else v for v in row] for row in rows.values.tolist()]
        if rows.names is None:
            return lists
        return [dict(zip(rows.names, row, strict=True)) for row in lists]
    found, table = [], is_table(rows)
    for row, width in enumerate(rows.widths):
        cells = range(rows.starts[row], rows.starts[row + 1])
        values = {}
        for cell in cells:
            name = rows.fields[rows.field[cell]]
            if not table and rows.types and rows.types[rows.field[cell]] == "category":
                values[name] = sorted({*values.get(name, ()), _value(rows, cell)}, key=str)
            else:
                values[name] = _value(rows, cell)
        found.append(values if width < 0 else [values[place] for place in range(width)])
    return found


def labels_in(batch):
    codes, values = batch.labels.codes.tolist(), batch.labels.values
    return codes if values is None else [values[code] for code in codes]


def weights_in(batch):
    return [1.0] * len(batch) if batch.weights is None else batch.weights.tolist()


def rows_in(*batches):
    return [
        row
        for batch in batches
        for row in zip(features_in(batch), labels_in(batch), weights_in(batch), strict=True)
    ]


def _value(rows, cell):
    if not math.isnan(rows.number[cell]):
        return float(rows.number[cell])
    return rows.strings[rows.string[cell]] if rows.string[cell] >= 0 else None
