"""From the heads' scores to a class and its probability."""

import math

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, part
from dogvane.jit.lanes import greater, lesser
from dogvane.rules.block import Task

NO_CLASS = 255
LARGEST_LOGIT = 16.0


@inline
def bounded(logit: float) -> float:
    result: float = greater(lesser(logit, LARGEST_LOGIT), -LARGEST_LOGIT)
    return result


@part
def best_of(scores: Floats, heads: int, but: int) -> int:
    best = NO_CLASS
    for head in range(heads):
        if head != but and (best == NO_CLASS or scores[head] > scores[best]):
            best = head
    return best


@part
def odds_among(scores: Floats, heads: int, chosen: int) -> float:
    """The log-odds of one class under the softmax of the scores."""
    if chosen >= heads:
        return -LARGEST_LOGIT
    others = 0.0
    for head in range(heads):
        if head != chosen:
            others += math.exp(lesser(scores[head] - scores[chosen], 100.0))
    return bounded(-math.log(others))


@inline
def odds_of(task: Task, scores: Floats, heads: int, chosen: int) -> float:
    if task.many:
        return odds_among(scores, heads, chosen)
    return bounded(scores[0] * (2.0 * chosen - 1.0))


@inline
def choose(task: Task, scores: Floats, heads: int) -> int:
    if not task.many:
        return int(bounded(scores[0]) >= task.cut)
    refused = -1
    if task.cut != 0 and 0 <= task.positive < heads:
        if odds_among(scores, heads, task.positive) >= task.cut or heads == 1:
            return task.positive
        refused = task.positive
    return best_of(scores, heads, refused)
