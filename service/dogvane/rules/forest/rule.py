"""The rule `forest`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from dogvane.errors import TooLarge
from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Slots
from dogvane.jit.lanes import WIDTH
from dogvane.jit.untrusted import Named, Ranges
from dogvane.rules.auto.rule import Auto
from dogvane.rules.forest import capacity, saved_form, steps
from dogvane.rules.forest.explanation import new_walk
from dogvane.rules.forest.members import new_members
from dogvane.rules.forest.stack import OPINIONS, new_stack
from dogvane.rules.forest.steps import State
from dogvane.rules.formula import Formula
from dogvane.rules.protocol import Budget, Steps
from dogvane.settings import Settings

_FIRST_ROWS = 64


class Forest:
    steps: ClassVar[Steps] = Steps(
        steps.learn,
        steps.score,
        steps.explain,
        steps.direction,
        steps.steady_direction,
        steps.turn_beyond,
    )
    calibrated: ClassVar[bool] = True
    linear: ClassVar[bool] = False
    kept_marks: ClassVar[int] = OPINIONS + WIDTH
    watched_slots: ClassVar[int] = Auto.watched_slots
    start: Sequence[float] = ()

    def __init__(self, settings: Settings, clock: Record, budget: Budget) -> None:
        self._many = settings.many
        self._most_rows, self._most_columns = capacity.largest_within(
            budget.bytes // 2, budget.heads
        )
        set_aside = capacity.bytes_for(self._most_rows, self._most_columns, budget.heads)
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
        own = capacity.bytes_for(rows, int(self._counters["width"]), self._in_use[0])
        return self._auto.nbytes() + own

    def tune(self, settings: Settings) -> None:
        self._auto.tune(settings)
        self._renew(steady=settings.pace == "steady")

    def make_room(self, heads: int, slots: int) -> None:
        self._auto.make_room(heads, slots)
        self._renew(scores=np.zeros(heads), marks=np.zeros((heads, self.kept_marks)))
        self._move(len(self.state.members.window.labels), slots)

    def prepare(self, rows: Rows, start: int) -> int:
        stop = self._auto.prepare(rows, start)
        self._renew()
        self._have_room_for(int(self._counters["rows"]) + stop - start)
        return stop

    def keep(self, heads: Sequence[int], slots: Slots) -> None:
        self._auto.keep(heads, slots)
        self._renew()
        members = self.state.members
        if self._many:
            capacity.keep_classes(members, heads)
        # A dropped feature may have given the answer away, and then all the fits are built on it.
        if capacity.keep_slots(members, slots):
            capacity.start_over(members, len(heads), self._many)
            self._renew(stack=new_stack())

    def formula(self, weights: Floats, biases: Floats) -> Formula:
        return self._auto.formula(weights, biases)

    def arrays(self) -> Named:
        return {**self._auto.arrays(), **self._views(), **saved_form.nodes_of(self.state.members)}

    def load(self, given: Named) -> None:
        rows, held, width = saved_form.size_of(given)
        if held > self._most_rows or width > self._most_columns:
            raise TooLarge("the model's window is larger than --max-model-bytes allows here")
        if held < rows:
            self._most_rows = held  # A ring that has gone round keeps its length.
        self._auto.load(given)
        self._renew()
        self._have_room_for(held)
        if width > len((window := self.state.members.window).owners):  # Slots were dropped.
            self._move(len(window.labels), len(window.heat), width)
        heads, slots = self._in_use
        classes = max(heads, 1) if self._many else 2
        saved_form.restore(self.state.members, self.state.stack, given, heads, slots, classes)

    def ranges(self) -> Ranges:
        return {**self._auto.ranges(), **saved_form.ranges_of(self._views())}

    @property
    def _counters(self) -> Any:
        return self.state.members.window.counters[0]

    @property
    def _in_use(self) -> tuple[int, int]:
        return int(self.state.clock[0]["heads"]), int(self.state.clock[0]["slots"])

    def _views(self) -> Named:
        return saved_form.views_of(self.state.members, self.state.stack, *self._in_use)

    def _renew(self, **parts: Any) -> None:
        """Any call to `auto` may have given it another state."""
        self.state = self.state._replace(linear=self._auto.state, **parts)

    def _have_room_for(self, rows: int) -> None:
        window, rows = self.state.members.window, min(rows, self._most_rows)
        if rows > len(window.labels):
            self._move(1 << (rows - 1).bit_length(), len(window.heat))

    def _move(self, rows: int, slots: int, columns: int = 0) -> None:
        had, heads = len(self.state.members.window.owners), len(self.state.scores)
        columns = max(columns, had, min(slots, self._most_columns))
        self._renew(members=capacity.moved(self.state.members, rows, columns, heads, slots))
