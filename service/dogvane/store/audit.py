"""Finds the keys that a model has lost, as it can on a Redis that evicts, and clears up after them.

It covers the keys that an owner only writes, and whose loss it would otherwise never notice.
"""

import secrets

from dogvane.store.calls import run
from dogvane.store.keys import Keys, keys_of
from dogvane.store.link import Link
from dogvane.store.tenure import Cursor

_NOT_COMPARED = {"samples", "blobs", "blob_offsets", "case_index", "answered"}
"""The owner's reads and commits notice the loss of these, or nothing depends on them."""


class Audit:
    """The checks of one model's keys, each of which is compared with the one before."""

    def __init__(self, link: Link, name: str) -> None:
        self._link = link
        self._name = name
        self._present: set[str] = set()
        self._evicted_keys = 0

    @property
    def saw_case_index(self) -> bool:
        return "case_index" in self._present

    async def lost_keys(self) -> list[str]:
        """Return the keys that were lost since the last call, without the model's prefix."""
        _, (exists, incomplete, histories) = await run(self._link, "audit", self._name, {})
        lost = {key.decode() for key in incomplete}
        present = {key for key, found in zip(Keys._fields, exists, strict=True) if found}
        present.update(map(bytes.decode, histories))
        vanished = self._present - present - lost - _NOT_COMPARED
        node = self._link.node(self._link.slot(keys_of(self._name).meta))
        health = await node.inspect() if vanished and node.health.unsafe else node.health
        # Most keys also vanish when they become empty, so they count only if Redis has evicted.
        if health.evicted_keys > self._evicted_keys:
            lost |= vanished
        self._present, self._evicted_keys = present, health.evicted_keys
        return sorted(lost)

    async def write_record(self, first_change: bytes) -> None:
        """Start the record of settings and schema again, unless it has come back."""
        await run(self._link, "audit", self._name, {"epoch": secrets.token_hex(8)}, first_change)

    async def drop_learned(self, cursor: Cursor) -> None:
        """Trim the stream of a model that has lost `meta`, so that nothing is learned twice."""
        await run(self._link, "drop_learned", self._name, cursor._asdict())


async def is_lost(link: Link, name: str) -> bool:
    """Whether parts of a model are left, though it neither exists nor was deleted."""
    own = keys_of(name)
    commands = ("EXISTS", own.checkpoint, own.record), ("EXISTS", own.meta, own.tombstone)
    remains, accounted_for = await link.call(own.meta, *commands)
    return bool(remains and not accounted_for)
