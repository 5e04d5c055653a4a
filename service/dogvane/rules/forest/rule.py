"""The class that owns the arrays of `forest`, and resizes them as rows, slots and heads change."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dogvane.errors import InvalidSettings, TooLarge
from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Slots
from dogvane.jit.lanes import WIDTH
from dogvane.jit.untrusted import Named, Ranges
from dogvane.rules.auto.frozen_members import held_members
from dogvane.rules.auto.rule import Auto
from dogvane.rules.block import Steps, Task
from dogvane.rules.effects import EffectReader
from dogvane.rules.forest import batch_trees, boosting, saved_form, steps, trees
from dogvane.rules.forest.explanation import new_walk
from dogvane.rules.forest.members import LINEAR_PART, Members, new_members
from dogvane.rules.forest.stack import BOOSTED, LINEAR, MIXED, OPINIONS, new_stack
from dogvane.rules.forest.steps import State
from dogvane.rules.forest.window import (
    FEWEST_COLUMNS,
    FEWEST_ROWS,
    FILL,
    FREE,
    GAIN,
    MISSING,
    MOST_COLUMNS,
    MOST_ROWS,
)
from dogvane.rules.formula import Formula
from dogvane.rules.lessons import Lessons, Prior
from dogvane.rules.protocol import Budget
from dogvane.settings import Settings

_FIRST_ROWS = 64


class Forest:
    steps = Steps(
        steps.learn,
        steps.score,
        steps.explain,
        steps.direction,
        steps.steady_direction,
        steps.bends,
        steps.turn_beyond,
    )
    calibrated = True
    linear = False
    kept_marks = OPINIONS + WIDTH
    watched_slots = Auto.watched_slots
    start: Sequence[float] = ()

    def __init__(self, settings: Settings, clock: Record, budget: Budget) -> None:
        self._many = settings.many
        self._most_rows, self._most_columns = _largest_window(budget.bytes // 2, budget.heads)
        set_aside = _bytes_for(self._most_rows, self._most_columns, budget.heads)
        self._auto = Auto(settings, clock, budget._replace(bytes=budget.bytes - set_aside))
        self.state = State(
            clock=clock,
            scores=np.zeros(0),
            marks=np.zeros((0, self.kept_marks)),
            linear=self._auto.state,
            members=new_members(_FIRST_ROWS, 0, 0, 0),
            stack=new_stack(),
            walk=new_walk(),
            steady=settings.pace == "steady",
        )

    @property
    def full(self) -> bool:
        return self._auto.full

    def nbytes(self) -> int:
        rows = min(int(self._counters["rows"]), self._most_rows)
        own = _bytes_for(rows, int(self._counters["width"]), self._in_use[0])
        return (
            self._auto.nbytes()
            + own
            + sum(field.nbytes for field in self.state.members.batch_trees)
        )

    def tune(self, settings: Settings) -> None:
        self._auto.tune(settings)
        self._update_state(steady=settings.pace == "steady")

    def make_room(self, heads: int, slots: int) -> None:
        self._auto.make_room(heads, slots)
        self._update_state(scores=np.zeros(heads), marks=np.zeros((heads, self.kept_marks)))
        self._move(len(self.state.members.window.labels), slots)

    def prepare(self, rows: Rows, start: int) -> int:
        stop = self._auto.prepare(rows, start)
        self._update_state()
        self._have_room_for(int(self._counters["rows"]) + stop - start)
        return stop

    def keep(self, heads: Sequence[int], slots: Slots) -> None:
        # The batch trees may read a column that goes, so they wait for the next refit.
        self._auto.release()
        self._auto.keep(heads, slots)
        self._set_batch_trees(boosting.new_grove(0))
        members = self.state.members
        if self._many:
            _keep_classes(members, heads)
        # A dropped feature may have given the answer away, and then all the fits are built on it.
        if _keep_slots(members, slots):
            _start_over(members, len(heads), self._many)
            self._update_state(stack=new_stack())

    def formula(self, weights: Floats, biases: Floats) -> Formula:
        return self._auto.formula(weights, biases)

    def effects(self) -> EffectReader:
        weights = self.state.stack.weights[MIXED]
        factor = float(weights[LINEAR] + LINEAR_PART * weights[BOOSTED])
        if held := self.held_members():
            ordered, batch = held.values()
            factor = (1 - ordered - batch) * factor + ordered + LINEAR_PART * batch
        return self._auto.effects()._replace(factor=factor)

    def arrays(self) -> Named:
        own = {**self._views(), **saved_form.nodes_of(self.state.members)}
        return {
            **self._auto.arrays(),
            **own,
            **batch_trees.arrays_of(self.state.members.batch_trees),
        }

    def load(self, given: Named) -> None:
        rows, held, width = saved_form.size_of(given)
        if held > self._most_rows or width > self._most_columns:
            raise TooLarge("the model's window is larger than --max-model-bytes allows here")
        if held < rows:
            self._most_rows = held  # A ring that has gone round keeps its length.
        self._auto.load(given)
        self._update_state()
        self._have_room_for(held)
        if width > len((window := self.state.members.window).owners):  # Slots were dropped.
            self._move(len(window.labels), len(window.sightings), width)
        heads, slots = self._in_use
        classes = max(heads, 1) if self._many else 2
        saved_form.restore(self.state.members, self.state.stack, given, heads, slots, classes)
        self._set_batch_trees(batch_trees.loaded(given, heads, width))

    def ranges(self) -> Ranges:
        refitted = batch_trees.ranges_of(self.state.members.batch_trees)
        return {**self._auto.ranges(), **saved_form.ranges_of(self._views()), **refitted}

    def begin_refit(self) -> Prior:
        self._set_batch_trees(boosting.new_grove(0))
        return self._auto.begin_refit()

    def finish_refit(self, task: Task, prior: Prior, rows: Rows, lessons: Lessons) -> None:
        scores = self._auto.finish_refit(task, prior, rows, lessons)
        groves = batch_trees.fit(self.state.members.window, rows, lessons, scores)
        self._set_batch_trees(groves)

    def hold(self, shares: Floats, prompt: bool, rows: int) -> None:
        self._auto.hold(shares, prompt, rows)

    def held_members(self) -> dict[int, float]:
        return held_members(self.state.linear)

    def keep_watched_member(self, served: State, old_slots: Slots) -> None:
        self._auto.keep_watched_member(served.linear, old_slots)

    @property
    def _counters(self) -> np.void:
        counters: np.void = self.state.members.window.counters[0]
        return counters

    @property
    def _in_use(self) -> tuple[int, int]:
        return int(self.state.clock[0]["heads"]), int(self.state.clock[0]["slots"])

    def _views(self) -> Named:
        return saved_form.views_of(self.state.members, self.state.stack, *self._in_use)

    def _update_state(self, **parts: Any) -> None:
        """Replace some parts of the state, and pick up any new state of `auto`."""
        self.state = self.state._replace(linear=self._auto.state, **parts)

    def _set_batch_trees(self, groves: boosting.Grove) -> None:
        self._update_state(members=self.state.members._replace(batch_trees=groves))

    def _have_room_for(self, rows: int) -> None:
        window, rows = self.state.members.window, min(rows, self._most_rows)
        if rows > len(window.labels):
            self._move(1 << (rows - 1).bit_length(), len(window.sightings))

    def _move(self, rows: int, slots: int, columns: int = 0) -> None:
        had, heads = len(self.state.members.window.owners), len(self.state.scores)
        columns = max(columns, had, min(slots, self._most_columns))
        self._update_state(members=_enlarged(self.state.members, rows, columns, heads, slots))


_STAGGER_ROWS = 16
_FIXED_BYTES = 32 << 10
_ROW_BYTES = 140
"""Its label and weight, its share of the trees, and room to fit them."""
_HEAD_BYTES = 2 * boosting.TREES * boosting.LEAVES * 9 + 640
"""Mostly its boosted trees, live and frozen."""


def _bytes_for(rows: int, columns: int, heads: int) -> int:
    return _FIXED_BYTES + rows * (_ROW_BYTES + 4 * (columns + heads)) + heads * _HEAD_BYTES


def _largest_window(most_bytes: int, heads: int) -> tuple[int, int]:
    """The window's final length and width. Both are halved until it fits."""
    rows, columns = MOST_ROWS, MOST_COLUMNS
    while _bytes_for(rows, columns, heads) > most_bytes:
        if (rows, columns) == (FEWEST_ROWS, FEWEST_COLUMNS):
            raise InvalidSettings(
                f"the rule forest does not fit --max-model-bytes with {max(heads, 2)} classes"
            )
        rows, columns = rows // 2, columns // 2
    return rows, columns


