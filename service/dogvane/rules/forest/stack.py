"""Weighs the members' opinions: a logistic regression, fitted as a Kalman filter.

An *opinion* is log-odds for one head, or with many heads a log-probability. A head's score is the
weighted sum of its opinions, and all heads share the weights. Each member has one lane.
"""

import math
from typing import NamedTuple

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.jit.compiling import inline, part, widened
from dogvane.jit.lanes import WIDTH, Lanes, each, lane, load, store, total
from dogvane.rules.auto.state import MEMBERS

OPINIONS = MEMBERS
"""The column of `marks` where they start, after the marks that `auto` keeps."""
LINEAR, BOOSTED, USUAL, TREES, RANKED, SHARP, RECENT_TREES, RECENT_SHARP = range(WIDTH)
"""USUAL knows only how common each class is. The members from TREES on count votes, and those from
RECENT_TREES on are the fast ones."""

PRIOR_VARIANCE = 0.05
_FIRST_WEIGHTS = (0.5, 0.2, 0.0, 0.2, 0.05, 0.05, 0.0, 0.0)
_NOISE = 1e-4
"""What a variance regains for each unit of information, so a rare class is not forgotten sooner."""


class Stack(NamedTuple):
    weights: Floats
    covariance: Floats


def new_stack() -> Stack:
    return Stack(np.array(_FIRST_WEIGHTS), np.eye(WIDTH) * PRIOR_VARIANCE)


@inline
def stacked(stack: Stack, marks: Floats, head: int) -> float:
    return total(load(stack.weights, 0) * load(marks, (head, OPINIONS)))


@inline
def _against_rivals(stack: Stack, marks: Floats, truth: int) -> tuple[Lanes, float]:
    """The truth's lead over the other classes: in each opinion, and in log-odds."""
    top = -math.inf
    for head in range(len(marks)):
        if head != truth:
            top = max(top, stacked(stack, marks, head))
    mass, rival = 0.0, each(0.0)
    for head in range(len(marks)):
        if head != truth:
            share = math.exp(stacked(stack, marks, head) - top)
            mass, rival = mass + share, rival + load(marks, (head, OPINIONS)) * share
    odds = stacked(stack, marks, truth) - top - math.log(mass)
    return load(marks, (truth, OPINIONS)) - rival / mass, odds


@part
def judge(stack: Stack, marks: Floats, many: bool, truth: int, weight: float) -> None:
    """Learn from the opinions that were given on one row. `marks` has the heads that gave them."""
    if not many:
        sign = 2.0 * truth - 1.0
        lead, odds = load(marks, (0, OPINIONS)) * sign, stacked(stack, marks, widened(0)) * sign
    elif len(marks) > max(truth, 1):
        lead, odds = _against_rivals(stack, marks, truth)
    else:
        return
    miss, covariance = 1 / (1 + math.exp(min(odds, 50.0))), stack.covariance
    # The loss is flat where the stack was sure and wrong, and a true Newton step would be wild.
    curve = weight * miss * max(1 - miss, 0.15 * miss)
    move = each(0.0)
    for member in range(WIDTH):
        move += load(covariance, (member, 0)) * lane(lead, member)
    damping = 1 / (1 + curve * max(total(move * lead), 0.0))
    store(stack.weights, 0, load(stack.weights, 0) + move * (weight * miss * damping))
    # Both factors carry the root, so that the matrix stays symmetric to the last bit.
    move *= math.sqrt(curve * damping)
    for member in range(WIDTH):
        store(covariance, (member, 0), load(covariance, (member, 0)) - move * lane(move, member))
        if covariance[member, member] < PRIOR_VARIANCE:
            covariance[member, member] += _NOISE * min(curve, 1.0)
