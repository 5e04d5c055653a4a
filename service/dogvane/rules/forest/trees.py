"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) over the rows of the window.

A split is the best of a few random cuts by Gini impurity. A class's vote is its share of the newest
rows in a leaf, summed over the trees.

A leaf is a list of rows, newest first, so it is always current and costs nothing for each class.
It is split as soon as it is large enough and mixed. In turn, each tree is cut back to one leaf of
all its rows and split again, so that its top splits do not rest on the first few rows.

The first LASTING trees reach over the whole window, and the others over the newest rows only.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Record, Singles
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.jit.lanes import WIDTH, each, load, total
from dogvane.rules.forest.window import (
    GAIN,
    MOST_ROWS,
    NO_CUT,
    Positions,
    Window,
    draw,
    filled,
    position_of,
)

LASTING, TREES = WIDTH, 10
RECENT_ROWS = 1024

NODE = np.dtype(
    [
        ("cut", np.float32),
        ("newest", np.uint32),
        ("child", np.uint16),
        ("wait", np.uint16),
        ("column", np.uint8),
    ],
    align=True,
)
"""Rows above the `cut` go to `child` + 1. A leaf is its own child, and has NO_CUT and the number
of its `newest` row, modulo 2³². It takes `wait` more rows before a split is tried; at 0, it waits
for a second label."""

SIZE, REGROW_AT, PLAN_COLUMNS = range(3)

_LEAST_SPLIT = 20
_VOTERS = 10
_SAMPLED = 16
"""A split is chosen on at most so many rows of each class."""
_CHANCE_GAIN = 2.0
"""About what the best of a few splits on noise would win."""
_FIRST, _NEXT, _STRIDE, _SKIP, _TALLY_ROWS = range(5)


class Trees(NamedTuple):
    nodes: Record
    """[TREES, nodes]. A child comes after its parent."""
    gaps: NDArray[np.uint16]
    """[TREES, positions]: how much further back the next row of the same leaf is, or 0."""
    plan: NDArray[np.int64]
    """[TREES, PLAN_COLUMNS]."""
    leaves: NDArray[np.int64]
    """Where the row in hand fell. This and the rest are not state."""
    backs: NDArray[np.int64]
    counts: Floats
    gathered: Positions
    sample: Positions
    tally: NDArray[np.int64]