def _enlarged(old: Members, rows: int, columns: int, heads: int, slots: int) -> Members:
    """The same state in larger arrays."""
    new = new_members(rows, columns, heads, slots)
    # Columns that were never used stay unwritten, so the system gives them no memory.
    used = old.window.values[: old.window.counters[0]["width"]]
    _copy(old._replace(window=old.window._replace(values=used)), new)
    return new._replace(batch_trees=old.batch_trees)


def _copy(old: Any, new: Any) -> None:
    if isinstance(old, tuple):
        for before, after in zip(old, new, strict=True):
            _copy(before, after)
    else:
        shared = tuple(map(slice, np.minimum(old.shape, new.shape)))
        new[shared] = old[shared]


def _keep_classes(members: Members, heads: Sequence[int]) -> None:
    """The rows of the other classes stay in the window, and count for nothing."""
    window, boosted, kept = members.window, members.boosted, list(heads)
    window.weights[~np.isin(window.labels, kept)] = 0.0
    renumbered = np.zeros(256, np.uint8)
    renumbered[kept] = np.arange(len(kept))
    window.labels[:] = renumbered[window.labels]
    for by_head, blank in (
        (members.totals, 0.0),
        (boosted.margins, boosting.ABSENT_MARGIN),
        (members.angle.products, 0.0),
    ):
        by_head[: len(kept)] = by_head[kept]
        by_head[len(kept) :] = blank
    for grove in (boosted.grove, members.angle.frozen):
        for field in grove:
            field[: len(kept)] = field[kept]
        boosting.erase_trees(grove, len(kept))


