"""Collects the members' opinions on a row, and has them learn it."""

import math
from typing import NamedTuple

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, part, widened
from dogvane.jit.lanes import WIDTH
from dogvane.rules.forest import boosting, neighbours, score_angle, trees
from dogvane.rules.forest.stack import (
    BOOSTED,
    LINEAR,
    OPINIONS,
    RANKED,
    RECENT_SHARP,
    RECENT_TREES,
    SHARP,
    TREES,
    USUAL,
)
from dogvane.rules.forest.window import (
    MOST_ROWS,
    NO_CUT,
    Window,
    measure_columns,
    new_window,
    position_of,
    recentre,
)

LINEAR_PART = 0.5
"""Boosting starts so far along the way from a class's usual log-odds to those of `auto`."""
_LARGEST_OPINION = 12.0
_SMOOTHING = 0.1
"""Shared among the classes and added to each one's share of a vote, so that none is impossible."""


class Members(NamedTuple):
    """All of the stack's members but `auto`."""

    window: Window
    trees: trees.Trees
    nearest: neighbours.Nearest
    boosted: boosting.Boosted
    angle: score_angle.TreeAngle
    batch_trees: boosting.Grove
    """Those of the last refit, if any."""
    totals: Floats
    """The weight that each class has had, fading as the window does."""
    votes: Floats
    """[WIDTH, classes]: each member's findings. Not state."""


def new_members(rows: int, columns: int, heads: int, slots: int) -> Members:
    classes = max(heads, 2)
    return Members(
        window=new_window(rows, columns, slots),
        trees=trees.new_trees(rows, classes),
        nearest=neighbours.new_nearest(),
        boosted=boosting.new_boosted(rows, heads),
        angle=score_angle.new_tree_angle(heads),
        batch_trees=boosting.new_grove(0),
        totals=np.zeros(classes),
        votes=np.zeros((WIDTH, classes)),
    )


@inline
def _bounded(opinion: float) -> float:
    return max(min(opinion, _LARGEST_OPINION), -_LARGEST_OPINION)


@inline
def _logit(p: float) -> float:
    return math.log((p + 1e-5) / (1 + 1e-5 - p))


@inline
def _to_shares(votes: Floats, classes: int) -> None:
    mass = 1e-300
    for label in range(classes):
        mass += votes[label]
    for label in range(classes):
        votes[label] /= mass


@inline
def collect_opinions(
    members: Members, linear: Floats, many: bool, steady: bool, marks: Floats
) -> None:
    """Put the opinions in `marks`, given the scores of `auto` for the heads that it has."""
    window, votes, heads = members.window, members.votes, len(marks)
    classes, top = heads if many else 2, -math.inf
    for head in range(heads):
        top = max(top, linear[head])
    for label in range(classes):
        for member in range(WIDTH):
            votes[member, label] = 0.0
        votes[USUAL, label] = members.totals[label] + 1.0
        votes[LINEAR, label] = math.exp(linear[label] - top) if many else 0.0
    trees.vote(members.trees, window, votes[TREES][:classes], votes[RECENT_TREES][:classes])
    ranked = votes[RANKED][:classes]
    neighbours.vote(members.nearest, window, ranked, votes[SHARP], votes[RECENT_SHARP])
    for member in range(WIDTH):
        _to_shares(votes[member], classes)

    smoothing = _SMOOTHING / max(classes, 1)
    unheard, boost = math.log(smoothing), 0.0
    grove, reached = members.boosted.grove, members.boosted.reached
    for head in range(heads - 1, -1, -1):
        own = marks[head][OPINIONS:]
        odds = _logit(votes[LINEAR, head]) if many else _bounded(linear[head])
        usual = _logit(votes[USUAL, head if many else 1])
        mirrored = heads == 2 and head == 0
        boost = -boost if mirrored else boosting.margin_of(grove, head, window.row, reached)
        margin = usual + LINEAR_PART * (odds - usual) + boost
        votes[BOOSTED, head] = margin
        own[LINEAR], own[BOOSTED], own[USUAL] = odds, _bounded(margin), usual
        if many:
            own[LINEAR] = _bounded(linear[head] - top)
            own[BOOSTED] = -math.log1p(math.exp(-own[BOOSTED]))
        for member in range(TREES, WIDTH):
            if steady and member >= RECENT_TREES:
                own[member] = 0.0
            elif many:
                share = votes[member, head]
                own[member] = math.log(share + smoothing) if share else unheard
            else:
                own[member] = math.log(
                    (votes[member, 1] + smoothing) / (votes[member, 0] + smoothing)
                )


@part
def _move_cuts(members: Members, column: int, move: float) -> None:
    """Keep every tree's cuts where they were, after a column's origin has moved."""
    for tree in range(trees.TREES):
        for node in members.trees.nodes[tree, : members.trees.plan[tree, trees.SIZE]]:
            if node.column == column and node.cut < NO_CUT:
                node.cut -= move
    for grove in (members.boosted.grove, members.angle.frozen, members.batch_trees):
        for head in range(len(grove.cuts)):
            for tree in range(boosting.TREES):
                columns, cuts = grove.columns[head, tree], grove.cuts[head, tree]
                for at in range(boosting.LEAVES):
                    cuts[at] -= move if columns[at] == column and cuts[at] < NO_CUT else 0.0


@inline
def learn_newest_row(members: Members, known: int, heads: int, many: bool) -> None:
    """Learn the window's newest row, on which `known` heads have just given their opinions."""
    window, boosted, counters = members.window, members.boosted, members.window.counters[0]
    position, classes = position_of(window, widened(0)), widened(heads if many else 2)
    for head in range(known):
        boosted.margins[head, position] = members.votes[BOOSTED, head]
    for label in range(classes):
        members.totals[label] *= 1 - 1 / MOST_ROWS
    members.totals[window.labels[position]] += window.weights[position]
    trees.grow(members.trees, window, classes)
    if counters.rows >= boosted.schedule[boosting.REFIT_AT] and counters.width:
        boosting.refit(boosted, window, heads, many)
    if counters.rows >= counters.survey_at:
        for column in range(counters.width):
            move = recentre(window, column)
            if move:
                _move_cuts(members, column, move)
        measure_columns(window)
