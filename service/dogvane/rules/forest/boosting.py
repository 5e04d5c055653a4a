"""Gradient boosting that never ends: each head's trees are fitted again, one at a time, in turn.

Every row of the window keeps its margin, the sum of a starting guess and of all the trees. To refit
a tree, its part is taken out of the margins and a Newton step on the logistic loss takes its place.
With many classes, each head sets its own class against the rest.

A tree is complete, and numbered as a heap: node 1 is the root, and node n has 2n and 2n + 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.jit.compiling import inline, part, unsigned, widened
from dogvane.jit.lanes import WIDTH, each, lane, load, where
from dogvane.rules.forest.window import Positions, Singles, Window, draw, filled

TREES, DEPTH = 32, 6
LEAVES = 1 << DEPTH
NO_CUT = 2.0**127
ABSENT_MARGIN = -4.0
"""Of the rows that came before a head's class did."""
LARGEST_LEAF = 4.0
_TURN, REFIT_AT, _CLEARED_AT = range(3)

_RATE = 0.4
_PENALTY = 6.0
_LEAST_CURVE = 0.1
_LEAST_SPLIT = 8
_SAMPLED = 2048
_LONGEST_REST = 256
_PULL, _CURVE, _SAMPLED_PULL, _SAMPLED_CURVE = range(4)


class Boosted(NamedTuple):
    columns: NDArray[np.uint8]
    """[heads, TREES, LEAVES], as are the next two."""
    cuts: Singles
    leaves: Singles
    margins: Singles
    """[heads, positions]."""
    schedule: NDArray[np.int64]
    reached: NDArray[np.uint8]
    """Each row's node in the tree in hand. This and the rest are not state."""
    slopes: Singles
    """[positions, 4]: the loss's two derivatives, then the same weighed up for the sample."""
    sample: Positions
    spare: Positions
    bounds: NDArray[np.int64]
    """[nodes, 2]: where each node's rows start and end in `sample`."""
    sums: Floats
    tried: Floats


def new_boosted(rows: int, heads: int) -> Boosted:
    shape = (heads, TREES, LEAVES)
    return Boosted(
        columns=np.zeros(shape, np.uint8),
        cuts=np.full(shape, NO_CUT, np.float32),
        leaves=np.zeros(shape, np.float32),
        margins=np.full((heads, rows), ABSENT_MARGIN, np.float32),
        schedule=np.array([0, 16, 0], np.int64),
        reached=np.zeros(rows, np.uint8),
        slopes=np.zeros((rows, 4), np.float32),
        sample=np.zeros(rows, np.uint16),
        spare=np.zeros(rows, np.uint16),
        bounds=np.zeros((2 * LEAVES, 2), np.int64),
        sums=np.zeros((LEAVES, 2)),
        tried=np.zeros(WIDTH),
    )


def clear(boosted: Boosted, rows: int, usual_odds: Floats) -> None:
    """Start again from each head's usual log-odds."""
    boosted.columns[:], boosted.cuts[:], boosted.leaves[:] = 0, NO_CUT, 0.0
    boosted.margins[: len(usual_odds)] = usual_odds[:, None]
    boosted.schedule[:] = 0, rows, rows


@inline
def margin_of(boosted: Boosted, head: int, row: Singles) -> float:
    columns, cuts, nodes = boosted.columns[head], boosted.cuts[head], boosted.reached
    for tree in range(TREES):
        nodes[tree] = 1
    for _ in range(DEPTH):
        for tree in range(TREES):
            node = nodes[tree]
            nodes[tree] = 2 * node + (row[columns[tree, node]] > cuts[tree, node])
    margin = 0.0
    for tree in range(TREES):
        margin += boosted.leaves[head, tree, unsigned(nodes[tree] - LEAVES)]
    return margin


@part
def _route(
    columns: NDArray[np.uint8], cuts: Singles, values: Singles, reached: NDArray[np.uint8]
) -> None:
    """Find each row's leaf."""
    for position in range(len(reached)):
        reached[position] = 1
    for _ in range(DEPTH):
        for position in range(len(reached)):
            node = reached[position]
            reached[position] = 2 * node + (values[columns[node], position] > cuts[node])


@part
def _best_cut(boosted: Boosted, window: Window, sample: Positions) -> tuple[int, float]:
    """Try eight cuts at once in each of some columns."""
    slopes, counters, width = boosted.slopes, window.counters, window.counters[0].width
    pull, curve = 0.0, 0.0
    for position in sample:
        pull += slopes[position, _SAMPLED_PULL]
        curve += slopes[position, _SAMPLED_CURVE]
    best, best_column, best_cut = pull * pull / (curve + _PENALTY), 0, NO_CUT
    tries = min(width, int(4 * math.sqrt(width))) if len(sample) >= _LEAST_SPLIT else 0
    for attempt in range(tries):
        column = attempt if tries == width else widened(draw(counters, width))
        values = window.values[column]
        for k in range(WIDTH):
            boosted.tried[k] = values[sample[draw(counters, len(sample))]]
        cuts, pulls, curves = load(boosted.tried, 0), each(0.0), each(0.0)
        for position in sample:
            above = cuts < values[position]
            pulls += where(above, slopes[position, _SAMPLED_PULL], 0.0)
            curves += where(above, slopes[position, _SAMPLED_CURVE], 0.0)
        other_pulls, other_curves = pull - pulls, curve - curves
        gains = pulls * pulls / (curves + _PENALTY)
        gains += other_pulls * other_pulls / (other_curves + _PENALTY)
        gains = where((curves > _LEAST_CURVE) & (other_curves > _LEAST_CURVE), gains, 0.0)
        for k in range(WIDTH):
            if lane(gains, k) > best:
                best, best_column, best_cut = lane(gains, k), column, boosted.tried[k]
    return best_column, best_cut


