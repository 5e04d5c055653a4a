"""Cells as the kernel that looks them up reads them, and the room that it writes to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features import lookup
from dogvane.features.checking import type_of_string
from dogvane.features.lookup import Integers, Source, Target
from dogvane.features.text import CHARACTERS, Strings, strings_of
from dogvane.jit.arrays import frozen
from dogvane.samples.batch import Cells, Dense

_NO_FLAGS = np.zeros(0, np.bool_)
_NO_NEWS = np.zeros((0, 4), np.int64)


class Fields(NamedTuple):
    """The fields of some cells."""

    names: list[str]
    described: NDArray[np.int64]
    """As in `Source.fields`."""
    kinds: set[int]


def source_of(cells: Cells, fields: Fields, declared: bool) -> tuple[Source, Strings]:
    string, given, kinds = cells.string, cells.strings, fields.kinds
    if lookup.CATEGORY in kinds and (declared or cells.types):
        string, given = _spell_integers(cells, fields.described[:, 1] == lookup.CATEGORY)
    strings = strings_of(given, lookup.TEXT in kinds or lookup.LOOSE in kinds)
    wordy = _NO_FLAGS
    if lookup.LOOSE in kinds:
        wordy = np.array([type_of_string(value) == "text" for value in given], np.bool_)
    source = Source(
        frozen(cells.widths, np.int32),
        frozen(cells.starts, np.int64),
        frozen(cells.field, np.int32),
        frozen(cells.number, np.float64),
        frozen(string, np.int32),
        fields.described,
        strings.points,
        strings.offsets,
        strings.folded,
        wordy,
        CHARACTERS,
    )
    return source, strings


def new_target(rows: int, room: int, cells: int, learning: bool) -> tuple[Target, Integers]:
    """With room for so many cells in one row, and in all the others; and room for a row's words."""
    target = Target(
        np.zeros(3, np.int64),
        np.zeros(rows + 1, np.int64),
        np.empty(cells + room, np.int32),
        np.empty(cells + room),
        np.empty(rows, np.int32),
        np.empty((cells // 8 + 2 * room, 4), np.int64) if learning else _NO_NEWS,
        np.empty((3, room), np.int64),
        np.empty(4 * room, np.int32),
    )
    return target, np.empty((room, 4), np.int64)


def with_room(target: Target, room: int, learning: bool) -> tuple[Target, Integers]:
    """The same progress, with room for a row of this size and for as much again as is done."""
    done, news = int(target.starts[target.progress[0]]), int(target.progress[1])
    larger, found = new_target(0, room, max(2 * done, 16 * news), learning)
    larger.slots[:done], larger.values[:done] = target.slots[:done], target.values[:done]
    larger.news[:news] = target.news[:news]
    larger = larger._replace(progress=target.progress, starts=target.starts, extents=target.extents)
    return larger, found


def _spell_integers(
    cells: Cells, categories: NDArray[np.bool_]
) -> tuple[NDArray[np.int32], Sequence[str]]:
    """The cells' strings, and one for each integer that was given for a category."""
    bare = categories[cells.field] & (cells.string < 0) & (cells.number == cells.number)
    if not bare.any():
        return cells.string, cells.strings
    numbers, places = np.unique(cells.number[bare], return_inverse=True)
    string = cells.string.copy()
    string[bare] = places + len(cells.strings)
    return string, [*cells.strings, *(str(int(number)) for number in numbers.tolist())]


def as_cells(dense: Dense) -> Cells:
    size, width = dense.values.shape
    return Cells(
        fields=tuple(range(width)) if dense.names is None else dense.names,
        widths=np.full(size, width if dense.names is None else -1, np.int32),
        starts=np.arange(size + 1, dtype=np.int64) * width,
        field=np.tile(np.arange(width, dtype=np.int32), size),
        number=dense.values.ravel().astype(np.float64),
        string=np.full(size * width, -1, np.int32),
        strings=(),
    )
