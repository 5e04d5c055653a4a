"""Whether any line separates a finite set, which the perceptron itself can never tell.

By Gordan's theorem, either some w has w·z > 0 for every signed sample z, or some mixture of the
samples is zero. The point of their convex hull nearest the origin shows which, and is found by
Lawson and Hanson's non-negative least squares. Each answer is checked before it is given.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MOST_WORK = 5e9
"""In multiplications: a few seconds."""
ROUNDING = 1e-13


def separability(rows: Floats, positive: NDArray[np.bool_]) -> tuple[bool | None, list[int]]:
    """Whether a line through the origin separates the rows; if not, a few of them that show it.

    None where the set is too large, or too close to either case, to tell.
    """
    signed = np.where(positive[:, None], rows, -rows)
    signed /= np.maximum(np.abs(signed).max(axis=0), 1e-300)
    lengths = np.linalg.norm(signed, axis=1)
    if len(zeros := np.flatnonzero((lengths == 0) & ~positive)):
        return False, [int(zeros[0])]
    # A score of zero is positive, so the zero rows that remain are always right.
    kept = np.flatnonzero(lengths)
    if not len(kept):
        return True, []
    signed = signed[kept] / lengths[kept, None]
    chosen, shares = _nearest_mixture(signed)
    nearest = shares @ signed[chosen]
    if np.linalg.norm(nearest) < ROUNDING:
        # Positive rows alone may all lie on the line, and still be right.
        witnesses = np.sort(kept[chosen[shares > ROUNDING]])
        return (None, []) if positive[witnesses].all() else (False, witnesses.tolist())
    # The same direction as `nearest`, without the cancellation that a thin margin brings.
    direction = np.linalg.lstsq(signed[chosen], np.ones(len(chosen)))[0]
    return (True if (signed @ direction > 0).all() else None), []


def _nearest_mixture(points: Floats) -> tuple[NDArray[np.intp], Floats]:
    count, width = points.shape
    lifted = np.c_[points, np.ones(count)]
    target = np.r_[np.zeros(width), 1.0]
    chosen, shares = np.array([0]), np.array([0.5])
    work = 0
    for _ in range(20 * (width + 2)):
        gains = lifted @ (target - shares @ lifted[chosen])
        gains[chosen] = 0
        work += lifted.size
        if gains.max() < 1e-15 or work > MOST_WORK:
            break
        chosen, shares = np.r_[chosen, gains.argmax()], np.r_[shares, 0]
        while True:
            wanted = np.linalg.lstsq(lifted[chosen].T, target)[0]
            work += 10 * width * len(chosen) ** 2
            blocked = np.flatnonzero(wanted < 0)
            if not len(blocked):
                shares = wanted
                break
            # Move towards the wanted shares until the first of them is zero, and drop that point.
            reach = shares[blocked] / (shares[blocked] - wanted[blocked])
            shares = np.maximum(shares + reach.min() * (wanted - shares), 0)
            first = blocked[reach.argmin()]
            chosen, shares = np.delete(chosen, first), np.delete(shares, first)
    return chosen, shares / shares.sum()
