"""Which classes are given more weight than others, and whether the model still finds them.

Nothing is counted until a row has had a weight other than 1.
"""

import math

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, widened
from dogvane.rules.block import Span, weight_of

SEEN, WEIGHT, RECALL, USUAL_RECALL, COLUMNS = range(5)
"""Row 0 says only whether counting has begun. Each class has the row after its code."""

_WEIGHT_MEMORY, _RECALL_MEMORY, _USUAL_MEMORY = 64.0, 16.0, 256.0
_HEAVIER = 1.5
_FEWEST_CASES = 30
_NO_RECALL = 0.03


@inline
def note_weights(recalls: Floats, span: Span) -> None:
    _, answers, start, stop, trace = span
    for row in range(start, stop if len(answers.weights) or recalls[0, SEEN] else start):
        code, weight = widened(answers.codes[row]), weight_of(answers, row)
        if weight != 1 or recalls[0, SEEN]:
            # A miss that only the threshold made is the user's choice.
            hit = trace.chosen[row - start] == code or trace.odds[row - start] > 0
            own, recalls[0, SEEN] = recalls[code + 1], 1
            seen = own[SEEN] = own[SEEN] + 1
            own[WEIGHT] += (weight - own[WEIGHT]) / min(seen, _WEIGHT_MEMORY)
            own[RECALL] += (hit - own[RECALL]) / min(seen, _RECALL_MEMORY)
            own[USUAL_RECALL] += (hit - own[USUAL_RECALL]) / min(seen, _USUAL_MEMORY)


@inline
def is_uneven(recalls: Floats) -> bool:
    """Whether there are `heavier_classes`."""
    least, most = math.inf, 0.0
    for row in range(1, len(recalls) if recalls[0, SEEN] else 0):
        if recalls[row, SEEN]:
            least, most = min(least, recalls[row, WEIGHT]), max(most, recalls[row, WEIGHT])
    return most > _HEAVIER * least


def heavier_classes(recalls: Floats) -> list[int]:
    """The codes of those that weigh clearly more than the lightest."""
    if not recalls[0, SEEN]:
        return []
    weights = np.where(recalls[1:, SEEN] > 0, recalls[1:, WEIGHT], np.nan)
    return [int(code) for code in np.flatnonzero(weights > _HEAVIER * np.fmin.reduce(weights))]


def collapse(recalls: Floats, code: int) -> tuple[float, float] | None:
    """A class's recall and its usual recall, if it has lost half of that or has none."""
    seen, _, recall, usual = recalls[code + 1].tolist()
    error = math.sqrt(usual * (1 - usual) / (2 * _RECALL_MEMORY - 1))
    fallen = recall < min(usual / 2, usual - 3.5 * error) or recall < _NO_RECALL
    return (recall, usual) if seen >= _FEWEST_CASES and fallen else None
