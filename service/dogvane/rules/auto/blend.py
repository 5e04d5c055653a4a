"""Blends the members of `auto` with exponential weights (Littlestone and Warmuth, 1994).

    log-odds = Σ share · slope · margin        share ∝ exp(−loss / TEMPERATURE − handicap)

A member's *slope* is fitted online, and turns its margin into log-odds. Its *loss* is a discounted
sum. A few labels can reorder the losses, so a fast member is also handicapped by how far its
*record*, a log-loss with a much longer memory, is behind that of the best slow member.

A refit *holds* two members for a while: their weights, their slopes of 1 and their shares stay as
it set them, and the others, together the *live* member, divide what is left.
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
from dogvane.rules.auto.fast_members import WATCHED
from dogvane.rules.auto.scaler import label_variety
from dogvane.rules.auto.state import MEAN, MEMBERS, NOW, STEADY

# GRADIENT, CURVATURE and UNCERTAINTY are sums over the rows since the last `update_slopes`.
LOSS, SLOPE, MIX, INFORMATION, GRADIENT, CURVATURE, UNCERTAINTY, RECORD, BLEND_ROWS = range(9)

SLOW = np.array([0.0] * 14 + [1.0] * 10)
"""The steady members, and the long means of the last two filters."""
PRIOR_HANDICAP = np.array([0.0] * 18 + [0.5, 0.5, 1.5, 2, 2, 2])
"""Members that expect large weights are noisier on rare values, so they start at a disadvantage."""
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

ORDERED, BATCH = STEADY + 2, STEADY + 4
"""The members that a refit sets. Each lies between two others, so neither is much missed."""
HELD_ROWS, ORDERED_SHARE, BATCH_SHARE, PROMPT, OUTLIER_LIMIT, HOLD = range(6)
"""Of `State.hold`. The hold lasts for HELD_ROWS more rows. PROMPT says that labels come within a
few rows, and OUTLIER_LIMIT is the scaler's once the model has been refitted."""
FROZEN = np.isin(np.arange(MEMBERS), (ORDERED, BATCH)) * 1.0
_CARRIED_OVER = np.isin(np.arange(MEMBERS), (NOW + WATCHED, MEAN + WATCHED)) * 1.0
"""A refit leaves these to the drift detector, so they still have every label that was corrected."""
_HELD_LAG, _RELEASED_LAG = 20.0, 30.0
"""Where labels are prompt, a held member loses its share as it falls this far behind."""


@inline
def _add_to_sums(
    blend: Floats, at: int, weight: float, evidence: float, found: tuple[Lanes, ...]
) -> None:
    """A row counts for `weight` in fitting the slopes, and for `evidence` in sharing the trust."""
    wrong, log_loss, gradient, curvature, uncertainty = found
    loss = 0.7 * wrong + 0.3 * lesser(log_loss, 6.0)
    store(blend, (LOSS, at), load(blend, (LOSS, at)) + evidence * loss)
    store(blend, (RECORD, at), load(blend, (RECORD, at)) + evidence * lesser(log_loss, 6.0))
    store(blend, (GRADIENT, at), load(blend, (GRADIENT, at)) + weight * gradient)
    store(blend, (CURVATURE, at), load(blend, (CURVATURE, at)) + weight * curvature)
    store(blend, (UNCERTAINTY, at), load(blend, (UNCERTAINTY, at)) + weight * uncertainty)


@inline
def judge_two(
    blend: Floats, marks: Floats, first: int, sign: float, weight: float, evidence: float
) -> None:
    for at in (NOW, MEAN, STEADY):
        margin = sign * load(marks, (first, at))
        logit = margin * load(blend, (SLOPE, at))
        e = decay(greater(logit, 0.0 - logit))
        larger = 1.0 / (1.0 + e)
        uncertainty = e * larger * larger
        right = logit > 0.0
        # The cubic is log(1 + e), to three digits.
        log_loss = where(right, 0.0, 0.0 - logit) + e * (1.0 - e * (0.4427 - 0.1359 * e))
        gradient = margin * where(right, e * larger, larger)
        wrong = where(right, 0.0, 1.0)
        _add_to_sums(
            blend,
            at,
            weight,
            evidence,
            (wrong, log_loss, gradient, uncertainty * margin * margin, uncertainty),
        )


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
        log_loss = slope * (top - own) + 4.0 * y * (1.0 + y * y * (1 / 3 + y * y / 4))
        curvature = greater(square * largest - mean * mean, 0.0)
        uncertainty = greater(largest * (1.0 - largest), 0.0)
        wrong = where(own > rival, 0.0, 1.0)
        _add_to_sums(
            blend,
            at,
            weight,
            evidence,
            (wrong, log_loss, mean - (top - own), curvature, uncertainty),
        )


