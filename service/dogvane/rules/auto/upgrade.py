"""The arrays of `auto` in saved format 1, as those of format 2. The scores stay as they were."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.lanes import WIDTH
from dogvane.jit.untrusted import Named, take
from dogvane.rules.auto import blend, fast_members, runs, scaler, steady_members
from dogvane.rules.auto.state import (
    AGILE_COLUMNS,
    MEAN,
    MEMBERS,
    NOW,
    STEADY,
    STEADY_COLUMNS,
    VARIANCE,
)

_SLOW_FILTER = 6
_FIRST_LAG = 8.0


def from_first_format(given: Named, work: int, swept_at: int) -> dict[str, NDArray[Any]]:
    """The steady members start as the blend is now, with no share yet. No number has a curve."""
    members = take(given, "members", np.float64, -1, -1, AGILE_COLUMNS)
    factors = take(given, "factors", np.float64, len(members), fast_members.FACTORS)
    scales = take(given, "scaler", np.float64, scaler.LAST, -1)
    usual = take(given, "usual", np.float64, scaler.LONG_CHANGES)
    judged = np.zeros((blend.BLEND_ROWS, MEMBERS))
    judged[[blend.SLOPE, blend.LOSS], STEADY:] = [[1.0], [_FIRST_LAG]]
    judged[: blend.RECORD, :STEADY] = take(given, "jury", np.float64, blend.RECORD, STEADY)

    heads, places = np.nonzero(members[..., :VARIANCE].any(axis=2))
    cells, mix = members[heads, places], judged[blend.MIX]
    with np.errstate(all="ignore"):
        weights = (cells[:, NOW:MEAN] * factors[heads, :WIDTH]) @ mix[NOW:MEAN]
        weights += cells[:, MEAN:VARIANCE] @ mix[MEAN:STEADY]
        doubts = np.minimum(cells[:, [VARIANCE + _SLOW_FILTER]], steady_members.LINE_PRIORS)
        slow = np.c_[np.repeat(weights[:, None], WIDTH, axis=1), doubts].astype(np.float32)
    changes = usual[scaler.CHANGES]
    return {
        "cells": np.c_[heads, places].astype(np.int32),
        "agile": cells,
        "steady": slow,
        "counts": np.array([work, swept_at, 0]),
        "curve_slots": np.zeros(0, np.int32),
        "reach": np.zeros((2, 0), np.int32),
        "curves": np.zeros((len(members), 0, STEADY_COLUMNS), np.float32),
        "blend": judged,
        "scaler": np.pad(scales, [(0, scaler.SCALER_ROWS - len(scales)), (0, 0)]),
        "usual": np.r_[usual, changes, 0.5],
        "runs": _runs(given, max(len(members), 2)),
    }


def _runs(given: Named, classes: int) -> NDArray[np.float64]:
    """As the window shows them, where each row's outcome holds its label and the one before."""
    outcomes = take(given, "outcomes", np.uint32, -1)
    label, before = outcomes & 255, outcomes >> 24
    counts = np.zeros((runs.RUNS_ROWS, 256))
    counts[runs.AFTER] = np.bincount(before, minlength=256)
    counts[runs.AGAIN] = np.bincount(before[label == before], minlength=256)
    return counts[:, :classes]
