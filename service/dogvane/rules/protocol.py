"""What a model needs of a rule: a class that owns its arrays, and compiled steps on them.

The protocol stops at the block. A model compiles its loops once for each rule, with that rule's
steps in them, so no Python object is touched for a sample.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Slots
from dogvane.jit.untrusted import Named, Ranges
from dogvane.rules.block import State, Steps, Task
from dogvane.rules.effects import EffectReader
from dogvane.rules.formula import Formula
from dogvane.rules.lessons import Lessons, Prior
from dogvane.settings import Settings


class Budget(NamedTuple):
    """The most memory and heads that a rule may use."""

    bytes: int
    """Not counting a few for each head and slot, which the model has already set aside."""
    heads: int
    edition: int
    """As in `Limits`. A model keeps the formula of the release that created it."""


class Rule(Protocol):
    steps: Steps
    calibrated: bool
    """Whether its scores are log-odds, from scaled numbers. Its weights are shown at length 1."""
    linear: bool
    """Whether `formula` gives its whole score, and not just a linear part of it."""
    kept_marks: int
    watched_slots: int
    """The drift detector follows this many slots, starting with the oldest."""
    state: State
    start: Sequence[float]
    """The weights that the first slots have before anything is learned."""

    def __init__(self, settings: Settings, clock: Record, budget: Budget) -> None: ...

    @property
    def full(self) -> bool:
        """Whether it has stopped growing for want of bytes."""

    def nbytes(self) -> int:
        """How much of its budget is in use. Spare capacity is not counted."""

    def tune(self, settings: Settings) -> None:
        """Apply settings that a patch has changed."""

    def make_room(self, heads: int, slots: int) -> None:
        """Grow its arrays to this many heads and slots. `slots` is a multiple of eight."""

    def prepare(self, rows: Rows, start: int) -> int:
        """Allocate what is needed to learn from row `start` on. Returns the row to stop at."""

    def keep(self, heads: Sequence[int], slots: Slots) -> None:
        """Keep only these heads and slots, in this order. A slot of −1 starts afresh."""

    def formula(self, weights: Floats, biases: Floats) -> Formula:
        """Its whole score as plain numbers, given the result of its `direction` step."""

    def effects(self) -> EffectReader:
        """How to read what the step `explain` leaves out."""

    def arrays(self) -> Named:
        """The arrays to save: all of its state but the clock, without spare capacity."""

    def load(self, given: Named) -> None:
        """Restore `arrays()`, checking every index. The clock and the capacity are already set."""

    def ranges(self) -> Ranges:
        """The valid range of each of its values, for checking an imported file."""


class Refittable(Protocol):
    """What a `calibrated` rule also offers. `cases.refit` describes the three members."""

    def begin_refit(self) -> Prior:
        """End the hold of any earlier refit, and give what the rule knows so far."""

    def finish_refit(self, task: Task, prior: Prior, rows: Rows, lessons: Lessons) -> object:
        """Freeze the ordered member, and fit the batch member to rows that have been learned."""

    def hold(self, shares: Floats, prompt: bool, rows: int) -> None:
        """Fix the three members' shares until the next refit, or until so many rows have come."""

    def held_members(self) -> dict[int, float]:
        """The ordered and the batch member's columns among the marks, with their shares."""

    def keep_watched_member(self, served: State, old_slots: Slots) -> None:
        """Copy what the drift detector follows from a state whose slots were `old_slots`."""
