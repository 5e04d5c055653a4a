"""What each column adds to a score, by way of the trees and the neighbours.

The row's values are replaced by typical ones, one after another, and then put back in the same
order. A column's share is the mean of the two changes in the score that it caused. So the shares
add up to the whole difference, and two columns that act together split it evenly, as Shapley's do.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.jit.compiling import inline
from dogvane.rules.forest.members import Members, opine
from dogvane.rules.forest.stack import Stack, stacked
from dogvane.rules.forest.window import MISSING, MOST_COLUMNS, RELEVANCE, TYPICAL, Window

EXPLAINED_COLUMNS = 32
"""Each costs two predictions, so only the most relevant get a share."""


class Walk(NamedTuple):
    """Room to explain one row. None of it is state."""

    columns: NDArray[np.int64]
    values: Floats
    shares: Floats


class Asked(NamedTuple):
    """The arguments of `opine`, and the head whose score is to be explained."""

    linear: Floats
    many: bool
    steady: bool
    marks: Floats
    head: int


def new_walk() -> Walk:
    return Walk(np.zeros(EXPLAINED_COLUMNS + 1, np.int64), *np.zeros((2, MOST_COLUMNS)))


@inline
def _choose_columns(walk: Walk, window: Window) -> int:
    """List the most relevant columns in which the row in hand has a value that is not typical."""
    columns, relevance, count = walk.columns, window.profile[RELEVANCE], 0
    for column in range(window.counters[0].width):
        walk.shares[column], value = 0.0, window.row[column]
        if value > MISSING and value != window.profile[TYPICAL, column]:
            at = count
            while at > 0 and relevance[columns[at - 1]] < relevance[column]:
                columns[at] = columns[at - 1]
                at -= 1
            columns[at], count = column, min(count + 1, EXPLAINED_COLUMNS)
    return count


@inline
def _shown_score(stack: Stack, marks: Floats, head: int) -> float:
    """Without what all classes share, which a softmax ignores."""
    common = 0.0
    for other in range(len(marks)):
        common += stacked(stack, marks, other)
    return stacked(stack, marks, head) - (common / len(marks) if len(marks) > 1 else 0.0)


@inline
def walk_to_typical(walk: Walk, members: Members, stack: Stack, asked: Asked) -> None:
    """Fill `walk.shares` for the row in hand. The scores of `auto` stay as they are meanwhile."""
    window = members.window
    count, before = _choose_columns(walk, window), 0.0
    for step in range(-1, 2 * count):
        column = walk.columns[step % max(count, 1)]
        if step >= count:
            window.row[column] = walk.values[column]
        elif step >= 0:
            walk.values[column] = window.row[column]
            window.row[column] = window.profile[TYPICAL, column]
        opine(members, asked.linear, asked.many, asked.steady, asked.marks)
        after = _shown_score(stack, asked.marks, asked.head)
        if step >= 0:
            walk.shares[column] += (after - before if step >= count else before - after) / 2
        before = after
