"""Changes to a model other than samples. Each is an entry, so it takes effect in order."""

import asyncio
import secrets

import msgspec

from dogvane.errors import BrokenModel, Conflict, NotFound, TooLarge, UnreadableModel, quoted
from dogvane.features.schema import Growth
from dogvane.model.model import Model
from dogvane.model.validation import patched
from dogvane.owner.journal import Journal, Maker, Record, change_of, first_change
from dogvane.settings import Patch
from dogvane.store import models
from dogvane.store.appending import Addition, Key
from dogvane.store.link import Link
from dogvane.stored import entries
from dogvane.stored.entries import Kind, SnapshotOrder
from dogvane.stored.models import pack_model, unpack_model
from dogvane.wire.state import Snapshot, timestamp


class Controls:
    """Each change gives the position of its entry."""

    def __init__(self, link: Link, journal: Journal, max_snapshots: int) -> None:
        self._link = link
        self._journal = journal
        self._max_snapshots = max_snapshots

    async def patch(self, name: str, patch: Patch, key: Key | None) -> str:
        async def make(record: Record) -> Addition:
            settings = patched(record.settings, patch, record.limits)
            if patch.reference is not msgspec.UNSET:
                record.schema.check_reference(settings.reference)
            record.schema.copy().declare(patch.types or {})
            growth = Growth(declared=patch.types) if patch.types else None
            change = change_of(growth, settings)
            return Addition(Kind.PATCH, msgspec.json.encode(patch), change=change)

        return await self._append(name, make, key)

    async def replace(self, name: str, model: Model, key: Key | None) -> str:
        payload, change = await asyncio.to_thread(lambda: (pack_model(model), first_change(model)))

        async def make(_: Record) -> Addition:
            return Addition(Kind.IMPORT, payload, change=change, new_epoch=secrets.token_hex(8))

        return await self._append(name, make, key)

    async def remember(self, name: str, key: Key | None) -> None:
        """Store the key of a request that created the model, so that a repeat replaces nothing."""

        async def make(_: Record) -> Addition:
            return Addition()

        if key is not None:
            await self._journal.append(name, make, key)

    async def snapshots(self, name: str) -> list[Snapshot]:
        notes = await models.snapshot_notes(self._link, name)
        taken = [entries.decode(note, Snapshot) for note in notes]
        return sorted(taken, key=lambda one: (one.taken_at, one.version))

    async def take_snapshot(self, name: str, tag: str, key: Key | None) -> str:
        async def make(_: Record) -> Addition:
            tags = [one.tag for one in await self.snapshots(name)]
            if tag in tags:
                raise Conflict(f"there is a snapshot {quoted(tag)} already")
            if len(tags) >= self._max_snapshots:
                raise TooLarge(f"the model has {len(tags)} snapshots already (--max-snapshots)")
            return Addition(Kind.SNAPSHOT, msgspec.json.encode(SnapshotOrder(tag, timestamp())))

        return await self._append(name, make, key)

    async def restore(self, name: str, tag: str, key: Key | None) -> str:
        async def make(record: Record) -> Addition:
            # The entry carries the snapshot itself, so a replay does not depend on what is kept.
            saved = await models.snapshot(self._link, name, tag)
            if saved is None:
                raise _no_snapshot(name, tag)
            try:
                await asyncio.to_thread(unpack_model, saved)
            except UnreadableModel as error:
                raise BrokenModel(f"the snapshot {quoted(tag)} cannot be read: {error}") from None
            return Addition(Kind.RESTORE, saved)

        return await self._append(name, make, key)

    async def delete_snapshot(self, name: str, tag: str) -> None:
        if not await models.delete_snapshot(self._link, name, tag):
            raise _no_snapshot(name, tag)

    async def _append(self, name: str, make: Maker, key: Key | None) -> str:
        receipt = await self._journal.repeated(name, key)
        return (receipt or await self._journal.append(name, make, key, awaited=True)).position


def _no_snapshot(name: str, tag: str) -> NotFound:
    return NotFound(f"model {quoted(name)} has no snapshot {quoted(tag)}")
