"""What each column adds to a score, by way of the trees and the neighbours.

The row's values are replaced by usual ones, one after another, and then put back in the same order.
A column's share is the mean of the changes in the score that it caused. So the shares add up to the
whole difference, and two columns that act together split it evenly, as Shapley's do.

A single row of means might lie on a class's edge. So this is done for eight usual rows, which
between them have each column's eight octiles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline
from dogvane.rules.forest.batch_trees import trees_margin
from dogvane.rules.forest.members import Members, collect_opinions
from dogvane.rules.forest.stack import Stack, stacked
from dogvane.rules.forest.window import (
    FEWEST_ROWS,
    MISSING,
    MOST_COLUMNS,
    RELEVANCE,
    Window,
    filled,
    position_of,
)

EXPLAINED_COLUMNS = 16
"""Each costs two predictions for each usual row, so only the most relevant get a share."""
_USUAL_ROWS, _SAMPLED = 8, 256
_OCTILES = np.array([0, 1, 2, 4, 3, 6, 7, 5])
"""0, then the powers of 2 in the field of eight elements. Each column has them from another power
on, so any two of seven neighbours meet equally often in all four pairs of their halves."""


class Walk(NamedTuple):
    """Room to explain one row. None of it is state."""

    columns: NDArray[np.int64]
    values: Floats
    usual: Floats
    """[EXPLAINED_COLUMNS, _SAMPLED]: some of each column's values, in order."""
    shares: Floats


class Asked(NamedTuple):
    """The arguments of `collect_opinions`, and the head whose score is to be explained."""

    linear: Floats
    many: bool
    steady: bool
    marks: Floats
    head: int
    shares: tuple[float, float]
    """Those of the stack and of the batch trees in the score."""


def new_walk() -> Walk:
    return Walk(
        columns=np.zeros(EXPLAINED_COLUMNS + 1, np.int64),
        values=np.zeros(EXPLAINED_COLUMNS),
        usual=np.zeros((EXPLAINED_COLUMNS, _SAMPLED)),
        shares=np.zeros(MOST_COLUMNS),
    )


@inline
def _choose_columns(walk: Walk, window: Window) -> int:
    """List the most relevant columns in which the row in hand has a value."""
    columns, relevance, count = walk.columns, window.profile[RELEVANCE], 0
    for column in range(window.counters[0].width):
        walk.shares[column] = 0.0
        if window.row[column] > MISSING:
            at = count
            while at > 0 and relevance[columns[at - 1]] < relevance[column]:
                columns[at] = columns[at - 1]
                at -= 1
            columns[at], count = column, min(count + 1, EXPLAINED_COLUMNS)
    return count


@inline
def _sample(window: Window, column: int, into: Floats) -> None:
    """Spread over the newest rows, and sorted."""
    reach = min(filled(window), FEWEST_ROWS - 1)
    for count in range(_SAMPLED):
        value, at = window.values[column, position_of(window, count * reach // _SAMPLED)], count
        while at > 0 and into[at - 1] > value:
            into[at] = into[at - 1]
            at -= 1
        into[at] = value


@inline
def _shown_score(members: Members, stack: Stack, asked: Asked) -> float:
    """Without what all classes share, which a softmax ignores."""
    own, common, heads = 0.0, 0.0, len(asked.marks)
    for head in range(heads):
        score = asked.shares[0] * stacked(stack, asked.marks, head)
        if asked.shares[1]:
            score += asked.shares[1] * trees_margin(members, head)
        own, common = score if head == asked.head else own, common + score
    return own - (common / heads if heads > 1 else 0.0)


@inline
def walk_to_usual(walk: Walk, members: Members, stack: Stack, asked: Asked) -> None:
    """Fill `walk.shares` for the row in hand. The scores of `auto` stay as they are meanwhile."""
    window = members.window
    count, before = _choose_columns(walk, window), 0.0
    for rank in range(count):
        walk.values[rank] = window.row[walk.columns[rank]]
        _sample(window, walk.columns[rank], walk.usual[rank])
    for step in range(-1, 2 * count * _USUAL_ROWS):
        leg, rank = step // max(count, 1), step % max(count, 1)
        column, back = walk.columns[rank], leg % 2
        if step >= 0:
            octile = _OCTILES[1 + (leg // 2 + rank) % 7 if leg > 1 else 0]
            usual = walk.usual[rank, (2 * octile + 1) * _SAMPLED // (2 * _USUAL_ROWS)]
            window.row[column] = walk.values[rank] if back else usual
        collect_opinions(members, asked.linear, asked.many, asked.steady, asked.marks)
        after = _shown_score(members, stack, asked)
        if step >= 0:
            walk.shares[column] += (after - before if back else before - after) / (2 * _USUAL_ROWS)
        before = after