def _keep_slots(members: Members, slots: Slots) -> bool:
    """Wipe the columns of the other slots. Gives whether there were any."""
    window, counters = members.window, members.window.counters[0]
    to, old = np.flatnonzero(slots >= 0), slots[slots >= 0]
    for by_slot, blank in ((window.sightings, 0), (window.column_of, FREE)):
        kept = by_slot[old]
        by_slot[:] = blank
        by_slot[to] = kept
    owners = np.flatnonzero(window.column_of != FREE)
    columns = window.column_of[owners]
    is_number = window.owners[columns] >= 0
    lost = np.setdiff1d(np.flatnonzero(window.last_seen != FREE), columns)
    window.owners[:] = 0
    window.owners[columns] = np.where(is_number, owners, ~owners)
    window.values[lost], window.last_seen[lost], window.profile[:, lost] = MISSING, FREE, 0.0
    window.centres[:, lost], window.centres[FILL, lost] = 0.0, MISSING
    counters["numbers"], counters["flags"] = is_number.sum(), (~is_number).sum()
    return bool(len(lost))


def _start_over(members: Members, heads: int, many: bool) -> None:
    """Forget all that was fitted, and keep the rows to fit it again."""
    window, rows = members.window, int(members.window.counters[0]["rows"])
    totals = members.totals[: heads if many else 2] + 1.0
    usual_odds = np.log(totals / (totals.sum() - totals + 1.0))
    trees.clear(members.trees, rows)
    # One at a time, so that no single row takes long.
    members.trees.plan[:, trees.REGROW_AT] += _STAGGER_ROWS * np.arange(trees.TREES)
    boosting.clear(members.boosted, rows, usual_odds if many else usual_odds[1:])
    boosting.erase_trees(members.angle.frozen, 0)
    members.angle.products[:] = 0.0
    window.profile[GAIN], window.counters["survey_at"] = 0.0, rows
