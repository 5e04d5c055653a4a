"""Arrays as kernels take them."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dogvane.jit.lanes import WIDTH

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Slots = NDArray[np.int32]
Record = NDArray[Any]
"""An array of one record, so that a kernel can change its fields."""


def frozen(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """A read-only view. To numba that is a type of its own, and each type is compiled apart."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def aligned(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spacious = np.zeros(size + 2 * WIDTH, dtype)
    skip = -spacious.ctypes.data % 64 // spacious.itemsize
    return spacious[skip : skip + size].reshape(shape)


def unit_rows(rows: Floats) -> Floats:
    """Each row divided by its length. A row of zeros stays as it is."""
    lengths = np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
    return rows / np.where(lengths > 0, lengths, 1.0)


def enlarged(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    """`new`, with `old` copied into its first corner."""
    new[tuple(map(slice, old.shape))] = old
    return new
