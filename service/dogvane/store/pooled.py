"""Appends small entries to many models in one trip to Redis, so that they share its fsyncs."""

from collections.abc import Sequence

from dogvane.errors import StoreUnavailable
from dogvane.formats.saved.entries import FORMAT, Kind
from dogvane.store import keys
from dogvane.store.keys import keys_of
from dogvane.store.link import Link
from dogvane.store.scripts import script
from dogvane.store.stream import ENTRY_OVERHEAD_BYTES

Outcome = str | StoreUnavailable | None
"""The entry's position; None if it was not stored; or an error, after which it may have been."""


class PooledAppender:
    def __init__(self, link: Link, replica: str, max_backlog_bytes: int) -> None:
        self._link = link
        formats = keys.FORMAT, FORMAT, Kind.ROWS.value
        self._common = replica, keys.INBOX_PREFIX, max_backlog_bytes, *formats

    async def append(self, additions: Sequence[tuple[str, str, bytes]]) -> list[Outcome]:
        """Each addition is a model's name, the epoch of the record that it fits, and its rows."""
        # One script for each model: even behind one address, a script cannot span hash slots.
        calls = []
        for name, epoch, payload in additions:
            own, size = keys_of(name), len(payload) + ENTRY_OVERHEAD_BYTES
            calls.append(((own.samples, own.meta), (epoch, payload, size, *self._common)))
        return list(map(_outcome, await self._link.run_each(script("append_pooled"), calls)))


def _outcome(reply: object) -> Outcome:
    if isinstance(reply, StoreUnavailable):
        return StoreUnavailable(*reply.args)  # Each request raises its own.
    # After a refusal, such as for lack of memory, the usual path tries again and names the cause.
    return reply.decode() if isinstance(reply, bytes) else None
