"""How far a refit trusts each of its three members, by what they predicted when they were asked.

    log-odds = Σ share · member        with shares that are at least 0 and sum to 1

The shares minimise the log-loss of the served predictions under today's labels. Only the members'
scores come from the past, so a corrected label corrects the record too.
"""

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats

_HALF_LIFE_CASES = 500
"""Counted in cases of the rarer outcome, since those carry the evidence."""
_HALF_LIVES = 5
_PRIOR_NATS = 4.0
_STEPS = 20
_CANDIDATES = np.array([(a, b, _STEPS - a - b) for a in range(21) for b in range(21 - a)]) / _STEPS


def fit_shares(odds: Floats, happened: NDArray[np.bool_], weights: Floats, prior: Floats) -> Floats:
    """`odds` are [cases, members], oldest first: each member's log-odds of one outcome."""
    rare = happened if 2 * happened.sum() < len(happened) else ~happened
    half_lives = np.cumsum(rare[::-1])[::-1] / _HALF_LIFE_CASES
    recent = half_lives < _HALF_LIVES
    if not rare.any():
        return prior
    margins = np.where(happened[recent, None], odds[recent], -odds[recent])
    weights = weights[recent] * 0.5 ** half_lives[recent]
    penalties = _PRIOR_NATS * np.square(_CANDIDATES - prior).sum(axis=1)

    # Newton's method, with the best of the candidates in place of a step.
    best, lowest, shares = prior, np.inf, prior
    for _ in range(6):
        losses = np.logaddexp(0, -np.einsum("cm,m->c", margins, shares))
        right = np.exp(-losses)
        loss = _PRIOR_NATS * np.square(shares - prior).sum() + (weights * losses).sum()
        if loss >= lowest:
            shares = (shares + best) / 2
            continue
        best, lowest, moves = shares, loss, _CANDIDATES - shares
        slope = -np.einsum("c,cm->m", weights * (1 - right), margins)
        curvature = np.einsum(
            "cm,cn->mn", margins * (weights * right * (1 - right))[:, None], margins
        )
        expected = moves @ slope + np.einsum("km,mn,kn->k", moves, curvature, moves) / 2
        shares = _CANDIDATES[np.argmin(expected + penalties)]
        if np.array_equal(shares, best):
            break
    return best
