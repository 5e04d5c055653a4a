"""The two members of `auto` that a refit sets: ORDERED and BATCH.

They take the place of two of the steady members, so that the weights, the explanations
and the local scorer need not know of them. See `blend` for how they are mixed in.
"""

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Singles, Slots
from dogvane.jit.compiler import kernel, unchecked
from dogvane.jit.lanes import WIDTH
from dogvane.rules.auto import extras, fast_members
from dogvane.rules.auto.blend import BATCH, HELD_ROWS, MIX, ORDERED
from dogvane.rules.auto.scaler import SQUARED
from dogvane.rules.auto.state import (
    FIRST_CELL,
    MEAN,
    MEMBERS,
    NOW,
    STEADY,
    STEADY_VARIANCE,
    WEIGHT,
    State,
)
from dogvane.rules.auto.steps import score_row
from dogvane.rules.block import BUCKETS, Task
from dogvane.rules.lessons import Lessons, Prior

_MOST_WEIGHTS = 1 << 21
"""Of the batch fit. With many classes and many words, the rarest words keep the base's weights."""
_FEWEST_MISSING = 20


def blend_of(state: State) -> Prior:
    """The blend of all the members as one set of weights."""
    clock, mix = state.clock[0], state.blend[MIX]
    heads, cells = int(clock["heads"]), slice(int(state.counts[0]["cells"]))
    scales = state.factors[state.cell_heads[cells], fast_members.SCALE : fast_members.SCALE + WIDTH]
    by_cell = (
        _mixed(state.fast[cells, NOW:MEAN] * scales, mix[NOW:MEAN])
        + _mixed(state.fast[cells, MEAN:STEADY], mix[MEAN:STEADY])
        + _mixed(state.steady[cells, WEIGHT:STEADY_VARIANCE], mix[STEADY:])
    )
    curves = state.curves[:heads, : state.counts[0]["curves"] * BUCKETS, WEIGHT:STEADY_VARIANCE]
    lines = by_cell[state.cell_of[:heads, : clock["slots"] + 1]]
    return Prior(lines, _mixed(curves, mix[STEADY:]), int(clock["age"]))


