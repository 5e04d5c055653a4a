"""Gradient boosting (Friedman, 2001) that never ends: the trees are fitted again, one at a time.

Every row of the window keeps its margin, the sum of a starting guess and of all the trees. To refit
a tree, its part is taken out of the margins and a Newton step on the logistic loss takes its place.
With G and H the sums of the loss's two derivatives, as in XGBoost (Chen and Guestrin, 2016):

    a split maximizes Σ G² / (H + λ) over its sides        a leaf is rate · G / (H + λ)

With many classes, each head sets its own class against the rest. A tree is complete, and numbered
as a heap: node 1 is the root, and node n has the children 2n and 2n + 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Singles
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.jit.lanes import LANE, WIDTH, Lanes, any_of, each, lane, least, load, store, where
from dogvane.rules.forest.window import MISSING, NO_CUT, Positions, Window, draw, filled

TREES, DEPTH = 32, 6
LEAVES = 1 << DEPTH
ABSENT_MARGIN = -4.0
"""Of the rows that came before a head's class did."""
LARGEST_LEAF = 4.0
_TURN, REFIT_AT, CLEARED_AT = range(3)

_RATE = 0.4
_PENALTY = 6.0
_LEAST_HESSIAN = 0.1
_LEAST_SPLIT = 8
_SAMPLED = 2048
_REFITS, _LONGEST_REST = 36, 256
"""A head's refits while the rows grow e-fold, and the most rows between two."""
_NO_GAP = -MISSING / 2
"""Only a missing value is so far from another."""
_GRADIENT, _HESSIAN = range(2)
_START, _END = range(2)


class Grove(NamedTuple):
    """Each is [heads, TREES, LEAVES]."""

    columns: NDArray[np.uint8]
    cuts: Singles
    leaves: Singles


class Boosted(NamedTuple):
    grove: Grove
    margins: Singles
    """[heads, positions]."""
    schedule: NDArray[np.int64]
    reached: NDArray[np.uint8]
    """Each row's node in the tree in hand. This and the rest are not state."""
    derivatives: Singles
    """[positions, 2]: the loss's two derivatives."""
    sampled: Floats
    """The same, weighed up for the sample."""
    sample: Positions
    spare: Positions
    bounds: NDArray[np.int64]
    """[nodes, 2]: where each node's rows start and end in `sample`."""
    sums: Floats
    tried: Singles


def new_grove(heads: int) -> Grove:
    shape = (heads, TREES, LEAVES)
    return Grove(
        np.zeros(shape, np.uint8), np.full(shape, NO_CUT, np.float32), np.zeros(shape, np.float32)
    )


def new_boosted(rows: int, heads: int) -> Boosted:
    return Boosted(
        grove=new_grove(heads),
        margins=np.full((heads, rows), ABSENT_MARGIN, np.float32),
        schedule=np.array([0, 16, 0], np.int64),
        reached=np.zeros(rows, np.uint8),
        derivatives=np.zeros((rows, 2), np.float32),
        sampled=np.zeros((rows, 2)),
        sample=np.zeros(rows, np.uint16),
        spare=np.zeros(rows, np.uint16),
        bounds=np.zeros((2 * LEAVES, 2), np.int64),
        sums=np.zeros((LEAVES, 2)),
        tried=np.zeros(WIDTH, np.float32),
    )


def erase_trees(grove: Grove, first_head: int) -> None:
    grove.columns[first_head:], grove.cuts[first_head:], grove.leaves[first_head:] = 0, NO_CUT, 0.0


def clear(boosted: Boosted, rows: int, usual_odds: Floats) -> None:
    """Start again from each head's usual log-odds."""
    erase_trees(boosted.grove, 0)
    boosted.margins[: len(usual_odds)] = usual_odds[:, None]
    boosted.schedule[:] = 0, rows, rows


@part
def margin_of(grove: Grove, head: int, row: Singles, nodes: NDArray[np.uint8]) -> float:
    """The sum of a head's trees for one row. `nodes` is scratch space."""
    columns, cuts = grove.columns[head], grove.cuts[head]
    for tree in range(TREES):
        nodes[tree] = 1
    for _ in range(DEPTH):
        for tree in range(TREES):
            node = nodes[tree]
            nodes[tree] = 2 * node + (row[columns[tree, node]] > cuts[tree, node])
    margin = 0.0
    for tree in range(TREES):
        margin += grove.leaves[head, tree, unsigned(nodes[tree] - LEAVES)]
    return margin


