"""Whether any line separates a finite set, which the perceptron itself can never tell.

By Gordan's theorem, either some w has w·z > 0 for every signed sample z, or some mixture of the
samples is zero. The point of their convex hull nearest the origin shows which, and is found by
Lawson and Hanson's non-negative least squares. Each answer is checked before it is given.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from dogvane.theory.step import Floats

MOST_WORK = 5e9
"""The search gives up after about this many multiplications, which take a few seconds."""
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
    # The added row asks the shares of the mixture to sum to 1.
    system, target = np.r_[signed.T, [np.ones(len(kept))]], np.r_[np.zeros(rows.shape[1]), 1.0]
    try:
        shares = nnls(system, target, maxiter=max(1, int(MOST_WORK / system.size)))[0]
    except RuntimeError:
        return None, []
    chosen = np.flatnonzero(shares)
    shares = shares[chosen] / shares.sum()
    nearest = shares @ signed[chosen]
    if np.linalg.norm(nearest) < ROUNDING:
        # Positive rows alone may all lie on the line, and still be right.
        witnesses = np.sort(kept[chosen[shares > ROUNDING]])
        return (None, []) if positive[witnesses].all() else (False, witnesses.tolist())
    # The same direction as `nearest`, without the cancellation that a thin margin brings.
    direction = np.linalg.lstsq(signed[chosen], np.ones(len(chosen)))[0]
    return (True if (signed @ direction > 0).all() else None), []