def set_members(state: State, task: Task, base: Prior, rows: Rows, lessons: Lessons) -> Floats:
    """Freeze the blend as ORDERED, and fit BATCH. Gives BATCH's scores on the rows."""
    # Imported only now, since a model that is never refitted need not wait for SciPy.
    from scipy.sparse import csr_array

    from dogvane.rules.auto import regression

    ordered = blend_of(state)
    (heads, places), buckets = ordered.lines.shape, ordered.curves.shape[1]
    usual = state.extras.usual[:heads]
    usual[..., ORDERED] = _mixed(usual[..., :MEMBERS], state.blend[MIX])
    _set_member(state, ORDERED, ordered.lines, ordered.curves)

    room = rows.size * rows.width if rows.width >= 0 else int(rows.starts[rows.size])
    starts, columns = np.zeros(rows.size + 1, np.int32), np.empty(2 * room + rows.size, np.int32)
    values, offsets = np.empty(len(columns)), np.zeros((rows.size, heads))
    _write_inputs(state, task, rows, (starts, columns, values), offsets)
    # The regression's priors are in log-odds, so its inputs are not brought to length 1.
    length = float(np.sqrt(state.usual[SQUARED])) or 1.0
    columns, values = columns[: starts[-1]], values[: starts[-1]] * length
    inputs = csr_array((values, columns, starts), (rows.size, places + buckets))

    weights = np.zeros((places + buckets, heads))
    weights[: base.lines.shape[1]] = base.lines.T / length
    weights[places : places + base.curves.shape[1]] = base.curves.T / length
    has_cell = state.cell_of[:heads, :places].T >= FIRST_CELL
    weights[:places] *= has_cell
    counts, owners = np.bincount(columns, minlength=places)[:places], _owners(rows, places)
    fitted = np.sort(np.argsort(-counts, kind="stable")[: _MOST_WEIGHTS // heads])
    fitted = fitted[counts[fitted] > 0]
    if len(fitted) < np.count_nonzero(counts):
        left_out = np.setdiff1d(np.flatnonzero(counts), fitted)
        offsets += inputs[:, left_out] @ weights[left_out]
    # The bias is one group, the lines of all numbers another, and each other feature has its own.
    groups = np.where(fitted > 0, np.where(owners[fitted] == fitted - 1, 1, owners[fitted] + 3), 0)
    used = np.r_[fitted, places : places + buckets]
    problem = regression.Problem(
        inputs[:, used], offsets, groups, has_cell[fitted], weights[used], base.rows
    )
    weights[used], trust, scores = regression.fit(problem, lessons)
    weights[:places][counts == 0] *= trust
    _set_member(state, BATCH, weights[:places].T * length, weights[places:].T * length)

    # A feature that was hardly ever missing stands in with its mean contribution. Where it was
    # missing more often, the fit has taken that for 0.
    curved = np.flatnonzero(state.curve_of >= 0)
    owners = np.r_[owners, curved[np.argsort(state.curve_of[curved])].repeat(BUCKETS)]
    features = np.where(owners >= 0, state.extras.feature_of[owners], -1)
    means = np.zeros((usual.shape[1] + 1, heads))
    np.add.at(means, features, weights * (inputs.T @ lessons.weights)[:, None])
    present = np.bincount(features[:places] + 1, counts, len(means))[1:]
    is_usual = present > rows.size - min(_FEWEST_MISSING, rows.size / 4)
    usual[..., BATCH] = means[:-1].T * is_usual * length / lessons.weights.sum()
    return scores


def held_members(state: State) -> dict[int, float]:
    held = (ORDERED, BATCH) if state.hold[HELD_ROWS] else ()
    return {member: float(state.blend[MIX, member]) for member in held}


def keep_watched_member(state: State, served: State, old_slots: Slots) -> None:
    """Copy the member that the drift detector follows from the served model.

    It thus goes on as if there were no refits, and a refit cannot look like drift.
    """
    lane, old_places = (
        fast_members.WATCHED,
        np.append(0, np.where(old_slots < 0, -1, old_slots + 1)),
    )
    for head in range(served.clock[0]["heads"]):
        cells = state.cell_of[head, : len(old_places)]
        old_cells = served.cell_of[head, old_places[cells >= FIRST_CELL]]
        old_cells[old_places[cells >= FIRST_CELL] < 0] = 0
        cells = cells[cells >= FIRST_CELL]
        for column in (NOW + lane, MEAN + lane):
            state.fast[cells, column] = served.fast[old_cells, column]
        state.factors[head, lane::WIDTH] = served.factors[head, lane::WIDTH]


def _mixed(members: Floats | Singles, mix: Floats) -> Floats:
    mixed: Floats = np.einsum("...m,m->...", members.astype(np.float64), mix)
    return mixed


def _set_member(state: State, member: int, lines: Floats, curves: Floats) -> None:
    """With no variance left, its weights stay as they are."""
    (heads, places), lane = lines.shape, member - STEADY
    cells = state.cell_of[:heads, :places]
    own = cells >= FIRST_CELL
    state.steady[cells[own], WEIGHT + lane] = lines[own]
    state.steady[cells[own], STEADY_VARIANCE + lane] = 0.0
    # Buckets that no value has reached are not saved, so they must stay as they started.
    low, high = state.reach[:, : curves.shape[1] // BUCKETS, None]
    met = np.flatnonzero((low <= np.arange(BUCKETS)) & (np.arange(BUCKETS) <= high))
    state.curves[:heads, met, WEIGHT + lane] = curves[:, met]
    state.curves[:heads, met, STEADY_VARIANCE + lane] = 0.0


def _owners(rows: Rows, places: int) -> NDArray[np.intp]:
    """For each place, the slot of the feature that it belongs to, or −1."""
    owners = np.full(places, -1)
    count = rows.width if rows.width >= 0 else rows.starts[rows.size]
    slots = rows.slots[:count]
    owners[np.maximum(slots, ~slots) + 1] = slots if rows.width >= 0 else rows.owners[:count]
    return owners


@unchecked
@kernel
def _write_inputs(
    state: State, task: Task, rows: Rows, matrix: tuple[Slots, Slots, Floats], offsets: Floats
) -> None:
    """Write the rows as the members see them, and what their extras add to every member."""
    starts, columns, values = matrix
    at, places = 0, state.clock[0].slots + 1
    for row in range(rows.size):
        scaled = score_row(state, task, rows, row)
        for i in range(scaled.size):
            columns[at], values[at] = scaled.slots[i] + 1, rows.inputs[i] * scaled.unit
            at += 1
        for i in range(scaled.curves):
            columns[at], values[at] = places + state.buckets[i], scaled.unit
            at += 1
        starts[row + 1] = at
        for head in range(offsets.shape[1] if state.extras.totals[0].active else 0):
            offsets[row, head] = extras.extras_of(state, head)[3]
