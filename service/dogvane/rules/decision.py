"""From the heads' scores to a class and its probability."""

import math

from dogvane.jit.arrays import Floats
from dogvane.jit.compiling import inline, part
from dogvane.jit.lanes import greater, lesser
from dogvane.rules.layout import LARGEST_LOGIT, NO_CLASS, SCORE, Tuning


@inline
def bounded(logit: float) -> float:
    result: float = greater(lesser(logit, LARGEST_LOGIT), -LARGEST_LOGIT)
    return result


@part
def best_of(marks: Floats, heads: int, but: int) -> int:
    best = NO_CLASS
    for head in range(heads):
        if head != but and (best == NO_CLASS or marks[head, SCORE] > marks[best, SCORE]):
            best = head
    return best


@part
def odds_among(marks: Floats, heads: int, chosen: int) -> float:
    """The log-odds of one class under the softmax of the scores."""
    if chosen >= heads:
        return -LARGEST_LOGIT
    others = 0.0
    for head in range(heads):
        if head != chosen:
            others += math.exp(lesser(marks[head, SCORE] - marks[chosen, SCORE], 100.0))
    return bounded(-math.log(others))


@inline
def odds_of(tuning: Tuning, marks: Floats, heads: int, chosen: int) -> float:
    if tuning.many:
        return odds_among(marks, heads, chosen)
    return bounded(marks[0, SCORE] * (2.0 * chosen - 1.0))


@inline
def choose(tuning: Tuning, marks: Floats, heads: int) -> int:
    if not tuning.many:
        return int(bounded(marks[0, SCORE]) >= tuning.cut)
    refused = -1
    if tuning.cut != 0 and 0 <= tuning.positive < heads:
        if odds_among(marks, heads, tuning.positive) >= tuning.cut or heads == 1:
            return tuning.positive
        refused = tuning.positive
    return best_of(marks, heads, refused)
