"""When an owner must read, publish and checkpoint. Callers pass in the time."""

import math
from dataclasses import dataclass

from dogvane.owner.pause import Place
from dogvane.store.tenure import Cursor

_PUBLISH_SECONDS = 0.05
_ASKED_CHECKPOINT_SECONDS = 0.25
_URGED_CHECKPOINT_SECONDS = 0.03
_CHECKPOINT_ENTRIES = 50_000
_SMALL_CHECKPOINT_BYTES = 1 << 20
_CHECKPOINT_BYTES_PER_SECOND = 8e6
_URGED_BYTES_PER_SECOND = 40e6

_TURN_SECONDS = 0.01
_SAVED_TURNS = 20
_LONGEST_WAIT_SECONDS = 1.0


def rest_seconds(saved_bytes: int, *, urged: bool = False) -> float:
    """The least time between checkpoints. Large models wait longer, to keep Redis responsive."""
    return saved_bytes / (_URGED_BYTES_PER_SECOND if urged else _CHECKPOINT_BYTES_PER_SECOND)


class Turns:
    """Limits how often the models that nobody is reading take a step, when many of them are busy.

    A step costs far more than a sample, so it is cheaper to learn more samples in fewer steps.
    """

    def __init__(self) -> None:
        self._last = -math.inf

    def take(self, now: float) -> float:
        """Reserve the next turn, and return its time."""
        turn = max(self._last + _TURN_SECONDS, now - _SAVED_TURNS * _TURN_SECONDS)
        self._last = min(turn, now + _LONGEST_WAIT_SECONDS)
        return self._last


@dataclass(slots=True)
class Progress:
    checkpoint_seconds: float
    checkpoint_bytes: int
    place: Place
    saved: Cursor
    saved_bytes: int
    """The size of the last checkpoint."""
    goal: int | None = None
    """How many entries the stream had received when this owner took the model over."""
    caught_up: bool = False
    """Nothing is published before the goal is reached, or subscribers would see old states."""
    unpublished: bool = True
    awaited: bool = False
    """A request waits for the next state."""
    asked: bool = False
    """Another replica wants the next checkpoint, to predict from."""
    urged: bool = False
    """A request to that replica waits for it."""
    unsaved_since: float | None = None
    published_at: float = -math.inf
    saved_at: float = -math.inf
    read_at: float = -math.inf

    @property
    def cursor(self) -> Cursor:
        return self.place.cursor

    def advance(self, place: Place, now: float) -> None:
        self.place, self.unpublished = place, True
        if self.unsaved_since is None:
            self.unsaved_since = now

    def next_slot(self) -> float:
        return self.published_at + _PUBLISH_SECONDS

    def next_read(self, resting: bool) -> float:
        """A step that is under way is about to publish, so new entries wait for the slot after."""
        return (
            self.next_slot() if resting else max(self.next_slot(), self.read_at + _PUBLISH_SECONDS)
        )

    def publish_at(self) -> float:
        if not self.unpublished or not self.caught_up:
            return math.inf
        return -math.inf if self.awaited else self.next_slot()

    def checkpoint_at(self) -> float:
        if self.unsaved_since is None:
            return math.inf
        unsaved_bytes = self.cursor.offset - self.saved.offset
        if unsaved_bytes >= max(self.checkpoint_bytes, self.saved_bytes - _SMALL_CHECKPOINT_BYTES):
            return -math.inf
        # If a checkpoint would free much more than it writes, count the wait from the last one.
        since = self.saved_at if unsaved_bytes > 2 * self.saved_bytes else self.unsaved_since
        due = since + self.checkpoint_seconds
        if self.cursor.consumed - self.saved.consumed >= _CHECKPOINT_ENTRIES:
            due = -math.inf
        if self.asked:
            gap_seconds = _URGED_CHECKPOINT_SECONDS if self.urged else _ASKED_CHECKPOINT_SECONDS
            due = min(due, self.saved_at + gap_seconds)
        return max(due, self.saved_at + rest_seconds(self.saved_bytes, urged=self.urged))

    def published(self, now: float) -> None:
        self.unpublished, self.awaited, self.published_at = False, False, now

    def checkpointed(self, size: int, now: float) -> None:
        self.saved_bytes, self.saved, self.saved_at = size, self.cursor, now
        self.unsaved_since, self.asked, self.urged = None, False, False
