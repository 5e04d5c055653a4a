"""Whether rows are sorted by their label, which teaches a stream's learner only the last class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_sorted(labels: NDArray[np.integer[Any]]) -> bool:
    """Each class is in a run or two, as in a sorted file or two, where chance gives many more."""
    counts = np.bincount(labels)
    changes = np.count_nonzero(labels[1:] != labels[:-1])
    by_chance = len(labels) - counts @ counts / len(labels)
    return bool(0 < changes < 2 * np.count_nonzero(counts) and 5 * changes < by_chance)
