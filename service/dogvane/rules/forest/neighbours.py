"""k-nearest neighbours in the window, with each column weighted by its use in the trees.

    distance² = Σ relevance · min(((x − x') / spread)², 9)

To keep the nearest in order as they come would cost more, in mispredicted branches, than all the
distances. So the rows are dealt into buckets, and only each bucket's nearest is ranked. That always
finds the very nearest row, and on average eleven of the nearest twelve.

A row's *key* is the bits of its squared distance, which sort as the number does, with the last of
them replaced by how far back the row is. Of two rows as near, the newer comes first.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Singles, aligned
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.rules.forest.window import RELEVANCE, SCALE, Window, position_of

NEIGHBOURS = 12
RECENT_ROWS = 512

_BUCKETS = 64
_VALUES_A_CLASS, _MOST_VALUES = 4096, 49_152
"""So many are compared for each row: the fewer columns matter, the further back the search goes."""
_FURTHEST_ROWS = 4096
_BACK = _FURTHEST_ROWS - 1
_NO_ROW = 0x7F80_0000
"""The bits of infinity."""
_LARGEST_SQUARE = 9.0
"""No column counts for more than three deviations, which is also what a missing value costs."""


class Nearest(NamedTuple):
    """Room for one search. None of it is state."""

    distances: Singles
    keys: NDArray[np.int32]
    """The same memory."""
    buckets: NDArray[np.int32]


def new_nearest() -> Nearest:
    distances = aligned(RECENT_ROWS, dtype=np.float32)
    return Nearest(distances, distances.view(np.int32), aligned(_BUCKETS, dtype=np.int32))


@inline
def _measure(window: Window, first: int, distances: Singles) -> None:
    """Of the rows from position `first` on, squared.

    Each row has a sum of its own, so the compiler may use vectors without changing a bit.
    """
    weights = window.weights[first:]
    for i in range(len(distances)):
        distances[i] = 0.0 if weights[i] > 0 else math.inf
    for column in range(window.counters[0].width):
        relevance = window.profile[RELEVANCE, column]
        if relevance > 0:
            x, values = window.row[column], window.values[column][first:]
            scale = np.float32(window.profile[SCALE, column] * math.sqrt(relevance))
            most = np.float32(_LARGEST_SQUARE * relevance)
            for i in range(len(distances)):
                difference = (values[i] - x) * scale
                distances[i] += min(most, difference * difference)


@inline
def _deal(nearest: Nearest, count: int, first_back: int) -> None:
    keys, buckets = nearest.keys, nearest.buckets
    for i in range(count):
        keys[i] = keys[i] & ~_BACK | first_back - i
    for i in range(count, count + _BUCKETS - 1 & -_BUCKETS):
        keys[i] = _NO_ROW
    for start in range(0, count, _BUCKETS):
        dealt = keys[start:]
        for i in range(_BUCKETS):
            buckets[i] = min(buckets[i], dealt[i])


@inline
def _count(nearest: Nearest, window: Window, ranked: Floats, sharp: Floats) -> None:
    """A vote by rank, and a sharp one, which a row much nearer than the rest decides."""
    keys, buckets, least = nearest.keys, nearest.buckets, unsigned(0)
    for rank in range(NEIGHBOURS):
        # The keys that are already ranked lie below `least`, so their differences wrap round.
        gap = unsigned(_NO_ROW)
        for i in range(_BUCKETS):
            gap = min(gap, unsigned(buckets[i] - least))
        keys[rank] = key = min(widened(least) + widened(gap), _NO_ROW)
        least = unsigned(key + 1)
    for rank in range(NEIGHBOURS):
        if keys[rank] < _NO_ROW:
            position = position_of(window, keys[rank] & _BACK)
            label, weight = window.labels[position], window.weights[position]
            closeness = (nearest.distances[0] + 1e-9) / (nearest.distances[rank] + 1e-9)
            ranked[label] += weight / (rank + 2)
            sharp[label] += weight * closeness**4


@part
def vote(nearest: Nearest, window: Window, ranked: Floats, sharp: Floats, recent: Floats) -> None:
    """Add the neighbours' votes. `recent` gets the sharp one among the newest RECENT_ROWS."""
    rows, used = window.counters[0].rows, 0
    for column in range(window.counters[0].width):
        used += window.profile[RELEVANCE, column] > 0
    if not used:
        return
    for i in range(_BUCKETS):
        nearest.buckets[i] = _NO_ROW
    end, length = rows, len(window.labels)
    values = min(_VALUES_A_CLASS * len(ranked), _MOST_VALUES)
    reach = min(max(values // used, RECENT_ROWS), _FURTHEST_ROWS, length)
    for back, votes in ((RECENT_ROWS, recent), (reach, sharp)):
        # Blocks start and end on whole vectors, and none goes round the end of the ring.
        stop = max((rows - back + _BUCKETS - 1) & -_BUCKETS, 0)
        while end > stop:
            start = max((end - 1) & -RECENT_ROWS, stop)
            whole = (end - start + _BUCKETS - 1) & -_BUCKETS
            _measure(window, start & (length - 1), nearest.distances[:whole])
            _deal(nearest, end - start, rows - 1 - start)
            end = start
        for label in range(len(ranked)):
            ranked[label] = 0.0
        _count(nearest, window, ranked, votes)
