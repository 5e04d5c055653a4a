"""The saved arrays of `auto`, the checks on them when loaded, and the upgrade from format 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.lanes import WIDTH
from dogvane.jit.untrusted import Named, Ranges, fill, require, require_ranges, take
from dogvane.rules.auto import blend, capacity, fast_members, runs, scaler, steady_members
from dogvane.rules.auto.curves import HIGHEST, LOWEST, MOST_CURVES
from dogvane.rules.auto.state import (
    FAST_COLUMNS,
    FIRST_CELL,
    MEAN,
    MEMBERS,
    NOW,
    STEADY,
    STEADY_COLUMNS,
    STEADY_VARIANCE,
    VARIANCE,
    State,
)
from dogvane.rules.block import BUCKETS


def arrays_of(state: State) -> Named:
    clock, counts = state.clock[0], state.counts[0]
    heads, places = np.nonzero(state.cell_of >= FIRST_CELL)
    owners = np.zeros((counts["cells"] - FIRST_CELL, 2), np.int32)
    owners[state.cell_of[heads, places] - FIRST_CELL] = np.c_[heads, places]
    curved = np.flatnonzero(state.curve_of[: clock["slots"]] >= 0).astype(np.int32)
    return {
        **({"hold": state.hold} if state.hold.any() else {}),
        "cells": owners,
        "curve_slots": curved[np.argsort(state.curve_of[curved])],
        "curves": state.curves[: clock["heads"], _met_buckets(state)],
        "counts": np.array([counts[name] for name in _COUNTS]),
        **_views(state, len(np.trim_zeros(state.scaler[scaler.COUNT], "b"))),
    }


def loaded(state: State, given: Named) -> State:
    """`state` has learned nothing, and has its clock and its room for heads and slots."""
    clock, counts = state.clock[0], state.counts[0]
    heads, places = take(given, "cells", np.int32, -1, 2).T
    curved = take(given, "curve_slots", np.int32, -1)
    take(given, "agile", np.float64, len(heads), FAST_COLUMNS)
    require(len(curved) <= MOST_CURVES, "its curves")
    require_ranges(
        {
            "the heads of its cells": (heads, 0, clock["heads"] - 1),
            "the places of its cells": (places, 0, clock["slots"]),
            "its curves": (curved, 0, clock["slots"] - 1),
            "its counts": (saved := take(given, "counts", np.int64, len(_COUNTS)), 0, 2**62),
        }
    )
    for name, count in zip(_COUNTS, saved, strict=True):
        counts[name] = count
    counts["cells"], counts["curves"] = FIRST_CELL + len(heads), len(curved)
    state = capacity.for_curves(capacity.for_cells(state, counts["cells"]), len(curved))
    state.cell_of[heads, places] = np.arange(FIRST_CELL, counts["cells"])
    state.cell_heads[FIRST_CELL:], state.curve_of[curved] = heads, np.arange(len(curved))
    require(np.count_nonzero(state.cell_of >= FIRST_CELL) == len(heads), "its cells")
    require(np.count_nonzero(state.curve_of >= 0) == len(curved), "its curves")
    require(counts["swept_at"] <= clock["age"], "'swept_at'")
    scaled = take(given, "scaler", np.float64, scaler.SCALER_ROWS, -1).shape[1]
    fill(_views(state, min(scaled, clock["slots"])), given)
    require_ranges(
        {
            "where its curves start": (state.reach[LOWEST], 0, BUCKETS - 1),
            "where its curves end": (state.reach[HIGHEST], -1, BUCKETS - 1),
            "its last label": (state.usual[[scaler.LAST_LABEL]], 0, max(clock["heads"], 2) - 1),
        }
    )
    if "hold" in given:
        state.hold[:] = take(given, "hold", np.float64, blend.HOLD)
        require(state.hold[blend.HELD_ROWS].is_integer(), "its hold")
    bends = take(given, "curves", np.float32, clock["heads"], -1, STEADY_COLUMNS)
    whole = bends.shape[1] == len(curved) * BUCKETS
    buckets = np.arange(bends.shape[1]) if whole else _met_buckets(state)
    require(len(buckets) == bends.shape[1], "the shape of 'curves'")
    state.curves[: clock["heads"], buckets] = bends
    return state


def ranges_of(state: State) -> Ranges:
    views = _views(state, state.clock[0]["slots"])
    cells, factors, judged, covariance = (
        views[n] for n in ("agile", "factors", "blend", "covariance")
    )
    scale = factors[:, fast_members.SCALE : fast_members.SCALE + WIDTH]
    curves = state.curves[: state.clock[0]["heads"]]
    heads = state.cell_heads[FIRST_CELL : state.counts[0]["cells"]]
    losses = judged[[blend.LOSS, blend.INFORMATION, blend.CURVATURE, blend.UNCERTAINTY]]
    # Earlier releases could take a variance below 0. The next step of its weight mends that.
    largest = fast_members.LARGEST_VARIANCE
    return {
        "its scales": (scale, 1e-120, 1e100),
        "the size of its weights": (cells[:, :MEAN] * scale[heads], -1e12, 1e12),
        "its means": (cells[:, MEAN:VARIANCE], -1e12, 1e12),
        "its variances": (cells[:, VARIANCE:], -largest, largest),
        "its steady weights": (views["steady"][:, :STEADY_VARIANCE], -1e12, 1e12),
        "its steady variances": (
            views["steady"][:, STEADY_VARIANCE:],
            -largest,
            largest,
        ),
        "its curves' weights": (curves[..., :STEADY_VARIANCE], -1e12, 1e12),
        "its curves' variances": (
            curves[..., STEADY_VARIANCE:],
            -largest,
            largest,
        ),
        "its counts of steps": (factors[:, fast_members.STEPS :], 0, 2**62),
        "its covariances": (np.linalg.eigvalsh(covariance), -1e-6, 1e6),
        "that its covariances are symmetric": (covariance - covariance.mT, 0, 0),
        "its slopes": (judged[blend.SLOPE], blend.LEAST_SLOPE, blend.LARGEST_SLOPE),
        "its shares": (judged[blend.MIX], 0, 2 * blend.LARGEST_SLOPE),
        "its losses": (losses, 0, 1e50),
        "its records": (judged[blend.RECORD], -1e50, 1e50),
        "its scaler": (views["scaler"][[scaler.COUNT, scaler.FIRST_ROW, scaler.VARIANCE]], 0, 1e70),
        "its usual rows": (views["usual"], 0, 1e12),
        "its hold": (state.hold, 0, 2**53),
        "its held shares": (
            state.hold[[blend.ORDERED_SHARE, blend.BATCH_SHARE]].sum(keepdims=True),
            0,
            0.9999,
        ),
        "its hold's options": (state.hold[blend.PROMPT :], 0, scaler.OUTLIER),
        "its runs": (views["runs"], 0, 1e12),
    }


_COUNTS = ("work", "swept_at", "run")


def _met_buckets(state: State) -> NDArray[np.intp]:
    """The buckets that have had a value. The others are unchanged, and need not be saved."""
    low, high = state.reach[:, : state.counts[0]["curves"], None]
    return np.flatnonzero((low <= np.arange(BUCKETS)) & (np.arange(BUCKETS) <= high))


def _views(state: State, scaled: int) -> Named:
    clock, counts = state.clock[0], state.counts[0]
    heads, places, cells = clock["heads"], clock["slots"] + 1, slice(FIRST_CELL, counts["cells"])
    return {
        "agile": state.fast[cells],
        "steady": state.steady[cells],
        "factors": state.factors[:heads],
        "covariance": state.covariance[:heads, :places, :places],
        "reach": state.reach[:, : counts["curves"]],
        "blend": state.blend,
        "scaler": state.scaler[:, :scaled],
        "usual": state.usual,
        "runs": state.runs[:, : max(heads, 2)],
    }


_SLOW_FILTER = 6
_FIRST_LAG = 8.0


def from_first_format(given: Named, work: int, swept_at: int) -> dict[str, NDArray[Any]]:
    """Format 1's arrays as format 2's, with the same scores. The steady members copy the blend."""
    members = take(given, "members", np.float64, -1, -1, FAST_COLUMNS)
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
        variances = np.minimum(cells[:, [VARIANCE + _SLOW_FILTER]], steady_members.LINE_PRIORS)
        slow = np.c_[np.repeat(weights[:, None], WIDTH, axis=1), variances].astype(np.float32)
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
