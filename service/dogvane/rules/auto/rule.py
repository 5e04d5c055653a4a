"""The class that owns the arrays of `auto`. `rules.protocol.Rule` describes its methods."""

from collections.abc import Sequence

import numpy as np

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Slots
from dogvane.jit.compiler import unchecked
from dogvane.jit.untrusted import Named, Ranges
from dogvane.rules.auto import (
    blend,
    capacity,
    curves,
    extras_store,
    frozen_members,
    linear_view,
    saved_form,
    scaler,
    steps,
)
from dogvane.rules.auto.effect_shares import effect_share
from dogvane.rules.auto.state import FIRST_CELL, MEMBERS, STEADY, STEADY_COLUMNS, WEIGHT, State
from dogvane.rules.auto.steps import CELL_BYTES, SHARED_PLACES
from dogvane.rules.block import BUCKETS, Steps, Task
from dogvane.rules.effects import EffectReader
from dogvane.rules.formula import Curves, Formula, Scaling
from dogvane.rules.lessons import Lessons, Prior
from dogvane.rules.protocol import Budget
from dogvane.settings import Settings

_allot = unchecked(steps.allot)
_CURVE_BYTES = BUCKETS * STEADY_COLUMNS * 4
_ROWS_OF_CODES = 512
_LEAST_LIVE_SHARE = 1e-3
"""It is never 0, so that the live member's score can be worked out from the whole."""
_FEWEST_HELD_ROWS = 256
_OUTLIER_LIMIT = 2.0
"""In place of `scaler.OUTLIER`. It spreads the bulk of a heavy-tailed number over many buckets."""
_VALUES_AT_ONCE = 1 << 16
"""Room is made for a new cell for each value, so a large batch is learned in parts."""


