"""Turns batches into the table that `fit` takes, and its result into a model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput, TooLarge, quoted
from dogvane.features.cell_values import NUMBER, CellValues
from dogvane.features.schema import Schema
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.batch import Batch, Cells, Dense
from dogvane.samples.labels import class_key
from dogvane.samples.limits import LARGEST_VALUE, Limits
from dogvane.settings import Settings
from dogvane.theory.batch_fit import Fit, Floats

MOST_VALUES = 20_000_000
"""A few copies of the set are in memory at once, at 160 MB each."""


@dataclass(frozen=True)
class FiniteSet:
    names: list[str]
    values: Floats
    """A missing value is 0, as it is to the rule `standard`."""
    positive: NDArray[np.bool_]
    weights: Floats
    classes: list[str] | None
    """The positive one last. None for binary labels."""


def finite_set(batches: Iterable[Batch], settings: Settings) -> FiniteSet:
    """Gather labelled rows of numbers. Of several classes, `positive` stands against the rest."""
    schema = Schema(settings, Limits())
    tables, codes, weights, rows = [], [], [], 0
    for batch in batches:
        if batch.labels is None:
            raise InvalidInput("fit needs a label for each row")
        if (growth := schema.check(batch)) is not None:
            schema.extend(growth)
        rows += len(batch)
        if rows * len(schema.names) > MOST_VALUES:
            raise TooLarge(
                f"fit keeps its set in memory, and takes at most {MOST_VALUES:,} values;"
                " `dogvane evaluate` reads a file of any length"
            )
        tables.append(_table(batch.features, schema))
        given = batch.labels.codes
        if batch.labels.values is not None:
            given = np.array([schema.class_of(value) for value in batch.labels.values])[given]
        codes.append(given)
        weights.append(np.ones(len(batch)) if batch.weights is None else batch.weights)
    width = len(schema.names)
    values = np.concatenate([np.pad(t, [(0, 0), (0, width - t.shape[1])]) for t in tables])
    positive, classes = _two_classes(schema)
    return FiniteSet(
        schema.names, values, np.concatenate(codes) == positive, np.concatenate(weights), classes
    )


def model_of(result: Fit, data: FiniteSet, eta: float, bias: bool) -> Model:
    """A model with the rule `standard` that starts where the fit ended."""
    # Settings bound a weight's size. A power of two changes no digit, and so no prediction.
    weights = np.r_[result.weights, result.bias] if bias else result.weights
    weights = weights * 2.0 ** min(0, math.floor(math.log2(LARGEST_VALUE / max(1, *abs(weights)))))
    settings = {
        "rule": "standard",
        "eta": eta,
        "bias": bias,
        "feature_names": data.names,
        "types": dict.fromkeys(data.names, "number"),
        "initial_weights": weights.tolist(),
        "classes": data.classes,
        "positive": data.classes and data.classes[1],
    }
    return Model(parse_settings(settings, Limits()))


def _table(rows: Dense | Cells, schema: Schema) -> Floats:
    if isinstance(rows, Dense):
        table = np.zeros((len(rows.values), len(schema.names)))
        fields = rows.names or range(rows.values.shape[1])
        table[:, [_column(field, schema) for field in fields]] = rows.values
    else:
        table = np.zeros((len(rows.widths), len(schema.names)))
        columns = np.array([_column(field, schema) for field in rows.fields], np.intp)
        row_of_cell = np.repeat(np.arange(len(table)), np.diff(rows.starts))
        values = CellValues(rows, np.full(len(columns), NUMBER, np.int8), schema.limits.edition)
        for cell in (cells[0] for cells in values.unsuited if len(cells)):
            name, value = schema.names[columns[rows.field[cell]]], rows.strings[rows.string[cell]]
            raise InvalidInput(f"fit takes only numbers, and {quoted(name)} has {quoted(value)}")
        table[row_of_cell, columns[rows.field]] = values.cells.number
    table[np.isnan(table)] = 0
    return table


def _column(field: str | int, schema: Schema) -> int:
    name = schema.names[field] if isinstance(field, int) else field
    if name not in schema.index:
        raise TooLarge(f"fit takes at most {schema.limits.max_features:,} features")
    if (kind := schema.type_of(name)) not in ("number", None):
        raise InvalidInput(
            f"fit takes only numbers, and {quoted(name)} is {'a ' * (kind == 'category')}{kind};"
            " leave it out with --ignore, or use `dogvane evaluate`"
        )
    return schema.index[name]


def _two_classes(schema: Schema) -> tuple[int, list[str] | None]:
    """The code of the positive class, and the names of the two sides."""
    settings, classes = schema.settings, schema.classes
    if settings.classes is None:
        return 1, None
    if len(classes) < 2:
        raise InvalidInput(
            f"every row has the label {quoted(classes[0])}, and fit needs two classes"
        )
    if settings.positive is not None:
        code = schema.class_of(settings.positive)
        if code is None:
            raise InvalidInput(
                f"--positive is {quoted(settings.positive)}, which is not among"
                f" {quoted(classes, 200)}"
            )
    elif len(classes) == 2:
        # Not the order met, so that shuffling the rows cannot swap the sides.
        code = classes.index(max(classes, key=class_key))
    else:
        raise InvalidInput(
            f"fit separates two classes, and there are {len(classes)}: {quoted(classes, 200)};"
            " name one with --positive to set it against the rest"
        )
    name = classes[code]
    return code, [classes[1 - code] if len(classes) == 2 else f"not {name}", name]
