"""Samples in columns: the one form in which they reach the learner, whatever they came as.

A batch is well formed when it is made (`formats` and `core.samples` see to that): its numbers are
finite and within `LARGEST_VALUE`, or NaN for a missing value; its weights are positive; its text
is valid Unicode. Whether it suits a given model is for `Schema.check` to say.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dogvane.samples.labels import Label

FeatureType = Literal["number", "category", "text"]


@dataclass(frozen=True, slots=True)
class Dense:
    """Rows of numbers, all of one width. The array may be read-only."""

    values: NDArray[np.float32] | NDArray[np.float64]
    """C-ordered and aligned, [rows, width]."""
    names: tuple[str, ...] | None = None
    """The columns' names, in the order in which new ones are added. None: the rows are lists."""


@dataclass(frozen=True, slots=True)
class Cells:
    """Rows of anything, one cell for each value given (compressed sparse rows).

    A cell whose `number` is not NaN is a number. Otherwise it is the string `strings[string]`,
    or missing where `string` is −1. A number may keep its spelling in `strings` as well (a CSV
    cell, an integer beyond 2⁵³); that is read only where the feature is a category or text.
    """

    fields: tuple[str | int, ...]
    """Names, or positions in a list, in order of first appearance."""
    widths: NDArray[np.int32]
    """[rows]: the length of a row that came as a list, −1 for one that came as an object."""
    starts: NDArray[np.int64]
    """[rows + 1]: row r has the cells starts[r] to starts[r + 1]."""
    field: NDArray[np.int32]
    """[cells]: an index into `fields`. An object's cells go by name, a table's by column."""
    number: NDArray[np.float64]
    string: NDArray[np.int32]
    strings: Sequence[str]
    types: tuple[FeatureType | None, ...] | None = None
    """For each field, the type of its whole column in a file; it types a field that is new."""


@dataclass(frozen=True, slots=True)
class Labels:
    codes: NDArray[np.uint8]
    """[rows]: an index into `values`."""
    values: tuple[Label, ...] | None = None
    """The distinct labels as given. None: the codes are 0/1, or index the model's `classes`."""


@dataclass(frozen=True, slots=True)
class Batch:
    features: Dense | Cells
    labels: Labels | None = None
    """None for rows that are only to be predicted."""
    weights: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        rows = self.features
        return len(rows.values if isinstance(rows, Dense) else rows.widths)
