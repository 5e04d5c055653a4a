"""Splits the strings of some cells into terms, each by the type of its feature."""

from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.features.category import split_value as split
from dogvane.features.feature_type import KEY, Points, StringType, Terms
from dogvane.features.registry import STRING_TYPES
from dogvane.jit.arrays import frozen
from dogvane.jit.compiler import inline, kernel, unchecked, unsigned
from dogvane.samples.batch import Cells, Joined

KINDS = tuple(STRING_TYPES.values())
"""A cell's kind is its type's index here, or else one of the following."""
# A LOOSE field has no type in the schema, so each of its values is read by its own type.
NUMBER, LOOSE, IGNORED = range(len(KINDS), len(KINDS) + 3)
AHEAD = 16
"""Spare rows at the end of the terms, so that the look-up can prefetch past the last."""


@inline
def mixed(key: int) -> int:
    """Scramble a key, so that every bit depends on every other. The result is never 0."""
    key = (key ^ key >> 32 & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
    return (key ^ key >> 29 & 0x7FFFFFFFF) | 1


def _split_cells(
    kind: int,
    kinds: NDArray[np.int8],
    field: NDArray[np.int32],
    string: NDArray[np.int32],
    seeds: NDArray[np.int64],
    points: Points,
    offsets: NDArray[np.int64],
    table: NDArray[np.uint8],
    terms: Terms,
    spans: NDArray[np.int32],
    first: int,
    count: int,
) -> tuple[int, int, int]:
    """Split the cells of one kind, from `first` on, until `terms` is too short for the next.

    Gives the next cell, the number of terms so far, and the length that `terms` needs.
    """
    for at in range(first, len(kinds)):
        cell = unsigned(at)
        if kinds[cell] == kind and string[cell] >= 0:
            start, stop = offsets[unsigned(string[cell])], offsets[unsigned(string[cell] + 1)]
            room = count + 2 * (stop - start) + 1 + AHEAD
            if room > len(terms):
                return at, count, room
            end = split(points, start, stop, seeds[unsigned(field[cell])], table, terms, count)
            for term in range(count, end):
                terms[unsigned(term), KEY] = mixed(terms[unsigned(term), KEY])
            spans[cell, 0], spans[cell, 1], count = count, end, end
    return len(kinds), count, 0


def _compiled(function: Any) -> Callable[..., Any]:
    """Compile a type's plain function, and those that it calls, as parts of a kernel."""
    used = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    parts = {name: _compiled(one) for name, one in used.items() if isinstance(one, FunctionType)}
    return inline(FunctionType(function.__code__, function.__globals__ | parts))


def _kernel_for(spec: StringType) -> Callable[..., tuple[int, int, int]]:
    # The cache on disk knows a kernel by its name.
    twin = FunctionType(_split_cells.__code__, globals())
    twin.__qualname__ = f"split_{spec.name}"
    return unchecked(kernel(twin, split=_compiled(spec.split)))


_KERNELS = [_kernel_for(spec) for spec in KINDS]


class Split:
    """The terms of some cells."""

    def __init__(
        self,
        cells: Cells,
        kinds: NDArray[np.int8],
        present: Collection[int],
        seeds: NDArray[np.int64],
    ) -> None:
        """`kinds` has each cell's kind, and `seeds` the hash of each field's name."""
        given = Joined.of(cells.strings)
        self.count = 0
        self.terms = np.empty((len(kinds) + len(given.text) // 4 + 256, 4), np.int64)
        self.spans = np.zeros((len(kinds), 2), np.int32)
        """Where each cell's terms start and stop."""
        self.texts = [given.text] * len(KINDS)
        """For each kind, what its terms point into."""
        field = frozen(cells.field, np.int32)
        for kind, spec in enumerate(KINDS):
            if kind not in present:
                continue
            string, strings, cell = cells.string, given, 0
            if spec.normalized and not given.text.isascii():
                string, strings = _normalized(cells, kinds == kind, spec)
                self.texts[kind] = strings.text
            read = (frozen(string, np.int32), seeds, strings.points, strings.offsets, spec.table)
            while cell < len(kinds):
                cell, self.count, room = _KERNELS[kind](
                    kind, kinds, field, *read, self.terms, self.spans, cell, self.count
                )
                if room:
                    done, self.terms = self.terms, np.empty((room + self.count, 4), np.int64)
                    self.terms[: self.count] = done[: self.count]

    def name_of(self, kind: int, term: int) -> str:
        _, tag, start, stop = self.terms[term].tolist()
        return KINDS[kind].term_name(tag, self.texts[kind][start:stop])


def _normalized(
    cells: Cells, chosen: NDArray[np.bool_], spec: StringType
) -> tuple[NDArray[np.int32], Joined]:
    """The chosen cells' strings in the form that their type reads, and each cell's place there."""
    assert spec.normalized
    places: dict[int, int] = {}
    string, chosen = cells.string.copy(), chosen & (cells.string >= 0)
    string[chosen] = [places.setdefault(at, len(places)) for at in string[chosen].tolist()]
    values = map(cells.strings.__getitem__, places)
    return string, Joined.of([v if v.isascii() else spec.normalized(v) for v in values])
