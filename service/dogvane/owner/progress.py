"""When an owner must publish and when it must checkpoint. Time is an argument."""

import math
from dataclasses import dataclass

from dogvane.store.owning import Cursor

_PUBLISH_SECONDS = 0.05
_ASKED_CHECKPOINT_SECONDS = 0.25
_CHECKPOINT_ENTRIES = 50_000


@dataclass(slots=True)
class Progress:
    checkpoint_seconds: float
    checkpoint_bytes: int
    cursor: Cursor
    saved: Cursor
    saved_bytes: int
    """The size of the last checkpoint."""
    goal: int | None = None
    """The stream's length at the takeover. Nothing is published before the cursor is there."""
    unpublished: bool = True
    awaited: bool = False
    """A request waits for the next state."""
    asked: bool = False
    """Another replica waits for the next checkpoint, to predict from."""
    unsaved_since: float | None = None
    published_at: float = -math.inf
    saved_at: float = -math.inf

    @property
    def caught_up(self) -> bool:
        return self.goal is not None and self.cursor.consumed >= self.goal

    def advance(self, cursor: Cursor, now: float) -> None:
        self.cursor, self.unpublished = cursor, True
        if self.unsaved_since is None:
            self.unsaved_since = now

    def next_slot(self) -> float:
        return self.published_at + _PUBLISH_SECONDS

    def publish_at(self) -> float:
        if not self.unpublished or not self.caught_up:
            return math.inf
        return -math.inf if self.awaited else self.next_slot()

    def checkpoint_at(self) -> float:
        if self.unsaved_since is None:
            return math.inf
        unsaved_bytes = self.cursor.offset - self.saved.offset
        if (
            unsaved_bytes >= self.checkpoint_bytes
            or self.cursor.consumed - self.saved.consumed >= _CHECKPOINT_ENTRIES
        ):
            return -math.inf
        # One that frees more than it writes need not wait, unless the last was only just written.
        since = self.saved_at if unsaved_bytes > 2 * self.saved_bytes else self.unsaved_since
        by_age = since + self.checkpoint_seconds
        return min(by_age, self.saved_at + _ASKED_CHECKPOINT_SECONDS) if self.asked else by_age

    def published(self, now: float) -> None:
        self.unpublished, self.awaited, self.published_at = False, False, now

    def checkpointed(self, size: int, now: float) -> None:
        self.saved_bytes = size
        self.saved, self.unsaved_since, self.asked, self.saved_at = self.cursor, None, False, now