@part
def _route(
    columns: NDArray[np.uint8], cuts: Singles, values: Singles, reached: NDArray[np.uint8]
) -> None:
    """Find each row's leaf."""
    first, cut = values[columns[1]], cuts[1]
    for position in range(len(reached)):
        reached[position] = 2 + (first[position] > cut)
    for _ in range(DEPTH - 1):
        for position in range(len(reached)):
            node = reached[position]
            reached[position] = 2 * node + (values[columns[node], position] > cuts[node])


@inline
def _gains(
    sampled: Floats, sample: Positions, values: Singles, cuts: Lanes, sums: tuple[float, float]
) -> Lanes:
    gradients, hessians = each(0.0), each(0.0)
    for position in sample:
        above = cuts < values[position]
        gradients = where(above, gradients + sampled[position, _GRADIENT], gradients)
        hessians = where(above, hessians + sampled[position, _HESSIAN], hessians)
    other_gradients, other_hessians = sums[_GRADIENT] - gradients, sums[_HESSIAN] - hessians
    gains = gradients * gradients / (hessians + _PENALTY)
    gains += other_gradients * other_gradients / (other_hessians + _PENALTY)
    return where((hessians > _LEAST_HESSIAN) & (other_hessians > _LEAST_HESSIAN), gains, 0.0)


@inline
def _closer(cuts: Lanes, best: float) -> Lanes:
    """Eight cuts between those on either side of the best."""
    down = least(where(cuts < best, best - cuts, NO_CUT))
    up = least(where(cuts > best, cuts - best, NO_CUT))
    if min(down, up) > _NO_GAP:
        return each(best)
    down, up = down if down < _NO_GAP else up, up if up < _NO_GAP else down
    return best - down + (load(LANE, 0) + 1.0) * ((down + up) / (WIDTH + 1))


