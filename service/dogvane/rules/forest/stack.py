"""Stacking (Wolpert, 1992): a logistic regression on the members' opinions, as a Kalman filter.

An *opinion* is log-odds for one head, or with many heads a log-probability. A head's score is the
weighted sum of its opinions, and all heads share the weights. Each member has one lane.

There are two filters. The slow one keeps the probabilities still on a steady stream, and the fast
one finds out soon who is right after a change. Their weights are mixed by their recent losses.
"""

import math
from typing import NamedTuple

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, part
from dogvane.jit.lanes import WIDTH, Lanes, each, lane, load, store, total
from dogvane.rules.auto.state import MEMBERS

OPINIONS = MEMBERS
"""The column of `marks` where they start, after the marks that `auto` keeps."""
LINEAR, BOOSTED, USUAL, TREES, RANKED, SHARP, RECENT_TREES, RECENT_SHARP = range(WIDTH)
"""USUAL knows only how common each class is. The members from TREES on count votes, and those from
RECENT_TREES on are the fast ones."""

SLOW, FAST, MIXED = range(3)
_SUM, _SQUARES = range(2)
PRIOR_VARIANCE = 0.05
LARGEST_LEAD = 4.0
_FIRST_WEIGHTS = (0.5, 0.1, 0.0, 0.1, 0.15, 0.15, 0.0, 0.0)
_NOISES = (3e-6, 3e-3)
"""What each unit of information adds to a variance, so a rare class is not forgotten sooner."""
_PROMPT_ROWS = 16
_KEPT = 1 - 1 / 1024
_LEAD_MEMORY = 100.0
"""In units of information."""


class Stack(NamedTuple):
    weights: Floats
    """[3, WIDTH]: SLOW, FAST and MIXED."""
    covariance: Floats
    """[2, WIDTH, WIDTH]."""
    lead: Floats
    """[1]: how much less the fast filter has lately lost than the slow one."""
    powers: Floats
    """[2]: fading sums of the rows' weights, and of their squares."""


def new_stack() -> Stack:
    covariance = np.eye(WIDTH) * PRIOR_VARIANCE
    return Stack(
        np.array([_FIRST_WEIGHTS] * 3), np.array([covariance] * 2), np.zeros(1), np.zeros(2)
    )


@inline
def _scored(weights: Lanes, marks: Floats, head: int) -> float:
    return total(weights * load(marks, (head, OPINIONS)))


@inline
def stacked(stack: Stack, marks: Floats, head: int) -> float:
    return _scored(load(stack.weights, (MIXED, 0)), marks, head)


@inline
def _against_rivals(weights: Lanes, marks: Floats, truth: int) -> tuple[Lanes, float]:
    """The truth's lead over the other classes: in each opinion, and in log-odds."""
    top = -math.inf
    for head in range(len(marks)):
        if head != truth:
            top = max(top, _scored(weights, marks, head))
    mass, rival = 0.0, each(0.0)
    for head in range(len(marks)):
        if head != truth:
            share = math.exp(_scored(weights, marks, head) - top)
            mass, rival = mass + share, rival + load(marks, (head, OPINIONS)) * share
    odds = _scored(weights, marks, truth) - top - math.log(mass)
    return load(marks, (truth, OPINIONS)) - rival / mass, odds


@inline
def forgetting_rate(lag: int, steady: bool) -> float:
    """From 0 to 1. The later labels come, the longer what is learned from them has to last."""
    return min(1 / (1 + lag / _PROMPT_ROWS) ** 2, _NOISES[SLOW] / _NOISES[FAST] if steady else 1.0)


@inline
def _step(
    stack: Stack, which: int, lead: Lanes, miss: float, weight: float, forgetting: float
) -> float:
    """Gives the information that the row held."""
    # The loss is almost straight where the stack was sure and wrong, so its curvature has a floor.
    curve, covariance = weight * miss * max(1 - miss, 0.15 * miss), stack.covariance[which]
    move = each(0.0)
    for member in range(WIDTH):
        move += load(covariance, (member, 0)) * lane(lead, member)
    damping = 1 / (1 + curve * max(total(move * lead), 0.0))
    weights = load(stack.weights, (which, 0)) + move * (weight * miss * damping)
    store(stack.weights, (which, 0), weights)
    # Both factors carry the root, so that the matrix stays symmetric to the last bit.
    move *= math.sqrt(curve * damping)
    for member in range(WIDTH):
        store(covariance, (member, 0), load(covariance, (member, 0)) - move * lane(move, member))
        if covariance[member, member] < PRIOR_VARIANCE:
            covariance[member, member] += forgetting * _NOISES[which] * min(curve, 1.0)
    return min(curve, 1.0)


@part
def judge(
    stack: Stack, marks: Floats, many: bool, truth: int, weight: float, forgetting: float
) -> None:
    """Learn from the opinions that were given on one row. `marks` has the heads that gave them."""
    if many and len(marks) <= max(truth, 1):
        return
    # A row of weight 9 is no surer than one of weight 1, so only the weights' ratios count.
    powers = stack.powers
    powers[_SUM] = powers[_SUM] * _KEPT + weight
    powers[_SQUARES] = powers[_SQUARES] * _KEPT + weight * weight
    weight *= powers[_SUM] / (powers[_SQUARES] + 1e-100)
    ratio, information = 1.0, 0.0
    for which in range(MIXED):
        weights = load(stack.weights, (which, 0))
        if many:
            lead, odds = _against_rivals(weights, marks, truth)
        else:
            lead = load(marks, (0, OPINIONS)) * (2.0 * truth - 1.0)
            odds = total(weights * lead)
        hit = 1 / (1 + math.exp(-max(odds, -50.0)))
        information, ratio = _step(stack, which, lead, 1 - hit, weight, forgetting), hit / ratio
    ahead = stack.lead[0] * (1 - information / _LEAD_MEMORY) + weight * math.log(ratio)
    stack.lead[0] = ahead = max(min(ahead, LARGEST_LEAD), -LARGEST_LEAD)
    slow, fast = load(stack.weights, (SLOW, 0)), load(stack.weights, (FAST, 0))
    store(stack.weights, (MIXED, 0), slow + (fast - slow) / (1 + math.exp(-ahead)))