@inline
def _note_slopes(boosted: Boosted, window: Window, margins: Singles, label: int) -> float:
    """Gives the sum of the pulls' sizes."""
    total = 0.0
    for position in range(len(margins)):
        p, weight = 1 / (1 + math.exp(np.float32(-margins[position]))), window.weights[position]
        pull = weight * ((window.labels[position] == label) - p)
        boosted.slopes[position, _PULL] = pull
        boosted.slopes[position, _CURVE] = weight * p * (1 - p)
        total += abs(pull)
    return total


@inline
def _draw_sample(boosted: Boosted, window: Window, count: int, total: float) -> int:
    """Take rows with a chance in proportion to their pull, and weigh them up to match.

    So the rows of a rare class are all there, and few of those that are already well known.
    """
    slopes, size, owed = boosted.slopes, 0, draw(window.counters, 4096) / 4096
    for position in range(count):
        chance = min(abs(slopes[position, _PULL]) * (_SAMPLED / (total + 1e-30)), 1.0)
        owed += chance
        if owed >= 1:
            boosted.sample[size] = position
            size, owed = size + 1, owed - 1
            slopes[position, _SAMPLED_PULL] = slopes[position, _PULL] / chance
            slopes[position, _SAMPLED_CURVE] = slopes[position, _CURVE] / chance
    return size


@inline
def _shape(boosted: Boosted, window: Window, head: int, tree: int, size: int) -> None:
    """Choose a tree's cuts on the sample, from the root down."""
    bounds, sample = boosted.bounds, boosted.sample
    bounds[1, 0], bounds[1, 1] = 0, size
    for node in range(1, LEAVES):
        start, end = bounds[node, 0], bounds[node, 1]
        column, cut = _best_cut(boosted, window, sample[start:end])
        boosted.columns[head, tree, node], boosted.cuts[head, tree, node] = column, cut
        middle, moved = start, 0
        for position in sample[start:end]:
            above = window.values[column, position] > cut
            sample[unsigned(middle)] = boosted.spare[unsigned(moved)] = position
            middle, moved = middle + (not above), moved + above
        for i in range(moved):
            sample[middle + i] = boosted.spare[i]
        bounds[2 * node, 0], bounds[2 * node, 1] = start, middle
        bounds[2 * node + 1, 0], bounds[2 * node + 1, 1] = middle, end


@part
def refit(boosted: Boosted, window: Window, heads: int, many: bool) -> None:
    """Fit the tree whose turn it is, and say when the next is due."""
    rows, schedule, sums = window.counters[0].rows, boosted.schedule, boosted.sums
    head, tree = schedule[_TURN] % heads, schedule[_TURN] // heads % TREES
    schedule[_TURN] += 1
    # While they are young, a head's trees are all refitted each time the rows about treble.
    rest = min((rows - schedule[_CLEARED_AT]) // TREES, _LONGEST_REST)
    schedule[REFIT_AT] = rows + max(rest // min(heads, 3), 4)
    count, label = filled(window), head if many else 1
    columns, cuts = boosted.columns[head, tree], boosted.cuts[head, tree]
    leaves, margins = boosted.leaves[head, tree], boosted.margins[head, :count]
    reached = boosted.reached[:count]

    _route(columns, cuts, window.values, reached)
    for position in range(count):
        margins[position] -= leaves[unsigned(reached[position] - LEAVES)]
    total = _note_slopes(boosted, window, margins, label)
    _shape(boosted, window, head, tree, _draw_sample(boosted, window, count, total))

    # The leaves are fitted on all the rows, most of which had no part in choosing the cuts.
    _route(columns, cuts, window.values, reached)
    for leaf in range(LEAVES):
        sums[leaf, _PULL], sums[leaf, _CURVE] = 0.0, _PENALTY
    for position in range(count):
        leaf = unsigned(reached[position] - LEAVES)
        sums[leaf, _PULL] += boosted.slopes[position, _PULL]
        sums[leaf, _CURVE] += boosted.slopes[position, _CURVE]
    for leaf in range(LEAVES):
        step = _RATE * sums[leaf, _PULL] / sums[leaf, _CURVE]
        leaves[leaf] = max(min(step, LARGEST_LEAF), -LARGEST_LEAF)
    for position in range(count):
        margins[position] += leaves[unsigned(reached[position] - LEAVES)]
