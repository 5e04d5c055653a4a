"""Effects: weights in log-odds for a feature's being missing, being new, or having one exact value.

Most of these say nothing: a feature is often missing at random, and a whole number is more often a
quantity than a code. So each effect is learned eight times, by Kalman filters whose priors run
from 0 to very large, and the priors are weighted by their log-loss (Bayesian model averaging):

    effect = Σ share · weight        share ∝ exp(−loss)

All the codes of one feature have the same shares. The prior 0 has a head start, so a feature's
effects are exactly 0 until they have predicted some labels. The members see the sum of a row's
effects as part of their margins, and learn the rest.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dogvane.jit.arrays import Floats, Record, Singles, Slots
from dogvane.jit.compiler import inline, kernel, part, unsigned, widened
from dogvane.jit.lanes import Lanes, decay, greater, least, lesser, load, store, total, where

MISSING, NEW, CODE, KINDS = range(4)
LOSS, SHARE, JUDGED_COLUMNS = 0, 8, 16
WEIGHT, LEARNED, EFFECT_COLUMNS = 0, 8, 16
"""LEARNED is the prior variance less the present one, so that a new effect is all zeros."""

PRIORS = np.array([0.0, 0.03, 0.15, 0.6, 2.5, 10, 0.6, 4])
_FORGETTING = np.array([0.0, 1e-4, 1e-4, 1e-4, 1e-4, 1e-4, 3e-2, 3e-2])
"""The share of LEARNED that is lost for each unit of information."""
FIRST_LOSS = np.array([0.0, 5, 5, 5, 5, 5, 6, 6])
LARGEST_LAG = 16.0
_LEAST_SHARE = 0.03
"""Beside the best prior's. A smaller share is 0."""

CODE_KEY = np.dtype([("feature", np.int64), ("value", np.int64)])


class Effects(NamedTuple):
    judged: Floats
    """[features, KINDS, JUDGED_COLUMNS]"""
    weights: Singles
    """[heads, entries, EFFECT_COLUMNS]. `entry_of` gives the order."""
    keys: Record
    """One CODE_KEY for each code, oldest first."""
    places: Slots
    """A hash table of positions in `keys`, or −1. Its length is a power of two. Not saved."""
    salt: int
    """Odd and secret, so that no input can be made to crowd one place of `places`."""
    active: Record
    """The effects of the row in hand, as ACTIVE records. Not saved."""


ACTIVE = np.dtype([(name, np.int64) for name in ("feature", "kind", "entry", "count")])
"""`count` is how many new values the feature has in the row, and 1 for the other kinds."""


def entry_of(effects: Effects, kind: int, position: int) -> int:
    """`position` is that of a code in `keys`, or else of a feature. Codes come last."""
    return CODE * len(effects.judged) + position if kind == CODE else CODE * position + kind


entry_at = inline(entry_of)


@inline
def place_of(effects: Effects, feature: int, value: int) -> int:
    """Where a code is in `places`, or where it would go."""
    places, keys, last = effects.places, effects.keys, len(effects.places) - 1
    at = ((value * 1021 + feature) * effects.salt >> 40) & last
    while places[unsigned(at)] >= 0:
        key = keys[unsigned(places[unsigned(at)])]
        if key.value == value and key.feature == feature:
            break
        at = (at + 1) & last
    return at


@kernel
def index_codes(effects: Effects, count: int) -> None:
    for position in range(count):
        key = effects.keys[position]
        effects.places[place_of(effects, key.feature, key.value)] = position


@inline
def _mixed(effects: Effects, k: int, lanes: Lanes) -> float:
    one = effects.active[k]
    return total(lanes * load(effects.judged, (one.feature, one.kind, SHARE)))


@inline
def effect_at(effects: Effects, head: int, k: int) -> Lanes:
    """The sum of these lanes is what the row's kth effect adds to a head's score."""
    one = effects.active[k]
    shares = load(effects.judged, (one.feature, one.kind, SHARE))
    return load(effects.weights, (head, one.entry, WEIGHT)) * shares * one.count


@inline
def _variances(effects: Effects, head: int, k: int) -> Lanes:
    return load(PRIORS, 0) - load(effects.weights, (head, effects.active[k].entry, LEARNED))


@part
def learn_effects(
    effects: Effects, count: int, head: int, odds: float, target: tuple[float, float, float, float]
) -> None:
    """Judge and step one head's effects on a row, to which its class was given these log-odds.

    `target` has the label as ±1, the row's weight, its weight in judging, and a factor for the
    curvature, since the other heads move against this one.
    """
    (sign, weight, evidence, rivals), spread = target, 0.0
    for k in range(count):
        spread += _mixed(effects, k, _variances(effects, head, k)) * effects.active[k].count ** 2
    for k in range(count):
        one = effects.active[k]
        x, weights = float(one.count), load(effects.weights, (head, one.entry, WEIGHT))
        logit = sign * (odds + (weights - _mixed(effects, k, weights)) * x)
        e = decay(greater(logit, 0.0 - logit))
        # The cubic is log(1 + e), to three digits.
        loss = greater(0.0 - logit, 0.0) + e * (1.0 - e * (0.4427 - 0.1359 * e))
        at = (one.feature, one.kind, LOSS)
        store(effects.judged, at, load(effects.judged, at) + loss * (evidence / rivals))

        miss, variance = where(logit > 0.0, e, 1.0) / (1.0 + e), _variances(effects, head, k)
        curvature = miss * greater(1.0 - miss, 0.15 * miss) * (weight * rivals)
        others = spread - _mixed(effects, k, variance) * x * x
        gain = variance * x / (1.0 + curvature * (variance * x * x + others))
        # A class that was thought impossible has almost no curvature, and would overshoot.
        step = lesser(gain * miss * weight, 3.0 / x) * sign
        learned = load(PRIORS, 0) - variance + curvature * gain * variance * x
        learned *= 1.0 - load(_FORGETTING, 0) * lesser(curvature, 1.0)
        store(effects.weights, (head, one.entry, WEIGHT), weights + step)
        store(effects.weights, (head, one.entry, LEARNED), learned)


@inline
def update_shares(effects: Effects, feature: int, kind: int) -> None:
    loss = load(effects.judged, (feature, kind, LOSS))
    lag = lesser(loss - least(loss), LARGEST_LAG)
    shares = where(lag < -math.log(_LEAST_SHARE), decay(lag), 0.0)
    store(effects.judged, (feature, kind, LOSS), lag)
    store(effects.judged, (feature, kind, SHARE), shares * (1 / total(shares)))


@inline
def are_proven(effects: Effects, feature: int) -> bool:
    """Whether a feature's codes have predicted better than none."""
    return bool(effects.judged[feature, CODE, LOSS] > 0)


@inline
def are_refuted(effects: Effects, feature: int) -> bool:
    """Whether a feature's codes have clearly done harm, under every prior."""
    lag = LARGEST_LAG
    for prior in range(1, widened(len(PRIORS))):
        lag = min(lag, effects.judged[feature, CODE, LOSS + prior])
    return lag > 7.0


def mixed_weights(effects: Effects, feature: int, kind: int, positions: ArrayLike) -> Floats:
    """[heads, positions]: a feature's effects of one kind."""
    step = 1 if kind == CODE else CODE
    entries = entry_of(effects, kind, 0) + step * np.asarray(positions)
    return effects.weights[:, entries, WEIGHT:LEARNED] @ effects.judged[feature, kind, SHARE:]
