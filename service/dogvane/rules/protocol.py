"""What a model needs of a rule: a class that owns its arrays, and compiled steps on them.

The protocol stops at the block. A model compiles its loops once for each rule, with that rule's
steps in them, so no Python object is touched for a sample.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Slots
from dogvane.jit.compiler import inline
from dogvane.jit.untrusted import Named, Ranges
from dogvane.rules.block import Span, Task
from dogvane.rules.formula import Formula
from dogvane.settings import Settings

State = Any
"""A NamedTuple of a rule's own arrays and numbers. Three of its fields are read by the model:

clock   the record that the rule was made with
scores  [heads]: each head's score for the row in hand
marks   [heads, at least `kept_marks`]: what a prediction keeps, to be judged by later
"""


@inline
def _nothing_beyond(state: State, renewed: bool) -> tuple[float, float]:
    return 0.0, 0.0


class Steps(NamedTuple):
    learn: Callable[[State, Task, Span], None]
    """Predict each row, note that in the trace, then learn it, and keep the clock."""
    score: Callable[[State, Task, Rows, int], None]
    """Fill `scores` and `marks` for one row, and learn nothing."""
    explain: Callable[[State, Task, Rows, int, int], int]
    """Count a row's slots into `rows.places`, with their shares of a head's score in `inputs`."""
    direction: Callable[[State, int, Floats, Floats], None]
    """Write the weights to publish, [heads, slots] for so many slots, and the biases."""
    steady_direction: Callable[[State, int, Floats, Floats], None]
    """The same for the drift detector, which needs weights that never jump."""
    turn_beyond: Callable[[State, bool], tuple[float, float]] = _nothing_beyond
    """The share of the score that is beyond its linear part, and that part's cosine with the
    reference. With True, that part as it stands first becomes the reference."""


class Budget(NamedTuple):
    """What a rule may grow to."""

    bytes: int
    """Beyond a few for each head and slot, which the model has allowed for."""
    heads: int


class Rule(Protocol):
    steps: ClassVar[Steps]
    calibrated: ClassVar[bool]
    """Whether its scores are log-odds, from scaled numbers. Its weights are shown at length 1."""
    linear: ClassVar[bool]
    """Whether `formula` gives its whole score, and not just a linear part of it."""
    kept_marks: ClassVar[int]
    watched_slots: ClassVar[int]
    """The drift detector sees so many of the slots, those that came first."""
    state: State
    start: Sequence[float]
    """The weights that the first slots have before anything is learned."""

    def __init__(self, settings: Settings, clock: Record, budget: Budget) -> None: ...

    @property
    def full(self) -> bool:
        """Whether it has stopped growing for want of bytes."""

    def nbytes(self) -> int:
        """How much of its budget is in use. Equal for equal rows, whatever room is spare."""

    def tune(self, settings: Settings) -> None:
        """Take on settings that a patch has changed."""

    def make_room(self, heads: int, slots: int) -> None:
        """Have room for so many, slots by the eight, holding what a new one starts with."""

    def prepare(self, rows: Rows, start: int) -> int:
        """Get ready to learn from row `start` on, and say up to which row that holds."""

    def keep(self, heads: Sequence[int], slots: Slots) -> None:
        """Keep only these, in this order, as the clock already says. A slot of −1 starts afresh."""

    def formula(self, weights: Floats, biases: Floats) -> Formula:
        """Add to its `direction` all else that scoring takes."""

    def arrays(self) -> Named:
        """All that the future depends on but the clock, with no spare room."""

    def load(self, given: Named) -> None:
        """Take on `arrays()` from anyone. The clock is set and the room made. Check every index."""

    def ranges(self) -> Ranges:
        """What its values must be within, in a file that has no checksum of ours."""
