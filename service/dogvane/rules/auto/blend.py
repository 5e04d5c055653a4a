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
from dogvane.rules.layout import MEAN, NOW

# PULL, CURVE and DOUBT are sums over the rows since the last `review`.
LOSS, SLOPE, MIX, INFORMATION, PULL, CURVE, DOUBT, JURY_ROWS = range(8)

LOSS_MEMORY = 0.999
TEMPERATURE = 4.0
LARGEST_LAG = 60.0
"""A member is never further behind than this, so that it can lead again soon after a change."""
SLOPE_MEMORY = 30.0
"""In units of p(1 − p), so a rare class is remembered for as many of its cases as a common one."""
LEAST_SLOPE, LARGEST_SLOPE = 0.02, 200.0


@inline
def _note(jury: Floats, at: int, weight: float, found: tuple[Lanes, ...]) -> None:
    wrong, surprise, pull, curve, doubt = found
    loss = 0.7 * wrong + 0.3 * lesser(surprise, 6.0)
    store(jury, (LOSS, at), load(jury, (LOSS, at)) * LOSS_MEMORY + weight * loss)
    store(jury, (PULL, at), load(jury, (PULL, at)) + weight * pull)
    store(jury, (CURVE, at), load(jury, (CURVE, at)) + weight * curve)
    store(jury, (DOUBT, at), load(jury, (DOUBT, at)) + weight * doubt)


@inline
def judge_two(jury: Floats, marks: Floats, first: int, sign: float, weight: float) -> None:
    for at in (NOW, MEAN):
        margin = sign * load(marks, (first, at))
        logit = margin * load(jury, (SLOPE, at))
        e = decay(greater(logit, 0.0 - logit))
        larger = 1.0 / (1.0 + e)
        doubt = e * larger * larger
        right = logit > 0.0
        # The cubic is log(1 + e), to three digits.
        surprise = where(right, 0.0, 0.0 - logit) + e * (1.0 - e * (0.4427 - 0.1359 * e))
        pull = margin * where(right, e * larger, larger)
        wrong = where(right, 0.0, 1.0)
        _note(jury, at, weight, (wrong, surprise, pull, doubt * margin * margin, doubt))


@part
def judge_many(
    jury: Floats, marks: Floats, first: int, heads: int, truth: int, weight: float
) -> None:
    for at in (NOW, MEAN):
        slope, own, rival = load(jury, (SLOPE, at)), load(marks, (first + truth, at)), each(-1e300)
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
        _note(jury, at, weight, (wrong, surprise, mean - (top - own), curve, doubt))


@part
def review(jury: Floats) -> None:
    """Take a damped Newton step on each slope, and share out the trust again."""
    losses = lesser(load(jury, (LOSS, NOW)), load(jury, (LOSS, MEAN)))
    least = lane(losses, 0)
    for k in range(1, WIDTH):
        least = lesser(lane(losses, k), least)
    shares = each(0.0)
    for at in (NOW, MEAN):
        slope, kept = (
            load(jury, (SLOPE, at)),
            SLOPE_MEMORY / (SLOPE_MEMORY + load(jury, (DOUBT, at))),
        )
        information = load(jury, (INFORMATION, at)) * kept + load(jury, (CURVE, at))
        span = (slope + 1.0) * (slope + 1.0)
        step = load(jury, (PULL, at)) * span / (information * span + 4.0)
        slope += greater(lesser(step, 0.5 * slope + 0.25), -0.5 * slope)
        slope = greater(lesser(slope, LARGEST_SLOPE), LEAST_SLOPE)
        lag = lesser(load(jury, (LOSS, at)) - least, LARGEST_LAG)
        share = decay(lag * (1 / TEMPERATURE))
        shares += share
        store(jury, (LOSS, at), lag)
        store(jury, (SLOPE, at), slope)
        store(jury, (MIX, at), share * slope)
        store(jury, (INFORMATION, at), information)
        for sums in (PULL, CURVE, DOUBT):
            store(jury, (sums, at), 0.0)
    whole = 1 / total(shares)
    for at in (NOW, MEAN):
        store(jury, (MIX, at), load(jury, (MIX, at)) * whole)


@inline
def blend(jury: Floats, now: Lanes, mean: Lanes) -> float:
    return total(now * load(jury, (MIX, NOW)) + mean * load(jury, (MIX, MEAN)))
