"""Allocates, grows and shrinks the arrays of `auto`. Spare capacity holds initial values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Record, Slots, aligned, enlarged
from dogvane.jit.lanes import WIDTH
from dogvane.rules.auto import blend, extras_store, fast_members, runs, scaler, steady_members
from dogvane.rules.auto.state import (
    BLANK_BIAS,
    COUNTS,
    FAST_COLUMNS,
    FIRST_CELL,
    MARKS,
    MEMBERS,
    STEADY_COLUMNS,
    STEADY_VARIANCE,
    VARIANCE,
    Extras,
    State,
)
from dogvane.rules.block import BUCKETS


def empty(clock: Record, bias: bool, steady_only: bool, extras: Extras) -> State:
    """A state with no heads, slots or curves."""
    counts = np.zeros(1, COUNTS)
    counts["cells"] = FIRST_CELL
    blanks = aligned(FIRST_CELL, FAST_COLUMNS)
    blanks[:, VARIANCE:] = fast_members.PRIORS
    blanks[BLANK_BIAS, : fast_members.CHAINS] = fast_members.FIRST_BIAS * bias
    steady_blanks = aligned(FIRST_CELL, STEADY_COLUMNS, dtype=np.float32)
    steady_blanks[:, STEADY_VARIANCE:] = steady_members.LINE_PRIORS, steady_members.BIAS_PRIORS
    judged = aligned(blend.BLEND_ROWS, MEMBERS)
    judged[blend.SLOPE], judged[blend.MIX] = 1.0, 1 / MEMBERS
    usual = np.zeros(scaler.USUAL)
    usual[[scaler.CHANGES, scaler.LONG_CHANGES, scaler.ONES]] = 0.5
    return State(
        clock=clock,
        counts=counts,
        steady_only=steady_only,
        scores=np.zeros(0),
        marks=np.zeros((0, 0)),
        cell_of=np.zeros((0, 0), np.int32),
        cell_heads=np.zeros(FIRST_CELL, np.uint8),
        fast=blanks,
        factors=np.zeros((0, 0)),
        covariance=np.zeros((0, 0, 0)),
        steady=steady_blanks,
        curve_of=np.zeros(0, np.int32),
        reach=np.zeros((0, 0), np.int32),
        curves=np.zeros((0, 0, 0), np.float32),
        buckets=np.zeros(1, np.int32),
        blend=judged,
        scaler=np.zeros((0, 0)),
        usual=usual,
        runs=np.zeros((0, 0)),
        hold=np.zeros(blend.HOLD),
        extras=extras,
    )


def for_slots(state: State, heads: int, slots: int, bias: bool) -> State:
    cell_of = np.zeros((heads, slots + 1), np.int32)
    cell_of[:, 0] = BLANK_BIAS
    covariance = aligned(heads, fast_members.JOINT_PLACES, fast_members.JOINT_PLACES)
    covariance[:] = np.eye(fast_members.JOINT_PLACES) * fast_members.PRIORS[fast_members.JOINT]
    factors = aligned(heads, fast_members.FACTORS)
    factors[:, fast_members.SCALE : fast_members.SCALE + WIDTH] = 1.0
    factors[:, fast_members.SQUARED :] = fast_members.FIRST_BIAS**2 * bias
    extras = extras_store.for_slots(state.extras, heads, slots)
    state = _enlarged(
        state._replace(scores=np.zeros(heads), marks=aligned(heads + 1, MARKS), extras=extras),
        cell_of=cell_of,
        covariance=covariance,
        factors=factors,
        curve_of=np.full(slots, -1, np.int32),
        scaler=aligned(scaler.SCALER_ROWS, slots),
        runs=np.zeros((runs.RUNS_ROWS, max(heads, 2))),
    )
    return (
        state if len(state.curves) == heads else for_curves(state, int(state.counts[0]["curves"]))
    )


def for_curves(state: State, count: int) -> State:
    curves = aligned(len(state.cell_of), count * BUCKETS, STEADY_COLUMNS, dtype=np.float32)
    curves[..., STEADY_VARIANCE:] = np.tile(steady_members.bucket_priors(), (count, 1))
    reach = np.tile(np.array([[0], [-1]], np.int32), count + WIDTH)
    return _enlarged(
        state._replace(buckets=np.zeros(count + WIDTH, np.int32)), curves=curves, reach=reach
    )


def for_cells(state: State, count: int) -> State:
    return _enlarged(
        state,
        fast=aligned(count, FAST_COLUMNS),
        steady=aligned(count, STEADY_COLUMNS, dtype=np.float32),
        cell_heads=np.zeros(count, np.uint8),
    )


def kept(state: State, heads: Sequence[int], slots: Slots, bias: bool, many: bool) -> State:
    """With only these heads and slots, in this order. A slot of −1 starts afresh."""
    new = empty(state.clock, bias, state.steady_only, extras_store.kept(state.extras, heads, slots))
    new = new._replace(blend=state.blend, usual=state.usual, hold=state.hold)
    new = for_slots(new, len(state.cell_of), len(state.curve_of), bias)
    to, old = np.flatnonzero(slots >= 0), slots[slots >= 0]
    places, old_places, used = np.r_[0, to + 1], np.r_[0, old + 1], slice(len(heads))
    new.factors[used], new.scaler[:, to] = state.factors[heads], state.scaler[:, old]
    joint = old_places < fast_members.JOINT_PLACES
    every, before, after = range(len(heads)), old_places[joint], places[joint]
    new.covariance[np.ix_(every, after, after)] = state.covariance[
        np.ix_(list(heads), before, before)
    ]
    if many:
        last = int(state.usual[scaler.LAST_LABEL])
        new.runs[:, used] = state.runs[:, heads]
        new.usual[scaler.LAST_LABEL] = heads.index(last) if last in heads else 0
    else:
        new.runs[:] = state.runs

    cell_of = state.cell_of[np.ix_(list(heads), old_places)]
    cells = np.union1d(np.arange(FIRST_CELL), cell_of)
    new = for_cells(new, len(cells))
    new.fast[:], new.steady[:] = state.fast[cells], state.steady[cells]
    new.cell_of[used, places] = moved = cells.searchsorted(cell_of)
    new.cell_heads[moved] = np.arange(len(heads))[:, None]

    curved = state.curve_of[old] >= 0
    numbers = state.curve_of[old[curved]]
    new = for_curves(new, len(numbers))
    new.curve_of[to[curved]] = np.arange(len(numbers))
    new.reach[:, :-WIDTH] = state.reach[:, numbers]
    buckets = (numbers[:, None] * BUCKETS + np.arange(BUCKETS)).ravel()
    new.curves[used] = state.curves[np.ix_(np.array(heads, np.intp), buckets)]
    state.counts["cells"], state.counts["curves"] = len(cells), len(numbers)
    return new._replace(counts=state.counts)


def _enlarged(state: State, **larger: NDArray[Any]) -> State:
    for name, array in larger.items():
        enlarged(getattr(state, name), array)
    return state._replace(**larger)  # type: ignore[arg-type]
