"""Samples in columns: the one form in which they reach the learner, however they were sent.

Whoever makes a batch checks its values: numbers are finite and within `LARGEST_VALUE`, or NaN for
a missing value; weights are not negative; text is valid Unicode. `Schema.check` then says whether
the batch suits a given model.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dogvane.samples.labels import Label

FeatureType = Literal["number", "category", "text", "time"]
VERSION = 2
"""The version of the rules for reading strings. In 1 there were no times, and 420.0 was not 420."""
_MANY_VALUES = 250_000
_MANY_FIELDS = 2048


class Joined(Sequence[str]):
    """Many strings kept end to end in one, to avoid a Python object for each."""

    __slots__ = ("_points", "offsets", "text")

    def __init__(self, text: str, offsets: NDArray[np.integer]) -> None:
        """String s is text[offsets[s]:offsets[s + 1]]."""
        self.text = text
        self.offsets: NDArray[np.int64] = np.array(offsets, np.int64)
        self._points: NDArray[np.uint32] | None = None

    @staticmethod
    def of(strings: Sequence[str]) -> "Joined":
        if isinstance(strings, Joined):
            return strings
        ends = accumulate(map(len, strings), initial=0)
        return Joined("".join(strings), np.fromiter(ends, np.int64, len(strings) + 1))

    @property
    def points(self) -> NDArray[np.uint32]:
        """The code points of `text`, read-only."""
        if self._points is None:
            self._points = np.frombuffer(self.text.encode("utf-32-le"), np.uint32)
        return self._points

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, at: Any) -> Any:
        at = range(len(self.offsets) - 1)[at]
        return self.text[self.offsets[at] : self.offsets[at + 1]]

    def __iter__(self) -> Iterator[str]:
        return (self.text[start:stop] for start, stop in pairwise(self.offsets.tolist()))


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
    cell, an integer beyond 2⁵³); that is read only where the feature is not a number. A set is a
    cell for each member, in a field of its own whose type is `category`.
    """

    fields: tuple[str | int, ...]
    """Names, or positions in a list."""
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
    """For each field, the type of its whole column in a file. A new feature takes that type."""
    version: int = VERSION
    """Stored rows are learned by the rules under which they were accepted."""
    split_ahead: dict[object, Any] = dataclasses.field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    """Work that `features.fields.split_ahead` has done for the learner. A copy does not get it."""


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


def cells_of_table(
    names: Sequence[str],
    number: NDArray[np.float64],
    string: NDArray[np.int32],
    strings: Sequence[str],
    types: Sequence[FeatureType | None] | None = None,
) -> Cells:
    """Make cells from [rows, columns] arrays whose values have already been checked."""
    rows, width = number.shape
    return Cells(
        fields=tuple(names),
        widths=np.full(rows, -1, np.int32),
        starts=np.arange(rows + 1, dtype=np.int64) * width,
        field=np.arange(width, dtype=np.int32)[None].repeat(rows, axis=0).ravel(),
        number=number.ravel(),
        string=string.ravel(),
        strings=strings,
        types=None if types is None else tuple(types),
    )


def is_table(cells: Cells) -> bool:
    """Whether every row has one cell for each name, in the same order."""
    rows, width = len(cells.widths), len(cells.fields)
    return (
        len(cells.field) == rows * width
        and len(set(cells.fields)) == width
        and bool((cells.widths < 0).all() and (np.diff(cells.starts) == width).all())
        and bool((cells.field.reshape(rows, width) == np.arange(width)).all())
    )


def is_heavy(batch: Batch) -> bool:
    """Whether the batch has so many fields or values that it would block an event loop."""
    rows = batch.features
    if isinstance(rows, Dense):
        return int(rows.values.shape[1]) > _MANY_FIELDS
    return len(rows.fields) > _MANY_FIELDS or len(rows.field) > _MANY_VALUES
