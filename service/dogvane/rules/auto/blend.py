"""Judges the sixteen members of `auto`: how far to trust each, and how to read its margin.

Each member has a *slope*, fitted online, that turns its margin into log-odds, and a discounted
*loss*. The blend's log-odds are Σ share·slope·margin, with shares that fall exponentially with the
loss. The members are in two vectors, at NOW and at MEAN.
"""

from dogvane.jit.arrays import Floats
from dogvane.jit.compiling import inline, part
from dogvane.jit.lanes import (
    WIDTH,
    Lanes,
    decay,
    each,
    greater,
    lane,
    lesser,
    load,
    root,
    store,
    total,
    where,
)
from dogvane.rules.auto.state import MEAN, NOW

# PULL, CURVE and DOUBT are sums over the rows since the last `review`.
LOSS, SLOPE, MIX, INFORMATION, PULL, CURVE, DOUBT, BLEND_ROWS = range(8)

LOSS_MEMORY = 0.999
TEMPERATURE = 4.0
LARGEST_LAG = 60.0
"""A member is never further behind than this, so that it can lead again soon after a change."""
SLOPE_MEMORY = 30.0
"""In units of p(1 − p), so a rare class is remembered for as many of its cases as a common one."""
LEAST_SLOPE, LARGEST_SLOPE = 0.02, 200.0


@inline
def _note(blend: Floats, at: int, weight: float, found: tuple[Lanes, ...]) -> None:
    wrong, surprise, pull, curve, doubt = found
    loss = 0.7 * wrong + 0.3 * lesser(surprise, 6.0)
    store(blend, (LOSS, at), load(blend, (LOSS, at)) * LOSS_MEMORY + weight * loss)
    store(blend, (PULL, at), load(blend, (PULL, at)) + weight * pull)
    store(blend, (CURVE, at), load(blend, (CURVE, at)) + weight * curve)
    store(blend, (DOUBT, at), load(blend, (DOUBT, at)) + weight * doubt)


@inline
def judge_two(blend: Floats, marks: Floats, first: int, sign: float, weight: float) -> None:
    for at in (NOW, MEAN):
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
        _note(blend, at, weight, (wrong, surprise, pull, doubt * margin * margin, doubt))


@part
def judge_many(
    blend: Floats, marks: Floats, first: int, heads: int, truth: int, weight: float
) -> None:
    for at in (NOW, MEAN):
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
        _note(blend, at, weight, (wrong, surprise, mean - (top - own), curve, doubt))


@part
def review(blend: Floats) -> None:
    """Take a damped Newton step on each slope, and share out the trust again."""
    losses = lesser(load(blend, (LOSS, NOW)), load(blend, (LOSS, MEAN)))
    least = lane(losses, 0)
    for k in range(1, WIDTH):
        least = lesser(lane(losses, k), least)
    shares = each(0.0)
    for at in (NOW, MEAN):
        slope, kept = (
            load(blend, (SLOPE, at)),
            SLOPE_MEMORY / (SLOPE_MEMORY + load(blend, (DOUBT, at))),
        )
        information = load(blend, (INFORMATION, at)) * kept + load(blend, (CURVE, at))
        span = (slope + 1.0) * (slope + 1.0)
        step = load(blend, (PULL, at)) * span / (information * span + 4.0)
        slope += greater(lesser(step, 0.5 * slope + 0.25), -0.5 * slope)
        slope = greater(lesser(slope, LARGEST_SLOPE), LEAST_SLOPE)
        lag = lesser(load(blend, (LOSS, at)) - least, LARGEST_LAG)
        share = decay(lag * (1 / TEMPERATURE))
        shares += share
        store(blend, (LOSS, at), lag)
        store(blend, (SLOPE, at), slope)
        store(blend, (MIX, at), share * slope)
        store(blend, (INFORMATION, at), information)
        for sums in (PULL, CURVE, DOUBT):
            store(blend, (sums, at), 0.0)
    whole = 1 / total(shares)
    for at in (NOW, MEAN):
        store(blend, (MIX, at), load(blend, (MIX, at)) * whole)


@inline
def blended(blend: Floats, now: Lanes, mean: Lanes) -> float:
    return total(now * load(blend, (MIX, NOW)) + mean * load(blend, (MIX, MEAN)))
