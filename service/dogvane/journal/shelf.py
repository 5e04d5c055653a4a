"""Large batches on their way from this replica's intake to its own learner.

They are stored in Redis like any other. Having them here only saves reading them back.
"""

import asyncio
import contextlib
import math
import time
from dataclasses import dataclass, field

from dogvane.samples.batch import Batch

_MOST_BYTES = 64 << 20
_KEPT_SECONDS = 5.0
_AHEAD_BYTES = 8 << 20
"""Two pages, so that the learner never runs out."""
_AHEAD_OF_READERS_BYTES = 2 << 20
_PATIENCE_SECONDS = 0.1


@dataclass(slots=True)
class _Row:
    batches: dict[str, tuple[Batch, int, float]] = field(default_factory=dict)
    """By blob, oldest first: each with its size, and when it was put here."""
    size: int = 0
    moved_at: float = -math.inf
    moved: asyncio.Event = field(default_factory=asyncio.Event)


class Shelf:
    def __init__(self) -> None:
        self._rows: dict[str, _Row] = {}
        self._bytes = 0

    def open(self, name: str) -> None:
        self.close(name)
        self._rows[name] = _Row()

    def close(self, name: str) -> None:
        if (row := self._rows.pop(name, None)) is not None:
            self._bytes -= row.size

    def put(self, name: str, blob: str, batch: Batch, size: int) -> None:
        if (row := self._rows.get(name)) is None:
            return
        now = time.monotonic()
        # A pause keeps batches back, and an import passes over them.
        while row.batches:
            oldest, (_, _, put_at) = next(iter(row.batches.items()))
            if now - put_at < _KEPT_SECONDS:
                break
            self._remove(row, oldest)
        if self._bytes + size <= _MOST_BYTES:
            row.batches[blob] = batch, size, now
            row.size, self._bytes = row.size + size, self._bytes + size

    def take(self, name: str, blob: str) -> Batch | None:
        row = self._rows.get(name)
        if row is None or blob not in row.batches:
            return None
        row.moved_at = time.monotonic()
        row.moved.set()
        row.moved.clear()
        return self._remove(row, blob)

    def is_short(self, name: str) -> bool:
        """Whether this replica learns the model, and so little waits that a batch may grow here."""
        return name in self._rows and self._bytes <= 2 * _AHEAD_BYTES

    async def let_catch_up(self, name: str, *, predicting: bool = False) -> None:
        """Wait a moment for a learner that is at work, and behind.

        An intake that runs ahead takes the learner's cores, and then overflows the shelf.
        """
        row = self._rows.get(name)
        most = _AHEAD_OF_READERS_BYTES if predicting else _AHEAD_BYTES
        if row is not None and row.size > most:
            seconds = row.moved_at + _PATIENCE_SECONDS - time.monotonic()
            if seconds > 0:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(row.moved.wait(), seconds)

    def _remove(self, row: _Row, blob: str) -> Batch:
        batch, size, _ = row.batches.pop(blob)
        row.size, self._bytes = row.size - size, self._bytes - size
        return batch
