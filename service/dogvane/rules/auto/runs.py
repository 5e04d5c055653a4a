"""A guard on improbable runs of one label.

Labels that were gathered together often arrive together, as a week's chargebacks do. They say what
those rows were, and not that every row is now one of them. So once a run is too long to be chance,
its kth label counts for 1/k². Where a class does follow itself as a rule, nothing is discounted.
"""

import math

from dogvane.jit.compiler import inline
from dogvane.rules.auto.scaler import LAST_LABEL, ONES
from dogvane.rules.auto.state import State

# Rows of `runs`, by class: the labels that came after one of it, and how many were of it again.
AFTER, AGAIN, RUNS_ROWS = range(3)
MEMORY_CASES = 1024.0
IMPROBABLE = 3.0
"""In nats: one run in twenty is so long by chance."""
RARE = 0.03


@inline
def discount(state: State, label: int) -> float:
    """The factor for the weight of the next row, which has this label."""
    if label != state.usual[LAST_LABEL]:
        return 1.0
    before: int = state.counts[0].run
    again = (state.runs[AGAIN, label] + 1) / (state.runs[AFTER, label] + 2)
    if again >= 0.5 or -before * math.log(again) <= IMPROBABLE:
        return 1.0
    return 1 / (before + 1) ** 2


@inline
def continues_rare_run(state: State, label: int) -> bool:
    """Whether this label repeats the last one, and is the rare one of two classes.

    Such a row is not used to judge the members. One that quickly expects more of the same would
    look right on it, but would not have helped a caller who asked before the labels came.
    """
    share = state.usual[ONES] if label else 1 - state.usual[ONES]
    return bool(state.clock[0].heads <= 2 and label == state.usual[LAST_LABEL] and share < RARE)


@inline
def note_label(state: State, label: int) -> None:
    last, runs, counts = int(state.usual[LAST_LABEL]), state.runs, state.counts[0]
    if counts.run:
        kept = 1 - 1 / MEMORY_CASES
        runs[AFTER, last] = runs[AFTER, last] * kept + 1
        runs[AGAIN, last] = runs[AGAIN, last] * kept + (label == last)
    counts.run = counts.run + 1 if label == last else 1
