"""Judges the members of `auto`: how far to trust each, and how to read its margin.

Each member has a *slope*, fitted online, that turns its margin into log-odds, and a discounted
*loss*. The blend's log-odds are Σ share·slope·margin, with shares that fall exponentially with the
loss. A few labels can turn the losses round, so a fast member must also have earned its place: by
its *record*, a log-loss with a much longer memory, against that of the best slow member.
"""

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, kernel, part
from dogvane.jit.lanes import (
    Lanes,
    decay,
    each,
    greater,
    least,
    lesser,
    load,
    root,
    store,
    total,
    where,
)
from dogvane.rules.auto.scaler import variety_of
from dogvane.rules.auto.state import MEAN, NOW, STEADY

# PULL, CURVE and DOUBT are sums over the rows since the last `review`.
LOSS, SLOPE, MIX, INFORMATION, PULL, CURVE, DOUBT, RECORD, BLEND_ROWS = range(9)

SLOW = np.array([0.0] * 14 + [1.0] * 10)
"""The steady members, and the long means of the last two filters."""
BOLDNESS = np.array([0.0] * 18 + [0.5, 0.5, 1.5, 2, 2, 2])
"""A handicap for expecting large weights, which leave more chance in what the rows do not test."""
UNPROVEN_LAG = np.array([24.0] * 16 + [0, 0, 6, 6, 6, 8, 16, 16])
"""How far behind each member starts where labels are late."""

LOSS_ROWS, RECORD_ROWS = 1000.0, 8000.0
"""Their memories where the classes are even. They are longer as labels change more seldom."""
WORST_RECORD, BEST_RECORD, RARE_MARGIN, RECORD_TEMPERATURE = 30.0, -100.0, 10.0, 5.0
"""In nats. Where labels seldom change, a fast member must lead by the margin, not just keep up."""
TEMPERATURE = 4.0
LARGEST_LAG = 60.0
"""A member is never further behind than this, so that it can lead again soon after a change."""
SLOPE_MEMORY = 30.0
"""In units of p(1 − p), so a rare class is remembered for as many of its cases as a common one."""
LEAST_SLOPE, LARGEST_SLOPE = 0.02, 200.0


@inline
def _note(blend: Floats, at: int, weight: float, evidence: float, found: tuple[Lanes, ...]) -> None:
    """A row counts for `weight` in fitting the slopes, and for `evidence` in sharing the trust."""
    wrong, surprise, pull, curve, doubt = found
    loss = 0.7 * wrong + 0.3 * lesser(surprise, 6.0)
    store(blend, (LOSS, at), load(blend, (LOSS, at)) + evidence * loss)
    store(blend, (RECORD, at), load(blend, (RECORD, at)) + evidence * lesser(surprise, 6.0))
    store(blend, (PULL, at), load(blend, (PULL, at)) + weight * pull)
    store(blend, (CURVE, at), load(blend, (CURVE, at)) + weight * curve)
    store(blend, (DOUBT, at), load(blend, (DOUBT, at)) + weight * doubt)


@inline
def judge_two(
    blend: Floats, marks: Floats, first: int, sign: float, weight: float, evidence: float
) -> None:
    for at in (NOW, MEAN, STEADY):
        margin = sign * load(marks, (first, at))
        logit = margin * load(blend, (SLOPE, at))
        e = decay(greater(logit, 0.0 - logit))
        larger = 1.0 / (1.0 + e)
        doubt = e * larger * larger
        right = logit > 0.0
        # The cubic is log(1 + e), to three digits.
        surprise = where(right, 0.0, 0.0 - logit) + e * (1.0 - e * (0.4427 - 0.1359 * e))
        pull = margin * where(right, e * larger, larger)
        wrong = where(right, 0.0, 1.0)
        _note(blend, at, weight, evidence, (wrong, surprise, pull, doubt * margin * margin, doubt))