class Auto:
    steps = Steps(
        steps.learn,
        steps.score,
        linear_view.explain,
        linear_view.direction,
        linear_view.steady_direction,
        linear_view.bends,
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
        self._has_extras = budget.edition >= 3
        share = left // 16 if self._has_extras else 0
        each_feature = extras_store.feature_bytes(budget.heads)
        self._most_features = min(extras_store.MOST_FEATURES, share // each_feature)
        each_code = extras_store.code_bytes(budget.heads)
        most_codes = min(extras_store.MOST_CODES, share // each_code)
        left -= self._most_features * each_feature + most_codes * each_code
        self._most_cells = FIRST_CELL + left // CELL_BYTES
        extras = extras_store.empty(most_codes)
        self.state: State = capacity.empty(clock, settings.bias, settings.pace == "steady", extras)
        self._counts: np.void = self.state.counts[0]

    @property
    def full(self) -> bool:
        return bool(self._counts["cells"] >= self._most_cells)

    def nbytes(self) -> int:
        heads, totals = self._heads, self.state.extras.totals[0]
        return int(
            self._counts["cells"] * CELL_BYTES
            + self._counts["curves"] * heads * _CURVE_BYTES
            + totals["features"] * extras_store.feature_bytes(heads)
            + totals["codes"] * extras_store.code_bytes(heads)
        )

    def tune(self, settings: Settings) -> None:
        if (steady_only := settings.pace == "steady") != self.state.steady_only:
            self.state = self.state._replace(steady_only=steady_only)
            self._update_shares()

    def make_room(self, heads: int, slots: int) -> None:
        self.state = capacity.for_slots(self.state, heads, slots, self._bias)

    def prepare(self, rows: Rows, start: int) -> int:
        if start == 0:
            self._allot(rows)
        stop = self._reserve_codes(start, rows.size)
        state, (heads, places) = self.state, self.state.cell_of.shape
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
            scales[scaler.LOW],
            scales[scaler.HIGH],
            novel=float(state.clock[0]["age"] >= 8),
            clip=scaler.CLIP,
            bias_squared=self._bias * scaler.BIAS_INPUT**2,
            own=min(0.02 + 2 * float(state.usual[scaler.CHANGES]), 1.0),
            usual_size=float(state.usual[scaler.SQUARED]),
        )
        extras = None
        if self._has_extras:
            extras = extras_store.weights_of(state.extras, len(weights), state.blend[blend.MIX])
        return Formula(weights, biases, scaling, self._curves(len(weights)), extras)

    def effects(self) -> EffectReader:
        return EffectReader(effect_share, self.state.extras)

    def arrays(self) -> Named:
        arrays = saved_form.arrays_of(self.state)
        if not self._has_extras:
            return arrays
        return {**arrays, **extras_store.arrays_of(self.state.extras, self._heads)}

    def load(self, given: Named) -> None:
        self.state = saved_form.loaded(self.state, given)
        if self._has_extras:
            slots = self.state.clock[0]["slots"]
            extras = extras_store.loaded(self.state.extras, given, self._heads, slots)
            self.state = self.state._replace(extras=extras)

    def ranges(self) -> Ranges:
        extras = extras_store.ranges_of(self.state.extras, self._heads)
        return {**saved_form.ranges_of(self.state), **extras}

    def begin_refit(self) -> Prior:
        prior = frozen_members.blend_of(self.state)
        self.release()
        self.state.hold[blend.OUTLIER_LIMIT] = _OUTLIER_LIMIT
        return prior

    def finish_refit(self, task: Task, prior: Prior, rows: Rows, lessons: Lessons) -> Floats:
        return frozen_members.set_members(self.state, task, prior, rows, lessons)

    def hold(self, shares: Floats, prompt: bool, rows: int) -> None:
        state, held = self.state, [blend.ORDERED, blend.BATCH]
        state.hold[[blend.ORDERED_SHARE, blend.BATCH_SHARE]] = shares[1:] * (1 - _LEAST_LIVE_SHARE)
        state.hold[[blend.HELD_ROWS, blend.PROMPT]] = max(rows, _FEWEST_HELD_ROWS), prompt
        state.blend[blend.LOSS, held] = state.blend[blend.RECORD, held] = 0.0
        self._update_shares()

    def release(self) -> None:
        """End the hold, so that the frozen members are like any others."""
        if self.state.hold[blend.HELD_ROWS]:
            self.state.hold[: blend.OUTLIER_LIMIT] = 0
            self._update_shares()

    def held_members(self) -> dict[int, float]:
        return frozen_members.held_members(self.state)

    def keep_watched_member(self, served: State, old_slots: Slots) -> None:
        frozen_members.keep_watched_member(self.state, served, old_slots)

    def _update_shares(self) -> None:
        blend.update_shares(
            self.state.blend, self.state.steady_only, self.state.usual, self.state.hold
        )

    @property
    def _heads(self) -> int:
        return int(self.state.clock[0]["heads"])

    def _allot(self, rows: Rows) -> None:
        """Give records and curves to the features that are new in these rows."""
        state, extras = self.state, self.state.extras
        while True:
            capacity_now = len(extras.features)
            _allot(state, rows, self._most_curves, min(capacity_now, self._most_features))
            if not extras.totals[0]["features"] == capacity_now < self._most_features:
                break
            features, codes = min(4 * capacity_now + 8, self._most_features), extras.effects.keys
            extras = extras_store.with_capacity(extras, len(extras.usual), features, len(codes))
            state = state._replace(extras=extras)
        if self._counts["curves"] * BUCKETS > state.curves.shape[1]:
            state = capacity.for_curves(state, int(self._counts["curves"]))
        self.state = state

    def _reserve_codes(self, start: int, stop: int) -> int:
        """Make room for every whole number to be a new code. Returns the row where that ends."""
        extras = self.state.extras
        numbers, used, most = extras.totals[["numbers", "codes", "most_codes"]].item()
        spare = len(extras.effects.keys) - used
        if not numbers or used + spare >= most:
            return stop
        # The first row with a fraction rules a number out, so a young model takes few at a time.
        wanted = min(stop - start, max(int(self.state.clock[0]["age"]), 1), _ROWS_OF_CODES)
        if spare < numbers * wanted:
            spare = min(2 * numbers * wanted + used // 2, most - used)
            heads, features = extras.usual.shape[:2]
            extras = extras_store.with_capacity(extras, heads, features, used + spare)
            self.state = self.state._replace(extras=extras)
        return stop if used + spare >= most else min(stop, start + int(spare // numbers))

    def _curves(self, heads: int) -> Curves:
        state = self.state
        slots = np.flatnonzero(state.curve_of >= 0).astype(np.int32)
        numbers = state.curve_of[slots]
        low, high = state.reach[:, numbers, None]
        buckets = np.minimum(np.maximum(np.arange(BUCKETS), low), np.maximum(high, 0))
        members = state.curves[:heads, numbers[:, None] * BUCKETS + buckets]
        weights = members[..., WEIGHT : WEIGHT + MEMBERS - STEADY] @ state.blend[blend.MIX, STEADY:]
        return Curves(slots, curves.EDGES, weights - weights.mean(axis=0) if heads > 1 else weights)
