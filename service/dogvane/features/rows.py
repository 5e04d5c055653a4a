"""Rows as a rule gets them, and how to read one, whichever form it has."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiler import inline
from dogvane.jit.lanes import WIDTH, Lanes, load, load_some, prefetch

AHEAD = 1024


class Rows(NamedTuple):
    """A batch with its names looked up. A row's values are in the order of the schema."""

    size: int
    width: int
    """Of dense rows, which share `slots` and may hold NaN; −1 for sparse rows."""
    leading: bool
    """Whether the rows are dense and their slots are 0, 1, 2, …"""
    doubles: Floats
    singles: NDArray[np.float32]
    """The values, if `doubles` is empty."""
    starts: NDArray[np.int64]
    slots: Slots
    """~slot for a value that is not to be scaled. Those of dense rows end with −1."""
    owners: Slots
    """For each value of a sparse row, its feature's own slot, or −1 if that has none."""
    extents: Slots
    """How many slots exist once each sparse row, or the first dense one, has been seen."""
    places: Slots
    inputs: Floats
    """With `places`, room for the longest row and a vector more."""


@inline
def bounds_of(rows: Rows, row: int) -> tuple[int, int, int]:
    """Where a row's values start, where its slots start, and how many it has."""
    if rows.width >= 0:
        return row * rows.width, 0, rows.width
    start = rows.starts[row]
    return start, start, rows.starts[row + 1] - start


@inline
def value_at(rows: Rows, at: int) -> float:
    index = np.uint64(at)
    value: float = rows.doubles[index] if len(rows.doubles) else rows.singles[index]
    return value


@inline
def values_at(rows: Rows, at: int, count: int) -> Lanes:
    """Eight values of a dense row, with zeros past its end."""
    # Each mispredicted branch stops the CPU from reading ahead by itself.
    if len(rows.doubles):
        prefetch(rows.doubles, at + AHEAD)
        return load(rows.doubles, at) if count >= WIDTH else load_some(rows.doubles, at, count)
    prefetch(rows.singles, at + AHEAD)
    return load(rows.singles, at) if count >= WIDTH else load_some(rows.singles, at, count)