@part
def _best_cut(boosted: Boosted, window: Window, sample: Positions) -> tuple[int, float]:
    """Try eight cuts at once in each of some columns, then eight more near the best."""
    sampled, counters, width = boosted.sampled, window.counters, window.counters[0].width
    gradient, hessian, tried = 0.0, 0.0, boosted.tried
    for position in sample:
        gradient += sampled[position, _GRADIENT]
        hessian += sampled[position, _HESSIAN]
    best, best_column, best_cut = gradient * gradient / (hessian + _PENALTY), 0, NO_CUT
    tries, near = min(width, int(4 * math.sqrt(width))), each(0.0)
    for attempt in range(tries + 1):
        if attempt < tries:
            column = attempt if tries == width else widened(draw(counters, width))
            first = widened(draw(counters, len(sample)))
            for k in range(WIDTH):
                tried[k] = window.values[
                    column, sample[unsigned((first + k * len(sample)) // WIDTH)]
                ]
        elif best_cut < NO_CUT:
            column = best_column
            store(tried, 0, _closer(near, best_cut))
        else:
            break
        cuts = load(tried, 0)
        gains = _gains(sampled, sample, window.values[column], cuts, (gradient, hessian))
        if any_of(gains > best):
            for k in range(WIDTH):
                if lane(gains, k) > best:
                    best, best_column, best_cut, near = lane(gains, k), column, lane(cuts, k), cuts
    return best_column, best_cut


@inline
def _find_derivatives(boosted: Boosted, window: Window, margins: Singles, label: int) -> float:
    """Fill `derivatives`, and return the sum of the gradients' sizes."""
    total = 0.0
    for position in range(len(margins)):
        p, weight = 1 / (1 + math.exp(np.float32(-margins[position]))), window.weights[position]
        gradient = weight * ((window.labels[position] == label) - p)
        boosted.derivatives[position, _GRADIENT] = gradient
        boosted.derivatives[position, _HESSIAN] = weight * p * (1 - p)
        total += abs(gradient)
    return total


@inline
def _draw_sample(boosted: Boosted, window: Window, count: int, total: float) -> int:
    """Sample rows in proportion to their gradients, and weight them up to keep the sums unbiased.

    The sample then has all the rows of a rare class, and few of those that are predicted well.
    """
    derivatives, size, owed = boosted.derivatives, 0, draw(window.counters, 4096) / 4096
    for position in range(count):
        chance = min(abs(derivatives[position, _GRADIENT]) * (_SAMPLED / (total + 1e-30)), 1.0)
        owed += chance
        if owed >= 1:
            boosted.sample[size] = position
            size, owed = size + 1, owed - 1
            boosted.sampled[position, _GRADIENT] = derivatives[position, _GRADIENT] / chance
            boosted.sampled[position, _HESSIAN] = derivatives[position, _HESSIAN] / chance
    return size


@inline
def _choose_splits(boosted: Boosted, window: Window, head: int, tree: int, size: int) -> None:
    """Choose a tree's cuts on the sample, from the root down."""
    grove, bounds, sample = boosted.grove, boosted.bounds, boosted.sample
    bounds[1, _START], bounds[1, _END] = 0, size
    for node in range(1, LEAVES):
        start, end = bounds[node, _START], bounds[node, _END]
        column, cut = 0, NO_CUT
        if end - start >= _LEAST_SPLIT:
            column, cut = _best_cut(boosted, window, sample[start:end])
        grove.columns[head, tree, node], grove.cuts[head, tree, node] = column, cut
        middle, moved = start, 0
        for position in sample[start:end]:
            above = window.values[column, position] > cut
            sample[unsigned(middle)] = boosted.spare[unsigned(moved)] = position
            middle, moved = middle + (not above), moved + above
        for i in range(moved):
            sample[middle + i] = boosted.spare[i]
        bounds[2 * node, _START], bounds[2 * node, _END] = start, middle
        bounds[2 * node + 1, _START], bounds[2 * node + 1, _END] = middle, end


@part
def copy_trees(source: Grove, head: int, into: Grove, into_head: int, sign: float) -> None:
    for tree in range(TREES):
        for node in range(LEAVES):
            into.columns[into_head, tree, node] = source.columns[head, tree, node]
            into.cuts[into_head, tree, node] = source.cuts[head, tree, node]
            into.leaves[into_head, tree, node] = sign * source.leaves[head, tree, node]


@part
def refit(boosted: Boosted, window: Window, heads: int, many: bool) -> None:
    """Fit the tree whose turn it is, and say when the next is due."""
    rows, schedule, sums = window.counters[0].rows, boosted.schedule, boosted.sums
    fitted = 1 if heads == 2 else heads
    head, tree = heads - 1 - schedule[_TURN] % fitted, schedule[_TURN] // fitted % TREES
    schedule[_TURN] += 1
    rest = min((rows - schedule[CLEARED_AT]) // _REFITS, _LONGEST_REST)
    schedule[REFIT_AT] = rows + max(rest // min(fitted, 3), 4)
    count, label, grove = filled(window), head if many else 1, boosted.grove
    columns, cuts = grove.columns[head, tree], grove.cuts[head, tree]
    leaves, margins = grove.leaves[head, tree], boosted.margins[head, :count]
    reached = boosted.reached[:count]

    _route(columns, cuts, window.values, reached)
    for position in range(count):
        margins[position] -= leaves[unsigned(reached[position] - LEAVES)]
    total = _find_derivatives(boosted, window, margins, label)
    _choose_splits(boosted, window, head, tree, _draw_sample(boosted, window, count, total))

    # The leaves are fitted on all the rows, most of which had no part in choosing the cuts.
    _route(columns, cuts, window.values, reached)
    for leaf in range(LEAVES):
        sums[leaf, _GRADIENT], sums[leaf, _HESSIAN] = 0.0, _PENALTY
    for position in range(count):
        leaf = unsigned(reached[position] - LEAVES)
        sums[leaf, _GRADIENT] += boosted.derivatives[position, _GRADIENT]
        sums[leaf, _HESSIAN] += boosted.derivatives[position, _HESSIAN]
    for leaf in range(LEAVES):
        step = _RATE * sums[leaf, _GRADIENT] / sums[leaf, _HESSIAN]
        leaves[leaf] = max(min(step, LARGEST_LEAF), -LARGEST_LEAF)
    for position in range(count):
        margins[position] += leaves[unsigned(reached[position] - LEAVES)]
    if heads == 2:
        # Only the second is fitted. The first is its mirror image, ready for a third class.
        copy_trees(grove, head, grove, widened(0), -1.0)
        for position in range(count):
            boosted.margins[0, position] = -margins[position]
