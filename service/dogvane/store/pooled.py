"""Appends small entries to many models in one trip to Redis, and so with one fsync."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from dogvane.errors import StoreUnavailable
from dogvane.formats.saved.entries import FORMAT, Kind
from dogvane.store import keys
from dogvane.store.keys import keys_of
from dogvane.store.lane import Argument
from dogvane.store.link import Link
from dogvane.store.scripts import script
from dogvane.store.stream import ENTRY_OVERHEAD_BYTES

Outcome = str | StoreUnavailable | None
"""The entry's position; None if it was not stored; or an error, after which it may have been."""


class PooledAppender:
    def __init__(self, link: Link, replica: str, max_backlog_bytes: int) -> None:
        self._link = link
        self._named = msgspec.json.encode(
            {
                "replica": replica,
                "inbox_prefix": keys.INBOX_PREFIX,
                "keys_format": str(keys.FORMAT),
                "format": str(FORMAT),
                "kind": Kind.ROWS,
                "overhead": ENTRY_OVERHEAD_BYTES,
                "max_backlog": max_backlog_bytes,
            }
        )

    async def append(self, additions: Sequence[tuple[str, str, bytes]]) -> list[Outcome]:
        """Each is a model's name, the epoch of the record that it fits, and its rows."""
        slots: defaultdict[int, list[int]] = defaultdict(list)
        for index, (name, _, _) in enumerate(additions):
            slots[self._link.slot(keys_of(name).meta)].append(index)
        calls = (self._in_one_slot([additions[index] for index in some]) for some in slots.values())
        outcomes: dict[int, Outcome] = {}
        for some, found in zip(slots.values(), await asyncio.gather(*calls), strict=True):
            outcomes.update(zip(some, found, strict=True))
        return [outcomes[index] for index in range(len(additions))]

    async def _in_one_slot(self, additions: Sequence[tuple[str, str, bytes]]) -> list[Outcome]:
        used: list[str] = []
        arguments: list[Argument] = [self._named]
        for name, epoch, payload in additions:
            own = keys_of(name)
            used += own.samples, own.meta
            arguments += epoch, payload
        try:
            found = await self._link.run(
                script("append_pooled"), used, *arguments, purpose="durable"
            )
        except StoreUnavailable as error:
            return [type(error)(*error.args) for _ in additions]
        return [position and position.decode() for position in found]