@inline
def prefer_strong_priors(blend: Floats) -> None:
    """Favour the cautious members, while labels are late and no marks can yet be judged."""
    for at in (NOW, MEAN, STEADY):
        store(blend, (LOSS, at), load(UNPROVEN_LAG, at))
        store(blend, (RECORD, at), (1.0 - load(SLOW, at)) * WORST_RECORD)


@part
def update_slopes(blend: Floats, rows: float) -> None:
    """Take a damped Newton step on each slope, and discount the losses by `rows` rows."""
    best = slowest = np.inf
    for at in (NOW, MEAN, STEADY):
        best = min(best, least(load(blend, (LOSS, at))))
        slowest = min(
            slowest, least(where(load(SLOW, at) > 0.0, load(blend, (RECORD, at)), np.inf))
        )
    for at in (NOW, MEAN, STEADY):
        slope = load(blend, (SLOPE, at))
        kept = SLOPE_MEMORY / (SLOPE_MEMORY + load(blend, (UNCERTAINTY, at)))
        information = load(blend, (INFORMATION, at)) * kept + load(blend, (CURVATURE, at))
        span = (slope + 1.0) * (slope + 1.0)
        step = load(blend, (GRADIENT, at)) * span / (information * span + 4.0)
        slope += greater(lesser(step, 0.5 * slope + 0.25), -0.5 * slope)
        store(blend, (SLOPE, at), greater(lesser(slope, LARGEST_SLOPE), LEAST_SLOPE))
        store(blend, (INFORMATION, at), information)
        lag = (load(blend, (LOSS, at)) - best) * (1 - rows / LOSS_ROWS)
        store(blend, (LOSS, at), lesser(lag, LARGEST_LAG))
        behind = (load(blend, (RECORD, at)) - slowest) * (1 - rows / RECORD_ROWS)
        store(blend, (RECORD, at), greater(lesser(behind, WORST_RECORD), BEST_RECORD))
        for sums in (GRADIENT, CURVATURE, UNCERTAINTY):
            store(blend, (sums, at), 0.0)


@inline
def _kept_share(blend: Floats, member: int) -> float:
    """So that a sudden change need not wait for the next refit."""
    kept: float = (_RELEASED_LAG - blend[LOSS, member]) / (_RELEASED_LAG - _HELD_LAG)
    return min(max(kept, 0.0), 1.0)


@kernel
def update_shares(blend: Floats, steady_only: bool, usual: Floats, hold: Floats) -> None:
    """Set each member's MIX, its share times its slope."""
    best = np.inf
    for at in (NOW, MEAN, STEADY):
        behind = greater(load(blend, (RECORD, at)) + RARE_MARGIN * (1 - label_variety(usual)), 0.0)
        handicap = (1.0 - load(SLOW, at)) * (behind * (1 / RECORD_TEMPERATURE) + steady_only * 1e9)
        lag = load(blend, (LOSS, at)) * (1 / TEMPERATURE) + handicap + load(PRIOR_HANDICAP, at)
        if hold[HELD_ROWS]:
            lag += (load(FROZEN, at) + load(_CARRIED_OVER, at) * (1.0 - hold[PROMPT])) * 1e9
        store(blend, (MIX, at), lag)
        best = min(best, least(lag))
    shares = each(0.0)
    for at in (NOW, MEAN, STEADY):
        share = decay(load(blend, (MIX, at)) - best)
        store(blend, (MIX, at), share * load(blend, (SLOPE, at)))
        shares += share
    whole = 1 / total(shares)
    ordered, batch = hold[ORDERED_SHARE], hold[BATCH_SHARE]
    if hold[HELD_ROWS]:
        if hold[PROMPT]:
            ordered, batch = (
                ordered * _kept_share(blend, ORDERED),
                batch * _kept_share(blend, BATCH),
            )
        whole *= 1.0 - ordered - batch
    for at in (NOW, MEAN, STEADY):
        store(blend, (MIX, at), load(blend, (MIX, at)) * whole)
    if hold[HELD_ROWS]:
        blend[MIX, ORDERED], blend[MIX, BATCH] = ordered, batch
        blend[SLOPE, ORDERED] = blend[SLOPE, BATCH] = 1.0


@inline
def blended(blend: Floats, now: Lanes, mean: Lanes, steady: Lanes) -> float:
    fast = now * load(blend, (MIX, NOW)) + mean * load(blend, (MIX, MEAN))
    return total(fast + steady * load(blend, (MIX, STEADY)))
