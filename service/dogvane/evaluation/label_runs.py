"""Whether rows are sorted by their label, which teaches a stream's learner only the last class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_RUNS_A_CLASS = 3
_SHORTEST_RUN = 4
_IN_RUNS = 0.9
"""The share of each class that must be in those runs. The rest may be strays."""


def is_sorted(labels: NDArray[np.integer[Any]]) -> bool:
    """Each class is in a few runs, as in a few sorted files, where chance gives many more."""
    counts = np.bincount(labels)
    starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
    sizes = np.diff(starts, append=len(labels))
    long = sizes >= np.minimum(_SHORTEST_RUN, counts[labels[starts]] / 2)
    runs = labels[starts[long]]
    changes = np.count_nonzero(runs[1:] != runs[:-1])
    by_chance = len(labels) - counts @ counts / len(labels)
    return bool(
        0 < changes < _RUNS_A_CLASS * np.count_nonzero(counts)
        and 5 * (len(starts) - 1) < by_chance
        and (np.bincount(runs, sizes[long], len(counts)) >= _IN_RUNS * counts).all()
    )
