"""How far the part of the score that is not linear has turned, for the score angle.

A frozen copy of the whole forest would double its size, and keep users' rows for ever. So the
boosted trees, which are small, stand for all that the linear member misses.
"""

import math
from typing import NamedTuple

import numpy as np

from dogvane.jit.arrays import Floats, Singles
from dogvane.jit.compiler import inline, part, widened
from dogvane.jit.lanes import LANE, WIDTH, Lanes, each, lane, load, store, where
from dogvane.rules.forest.boosting import (
    CLEARED_AT,
    Boosted,
    Grove,
    copy_trees,
    margin_of,
    new_grove,
)

SAMPLED_ROWS = 4
"""One row in so many is measured, on one head."""
_ONE, _WHOLE, _LINEAR, _LIVE, _FROZEN, _TERMS = range(6)
_FADING = 0.75
_REGROWTH_ROWS = 4096
_TINY = 1e-9


class TreeAngle(NamedTuple):
    frozen: Grove
    products: Floats
    """[heads, terms, WIDTH]: fading sums, over the rows, of each term times each other."""


def new_tree_angle(heads: int) -> TreeAngle:
    return TreeAngle(new_grove(heads), np.zeros((heads, _TERMS, WIDTH)))


@part
def note(
    angle: TreeAngle, boosted: Boosted, row: Singles, head: int, odds: tuple[float, float]
) -> None:
    """`odds` are the log-odds of the head's class: the whole forest's, and the linear one's."""
    (whole, linear), products = odds, angle.products[head]
    live = margin_of(boosted.grove, head, row, boosted.reached)
    frozen = margin_of(angle.frozen, head, row, boosted.reached)
    lanes = load(LANE, 0)
    terms = where(lanes == _ONE, 1.0, where(lanes == _WHOLE, whole, 0.0))
    terms = where(lanes == _LINEAR, linear, where(lanes == _LIVE, live, terms))
    terms = where(lanes == _FROZEN, frozen, terms)
    for term in range(_TERMS):
        store(products, (term, 0), load(products, (term, 0)) + terms * lane(terms, term))


@part
def _covariances(products: Floats, term: int) -> Lanes:
    """Of one term with each, about each head's own means."""
    found = each(0.0)
    for head in range(len(products)):
        mean = products[head, term, _ONE] / (products[head, _ONE, _ONE] + _TINY)
        found += load(products, (head, term, 0)) - load(products, (head, _ONE, 0)) * mean
    return found


@inline
def _compare(products: Floats) -> tuple[float, float]:
    """The trees' share of what they and the linear member explain, and their cosine with the past.

    They get credit only for what the linear member does not explain already.
    """
    linear = _covariances(products, widened(_LINEAR))
    live = _covariances(products, widened(_LIVE))
    frozen = lane(_covariances(products, widened(_FROZEN)), _FROZEN)
    spread = max(lane(linear, _LINEAR), _TINY)
    rest = live - linear * (lane(live, _LINEAR) / spread)
    if min(lane(rest, _LIVE), lane(live, _LIVE), frozen) < _TINY:
        return 0.0, 0.0
    by_line = lane(linear, _WHOLE) ** 2 / spread
    by_trees = lane(rest, _WHOLE) ** 2 / lane(rest, _LIVE)
    cosine = lane(live, _FROZEN) / math.sqrt(lane(live, _LIVE) * frozen)
    return by_trees / (by_line + by_trees + _TINY), max(min(cosine, 1.0), -1.0)


@part
def end_block(
    angle: TreeAngle, boosted: Boosted, heads: int, rows: int, freezing: bool
) -> tuple[float, float]:
    """As `Steps.turn_beyond`. While cleared trees grow again, the reference follows them."""
    cleared_at, products = boosted.schedule[CLEARED_AT], angle.products[:heads]
    freezing |= cleared_at > 0 and rows - cleared_at < _REGROWTH_ROWS
    share, cosine = _compare(products)
    kept = 0.0 if freezing else _FADING
    for head in range(heads):
        if freezing:
            copy_trees(boosted.grove, head, angle.frozen, head, 1.0)
        for term in range(_TERMS):
            store(products, (head, term, 0), load(products, (head, term, 0)) * kept)
    return 0.0 if freezing else share, cosine