def new_trees(rows: int, classes: int) -> Trees:
    plan = np.ones((TREES, PLAN_COLUMNS), np.int64)
    # Each tree's age at a regrowth is a fixed multiple of the last, so these keep them out of step.
    plan[:LASTING, REGROW_AT] = 32 * 8 ** (np.arange(LASTING) / LASTING)
    plan[LASTING:, REGROW_AT] = 32 * 8 ** (np.arange(TREES - LASTING) / (TREES - LASTING))
    nodes = np.zeros((TREES, rows // 2 + 1), NODE)
    nodes["cut"][:, 0] = NO_CUT
    return Trees(
        nodes=nodes,
        gaps=np.zeros((TREES, rows), np.uint16),
        plan=plan,
        leaves=np.zeros(TREES, np.int64),
        backs=np.zeros(TREES, np.int64),
        counts=np.zeros((classes, 2 * WIDTH)),
        gathered=np.zeros(rows, np.uint16),
        sample=np.zeros(rows, np.uint16),
        tally=np.zeros((classes, _TALLY_ROWS), np.int64),
    )


def clear(trees: Trees, rows: int) -> None:
    """Leave each tree one empty leaf, to be grown again with the next row."""
    trees.nodes[:, 0] = (NO_CUT, rows & 0xFFFF_FFFF, 0, 0, 0)
    trees.plan[:, SIZE] = 1
    trees.plan[:, REGROW_AT] = rows


@inline
def _reach(window: Window, tree: int) -> int:
    return filled(window) if tree < LASTING else min(filled(window), RECENT_ROWS)


@inline
def _back(rows: int, newest: int) -> int:
    return (rows - 1 - newest) & 0xFFFF_FFFF


@inline
def _descend(trees: Trees, row: Singles) -> None:
    """A level of all the trees at a time, so that no step waits for the one before it."""
    leaves, before, after = trees.leaves, -1, 0
    for tree in range(TREES):
        leaves[tree] = 0
    while after != before:
        before, after = after, 0
        for tree in range(TREES):
            node = trees.nodes[tree, unsigned(leaves[tree])]
            leaves[tree] = child = widened(node.child) + (row[node.column] > node.cut)
            after += child


@part
def vote(trees: Trees, window: Window, lasting: Floats, recent: Floats) -> None:
    """Give each class its share of the newest rows in the leaves where the row in hand falls."""
    rows, backs, counts = window.counters[0].rows, trees.backs, trees.counts
    reach, last = filled(window), len(window.labels) - 1
    _descend(trees, window.row)
    for tree in range(TREES):
        backs[tree] = _back(rows, trees.nodes[tree, unsigned(trees.leaves[tree])].newest)
    for label in range(len(lasting)):
        for tree in range(2 * WIDTH):
            counts[label, tree] = 0.0
    # A list that has ended is walked on, for nothing: that costs less than a mispredicted branch.
    for _ in range(_VOTERS):
        for tree in range(TREES):
            position = unsigned(rows - 1 - backs[tree] & last)
            inside = backs[tree] < (reach if tree < LASTING else min(reach, RECENT_ROWS))
            counts[window.labels[position], tree] += window.weights[position] * inside
            backs[tree] += (widened(trees.gaps[tree, position]) - 1 & 0xFFFF) + 1
    _share_out(counts, widened(0), lasting)
    _share_out(counts, widened(LASTING), recent)


@part
def _share_out(counts: Floats, first: int, votes: Floats) -> None:
    mass = each(0.5)
    for label in range(len(votes)):
        mass += load(counts, (label, first))
    share = 1.0 / mass
    for label in range(len(votes)):
        votes[label] = total(load(counts, (label, first)) * share)


@inline
def _sample(trees: Trees, window: Window, count: int, classes: int) -> int:
    """Sort an even sample of the gathered rows by class, so that a rare class keeps all of its."""
    tally, size = trees.tally, 0
    for label in range(classes):
        found = tally[label, _NEXT]
        stride = 1 + found // _SAMPLED
        tally[label, _FIRST] = tally[label, _NEXT] = size
        tally[label, _STRIDE], tally[label, _SKIP] = stride, 0
        size += (found + stride - 1) // stride if stride > 1 else found
    for i in range(count):
        own = tally[window.labels[trees.gathered[i]]]
        if own[_SKIP] == 0:
            trees.sample[unsigned(own[_NEXT])] = trees.gathered[i]
            own[_NEXT], own[_SKIP] = own[_NEXT] + 1, own[_STRIDE]
        own[_SKIP] -= 1
    return size


@inline
def _purity(trees: Trees, values: Singles, cut: np.float32, classes: int) -> float:
    """Σ count² / total over the classes on both sides of a cut: the higher, the lower Gini's."""
    above, below, above_squares, below_squares = 0, 0, 0, 0
    for label in range(classes):
        first, end, over = trees.tally[label, _FIRST], trees.tally[label, _NEXT], 0
        for i in range(first, end):
            over += values[trees.sample[unsigned(i)]] > cut
        stride = trees.tally[label, _STRIDE]
        over, under = over * stride, (end - first - over) * stride
        above, above_squares = above + over, above_squares + over * over
        below, below_squares = below + under, below_squares + under * under
    return above_squares / max(above, 1) + below_squares / max(below, 1)


@inline
def _choose_cut(trees: Trees, window: Window, size: int, classes: int) -> tuple[int, float]:
    """The best of a few cuts, each between two rows of different classes; or column −1."""
    counters, sample = window.counters, trees.sample
    width = counters[0].width
    wanted = max(2, int(1.5 * math.sqrt(width) + 0.5))
    best, best_column, best_cut, tried = 0.0, -1, 0.0, 0
    for _ in range(4 * wanted if width else 0):
        column, one = widened(draw(counters, width)), sample[draw(counters, size)]
        values, own = window.values[column], trees.tally[window.labels[one]]
        other = widened(draw(counters, size - (own[_NEXT] - own[_FIRST])))
        other += own[_NEXT] - own[_FIRST] if other >= own[_FIRST] else 0
        for _ in range(min(size, 16)):
            if values[sample[other]] != values[one]:
                break
            other = other + 1 if other + 1 < size else 0
        low = min(values[one], values[sample[other]])
        high = max(values[one], values[sample[other]])
        cut = np.float32(low + (high - low) * (draw(counters, 4096) / 4096))
        if not low <= cut < high:
            continue
        purity = _purity(trees, values, cut, classes)
        if purity > best:
            best, best_column, best_cut = purity, column, float(cut)
        tried += 1
        if tried == wanted:
            break
    if best_column >= 0:
        unsplit = _purity(trees, window.values[best_column], np.float32(math.inf), classes)
        window.profile[GAIN, best_column] += max(best - unsplit - _CHANCE_GAIN, 0.0)
    return best_column, best_cut


@inline
def _split(trees: Trees, window: Window, tree: int, at: int, classes: int) -> None:
    rows, nodes, gaps = window.counters[0].rows, trees.nodes[tree], trees.gaps[tree]
    node, reach, gathered = nodes[at], _reach(window, tree), trees.gathered
    for label in range(classes):
        trees.tally[label, _NEXT] = 0
    back, count = _back(rows, node.newest), 0
    while back < reach:
        position = position_of(window, back)
        if window.weights[position] > 0:
            gathered[unsigned(count)] = position
            trees.tally[window.labels[position], _NEXT] += 1
            count += 1
        back += gaps[position] or MOST_ROWS
    # Rows that no cut can part are tried ever more seldom, so their cost stays linear.
    node.wait = _LEAST_SPLIT - count if count < _LEAST_SPLIT else 1 + count // 4
    child = trees.plan[tree, SIZE]
    if count < _LEAST_SPLIT or child + 1 > reach // 2:
        return
    if trees.tally[window.labels[gathered[0]], _NEXT] == count:
        node.wait = 0
        return
    column, cut = _choose_cut(trees, window, _sample(trees, window, count, classes), classes)
    if column < 0:
        return
    values, below, above = window.values[column], MOST_ROWS, MOST_ROWS
    for i in range(count - 1, -1, -1):
        position = gathered[unsigned(i)]
        back, over = (rows - 1 - position) & (len(gaps) - 1), values[position] > cut
        older = above if over else below
        gaps[position] = older - back if older < MOST_ROWS else 0
        below, above = below if over else back, back if over else above
    node.column, node.cut, node.child = column, cut, child
    _make_leaf(nodes, child, rows - 1 - below)
    _make_leaf(nodes, child + 1, rows - 1 - above)
    trees.plan[tree, SIZE] += 2


@inline
def _make_leaf(nodes: Record, at: int, newest: int) -> None:
    leaf = nodes[at]
    leaf.newest, leaf.cut, leaf.child, leaf.wait, leaf.column = newest, NO_CUT, at, 0, 0


@part
def grow(trees: Trees, window: Window, classes: int) -> None:
    """Take in the row that was last voted on, which is now the window's newest."""
    rows = window.counters[0].rows
    position = position_of(window, widened(0))
    label = window.labels[position]
    for tree in range(TREES):
        at, reach, plan = trees.leaves[tree], _reach(window, tree), trees.plan[tree]
        leaf = trees.nodes[tree, at]
        gap = _back(rows, leaf.newest)
        trees.gaps[tree, position], leaf.newest = gap if gap < reach else 0, rows - 1
        if leaf.wait:
            leaf.wait -= 1
            due = leaf.wait == 0
        else:
            before = window.labels[position_of(window, gap)] if gap < reach else label
            due = before != label
        if rows >= plan[REGROW_AT]:
            life = min(7 * rows, 4 * (MOST_ROWS if tree < LASTING else RECENT_ROWS))
            plan[REGROW_AT] = rows + life
            plan[SIZE], at, due = 1, widened(0), True
            _make_leaf(trees.nodes[tree], at, rows - 1)
            for back in range(reach):
                trees.gaps[tree, position_of(window, back)] = 1
        # Breadth first, so that a tree that runs out of nodes is even.
        following = plan[SIZE]
        while due:
            _split(trees, window, tree, at, classes)
            at, due, following = following, following < plan[SIZE], following + 1
