"""Changes to a model other than samples. Each is an entry, so it takes effect in order."""

import asyncio
import secrets

import msgspec

from dogvane.errors import BrokenModel, Conflict, NotFound, TooLarge, UnreadableModel, quoted
from dogvane.features.schema import Schema
from dogvane.formats.saved import entries
from dogvane.formats.saved.entries import Kind, SnapshotOrder
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.formats.state import SettingChange, Snapshot, changed_settings, timestamp
from dogvane.journal.journal import Journal, Maker, Record, first_change
from dogvane.model.model import Model
from dogvane.model.settings_checks import patched
from dogvane.owner.snapshots import notes
from dogvane.settings import Patch, Settings
from dogvane.store import models
from dogvane.store.history import keeping_only
from dogvane.store.link import Link
from dogvane.store.stream import STEER, Addition, Key


class Controls:
    """Each change gives the position of its entry."""

    def __init__(self, link: Link, journal: Journal, max_snapshots: int) -> None:
        self._link = link
        self._journal = journal
        self._max_snapshots = max_snapshots

    async def patch(self, name: str, patch: Patch, key: Key | None) -> str:
        async def make(record: Record) -> Addition:
            change = await asyncio.to_thread(_patched_record, record.schema.copy(), patch)
            payload, epoch = msgspec.json.encode(patch), secrets.token_hex(8)
            history = (
                None if patch.entities is msgspec.UNSET else keeping_only(patch.entities or [])
            )
            return Addition(
                Kind.PATCH, payload, change=change, new_epoch=epoch, script=STEER, history=history
            )

        return await self._append(name, make, key)

    async def try_patch(self, name: str, patch: Patch) -> tuple[Settings, Settings]:
        """The settings now, and as they would be. Raises what `patch` would."""
        record = await self._journal.record(name)
        await asyncio.to_thread(_patched_record, schema := record.schema.copy(), patch)
        return record.settings, schema.settings

    async def replace(
        self, name: str, model: Model, key: Key | None
    ) -> tuple[str, dict[str, SettingChange]]:
        """Also gives the settings that the import changes, even when the request is repeated."""
        payload = await asyncio.to_thread(pack_model, model)
        change = await asyncio.to_thread(first_change, model.schema)

        async def make(record: Record) -> Addition:
            old, new, epoch = record.settings, model.settings, secrets.token_hex(8)
            # History counts labels by class, so it is of no use to a model of other classes.
            alike = (old.classes, old.positive) == (new.classes, new.positive)
            history = keeping_only(new.entities or [] if alike else [])
            reply = msgspec.json.encode(changed_settings(old, new))
            return Addition(
                Kind.IMPORT, payload, change=change, new_epoch=epoch, reply=reply, history=history
            )

        receipt = await self._journal.repeated(name, key)
        receipt = receipt or await self._journal.append(name, make, key, awaited=True)
        return receipt.position, entries.decode(receipt.reply or b"{}", dict[str, SettingChange])

    async def remember(self, name: str, key: Key | None) -> None:
        """Store the key of a request that created the model, so that a repeat replaces nothing."""

        async def make(_: Record) -> Addition:
            return Addition()

        if key is not None:
            await self._journal.append(name, make, key)

    async def snapshots(self, name: str) -> list[Snapshot]:
        found = await notes(self._link, name)
        return [msgspec.convert(note, Snapshot, from_attributes=True) for note in found]

    async def take_snapshot(self, name: str, tag: str, key: Key | None) -> str:
        async def make(_: Record) -> Addition:
            taken = await self.snapshots(name)
            if any(one.tag == tag for one in taken):
                raise Conflict(f"there is a snapshot {quoted(tag)} already")
            if (count := sum(not one.scheduled for one in taken)) >= self._max_snapshots:
                raise TooLarge(f"the model has {count} snapshots already (--max-snapshots)")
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


def _patched_record(schema: Schema, patch: Patch) -> bytes:
    """A whole new record, so that no replica goes on with the settings or the classes it knew."""
    settings = patched(schema.settings, patch, schema.limits)
    if patch.reference is not msgspec.UNSET:
        schema.check_reference(settings.reference)
    schema.change(settings)
    for name in patch.remove_classes or ():
        schema.remove_class(name)
    return first_change(schema)


def _no_snapshot(name: str, tag: str) -> NotFound:
    return NotFound(f"model {quoted(name)} has no snapshot {quoted(tag)}")
