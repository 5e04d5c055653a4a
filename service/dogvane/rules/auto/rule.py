"""The class that owns the arrays of `auto`. `rules.protocol.Rule` describes its methods."""

from collections.abc import Sequence

import numpy as np

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Slots
from dogvane.jit.compiler import unchecked
from dogvane.jit.untrusted import Named, Ranges
from dogvane.rules.auto import blend, capacity, curves, linear_view, saved_form, scaler, steps
from dogvane.rules.auto.state import FIRST_CELL, MEMBERS, STEADY, STEADY_COLUMNS, WEIGHT, State
from dogvane.rules.auto.steps import CELL_BYTES, SHARED_PLACES
from dogvane.rules.block import Steps
from dogvane.rules.formula import Curves, Formula, Scaling
from dogvane.rules.protocol import Budget
from dogvane.settings import Settings

_allot_curves = unchecked(curves.allot_curves)
_CURVE_BYTES = curves.BUCKETS * STEADY_COLUMNS * 4
_VALUES_AT_ONCE = 1 << 16
"""Room is made for a new cell for each value, so a large batch is learned in parts."""


class Auto:
    steps = Steps(
        steps.learn,
        steps.score,
        linear_view.explain,
        linear_view.direction,
        linear_view.steady_direction,
    )
    calibrated = True
    linear = True
    kept_marks = MEMBERS
    watched_slots = 2048
    start: Sequence[float] = ()

    def __init__(self, settings: Settings, clock: Record, budget: Budget) -> None:
        self._bias, self._many = settings.bias, settings.many
        self._most_curves = min(
            curves.MOST_CURVES, budget.bytes // 4 // (budget.heads * _CURVE_BYTES)
        )
        left = budget.bytes - self._most_curves * budget.heads * _CURVE_BYTES
        self._most_cells = FIRST_CELL + left // CELL_BYTES
        self.state: State = capacity.empty(clock, settings.bias, settings.pace == "steady")
        self._counts: np.void = self.state.counts[0]

    @property
    def full(self) -> bool:
        return bool(self._counts["cells"] >= self._most_cells)

    def nbytes(self) -> int:
        heads = self.state.clock[0]["heads"]
        return int(
            self._counts["cells"] * CELL_BYTES + self._counts["curves"] * heads * _CURVE_BYTES
        )

    def tune(self, settings: Settings) -> None:
        if (steady_only := settings.pace == "steady") != self.state.steady_only:
            self.state = self.state._replace(steady_only=steady_only)
            blend.update_shares(self.state.blend, steady_only, self.state.usual)

    def make_room(self, heads: int, slots: int) -> None:
        self.state = capacity.for_slots(self.state, heads, slots, self._bias)

    def prepare(self, rows: Rows, start: int) -> int:
        state, stop = self.state, rows.size
        heads, places = state.cell_of.shape
        if start == 0:
            _allot_curves(state.curve_of, state.counts, rows, self._most_curves)
            if self._counts["curves"] * curves.BUCKETS > state.curves.shape[1]:
                state = capacity.for_curves(state, int(self._counts["curves"]))
        needed = min(FIRST_CELL + heads * places, self._most_cells)
        if self._many and rows.width < 0 and len(state.fast) < needed:
            reached = rows.starts[start] + _VALUES_AT_ONCE
            stop = min(int(rows.starts.searchsorted(reached)), stop)
            new = heads * min(places, SHARED_PLACES) + int(rows.starts[stop] - rows.starts[start])
            if (enough := int(self._counts["cells"]) + new) > len(state.fast):
                enough = max(enough, len(state.fast) * 3 // 2)
            needed = min(needed, enough)
        self.state = capacity.for_cells(state, needed) if needed > len(state.fast) else state
        return stop

    def keep(self, heads: Sequence[int], slots: Slots) -> None:
        self.state = capacity.kept(self.state, heads, slots, self._bias, self._many)

    def formula(self, weights: Floats, biases: Floats) -> Formula:
        state = self.state
        scales = state.scaler[:, : weights.shape[1]].copy()
        scaling = Scaling(
            scales[scaler.COUNT] > 0,
            scales[scaler.CENTRE],
            scales[scaler.GAIN],
            scales[scaler.SHIFT],
            novel=float(state.clock[0]["age"] >= 8),
            clip=scaler.CLIP,
            bias_squared=self._bias * scaler.BIAS_INPUT**2,
            own=min(0.02 + 2 * float(state.usual[scaler.CHANGES]), 1.0),
            usual_size=float(state.usual[scaler.SQUARED]),
        )
        return Formula(weights, biases, scaling, self._curves(len(weights)))

    def arrays(self) -> Named:
        return saved_form.arrays_of(self.state)

    def load(self, given: Named) -> None:
        self.state = saved_form.loaded(self.state, given)

    def ranges(self) -> Ranges:
        return saved_form.ranges_of(self.state)

    def _curves(self, heads: int) -> Curves:
        state = self.state
        slots = np.flatnonzero(state.curve_of >= 0).astype(np.int32)
        numbers = state.curve_of[slots]
        low, high = state.reach[:, numbers, None]
        buckets = np.minimum(np.maximum(np.arange(curves.BUCKETS), low), np.maximum(high, 0))
        members = state.curves[:heads, numbers[:, None] * curves.BUCKETS + buckets]
        weights = members[..., WEIGHT : WEIGHT + MEMBERS - STEADY] @ state.blend[blend.MIX, STEADY:]
        return Curves(slots, curves.EDGES, weights - weights.mean(axis=0) if heads > 1 else weights)