@part
def judge_many(
    blend: Floats, marks: Floats, first: int, heads: int, truth: int, weight: float, evidence: float
) -> None:
    for at in (NOW, MEAN, STEADY):
        slope, own, rival = load(blend, (SLOPE, at)), load(marks, (first + truth, at)), each(-1e300)
        for head in range(heads):
            if head != truth:
                rival = greater(load(marks, (first + head, at)), rival)
        top = greater(own, rival)
        mass, mean, square = each(0.0), each(0.0), each(0.0)
        for head in range(heads):
            behind = top - load(marks, (first + head, at))
            e = decay(slope * behind)
            mass, mean, square = mass + e, mean + e * behind, square + e * behind * behind
        largest = 1.0 / mass
        mean *= largest
        # The start of the series for log(mass), from that of its root.
        y = (root(mass) - 1.0) / (root(mass) + 1.0)
        surprise = slope * (top - own) + 4.0 * y * (1.0 + y * y * (1 / 3 + y * y / 4))
        curve = greater(square * largest - mean * mean, 0.0)
        doubt = greater(largest * (1.0 - largest), 0.0)
        wrong = where(own > rival, 0.0, 1.0)
        _note(blend, at, weight, evidence, (wrong, surprise, mean - (top - own), curve, doubt))


@inline
def favour_the_wary(blend: Floats) -> None:
    """For a late label with no marks to judge by. What the others learn may be stale when used."""
    for at in (NOW, MEAN, STEADY):
        store(blend, (LOSS, at), load(UNPROVEN_LAG, at))
        store(blend, (RECORD, at), (1.0 - load(SLOW, at)) * WORST_RECORD)


@part
def review(blend: Floats, rows: float) -> None:
    """Take a damped Newton step on each slope, and forget as much as so many rows call for."""
    best = slowest = np.inf
    for at in (NOW, MEAN, STEADY):
        best = min(best, least(load(blend, (LOSS, at))))
        slowest = min(
            slowest, least(where(load(SLOW, at) > 0.0, load(blend, (RECORD, at)), np.inf))
        )
    for at in (NOW, MEAN, STEADY):
        slope = load(blend, (SLOPE, at))
        kept = SLOPE_MEMORY / (SLOPE_MEMORY + load(blend, (DOUBT, at)))
        information = load(blend, (INFORMATION, at)) * kept + load(blend, (CURVE, at))
        span = (slope + 1.0) * (slope + 1.0)
        step = load(blend, (PULL, at)) * span / (information * span + 4.0)
        slope += greater(lesser(step, 0.5 * slope + 0.25), -0.5 * slope)
        store(blend, (SLOPE, at), greater(lesser(slope, LARGEST_SLOPE), LEAST_SLOPE))
        store(blend, (INFORMATION, at), information)
        lag = (load(blend, (LOSS, at)) - best) * (1 - rows / LOSS_ROWS)
        store(blend, (LOSS, at), lesser(lag, LARGEST_LAG))
        behind = (load(blend, (RECORD, at)) - slowest) * (1 - rows / RECORD_ROWS)
        store(blend, (RECORD, at), greater(lesser(behind, WORST_RECORD), BEST_RECORD))
        for sums in (PULL, CURVE, DOUBT):
            store(blend, (sums, at), 0.0)


@kernel
def share_out(blend: Floats, steady_only: bool, usual: Floats) -> None:
    best = np.inf
    for at in (NOW, MEAN, STEADY):
        behind = greater(load(blend, (RECORD, at)) + RARE_MARGIN * (1 - variety_of(usual)), 0.0)
        handicap = (1.0 - load(SLOW, at)) * (behind * (1 / RECORD_TEMPERATURE) + steady_only * 1e9)
        lag = load(blend, (LOSS, at)) * (1 / TEMPERATURE) + handicap + load(BOLDNESS, at)
        store(blend, (MIX, at), lag)
        best = min(best, least(lag))
    shares = each(0.0)
    for at in (NOW, MEAN, STEADY):
        share = decay(load(blend, (MIX, at)) - best)
        store(blend, (MIX, at), share * load(blend, (SLOPE, at)))
        shares += share
    whole = 1 / total(shares)
    for at in (NOW, MEAN, STEADY):
        store(blend, (MIX, at), load(blend, (MIX, at)) * whole)


@inline
def blended(blend: Floats, now: Lanes, mean: Lanes, steady: Lanes) -> float:
    agile = now * load(blend, (MIX, NOW)) + mean * load(blend, (MIX, MEAN))
    return total(agile + steady * load(blend, (MIX, STEADY)))
