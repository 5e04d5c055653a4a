"""Finding a model to predict from: the live one if it is ours, else a copy of its checkpoint.

A replica that finds the checkpoint behind the published state asks the owner for a new one. So
nothing extra is written for a model that nobody else predicts from. The larger the model, the
longer the owner rests between checkpoints, and the older a copy may be.
"""

import asyncio
import contextlib
import time
from collections import OrderedDict

from dogvane.errors import BrokenModel, StoreUnavailable, UnreadableModel, quoted
from dogvane.formats.saved.models import unpack_model
from dogvane.journal.guarded import Guarded
from dogvane.journal.warm_up import warm
from dogvane.owner.fleet import Fleet
from dogvane.owner.progress import rest_seconds
from dogvane.store import models, roster
from dogvane.store.calls import Missing
from dogvane.store.link import Link
from dogvane.store.tenure import load_checkpoint

_RENEW_SECONDS = 0.4
_OLDEST_SECONDS = 1.0
_OWNER_WAIT_SECONDS = 1.0
_CATCH_UP_SECONDS = 2.0
_SPARE_BYTES = 256 << 20
"""All copies together may take --max-model-bytes and this much more."""


class Copy(Guarded):
    generation = ""
    checked_at = 0.0


class ModelCopies:
    def __init__(self, link: Link, fleet: Fleet, max_model_bytes: int) -> None:
        self._link = link
        self._fleet = fleet
        self._copies: OrderedDict[str, Copy] = OrderedDict()
        self._renewals: dict[str, asyncio.Task[Copy]] = {}
        self._urged: set[str] = set()
        self._most_bytes = max_model_bytes + _SPARE_BYTES

    def forget(self, name: str) -> None:
        self._copies.pop(name, None)

    def at_hand(self, name: str) -> Guarded | None:
        """The model if it can be had without waiting: at most a second old, or more if large."""
        if (live := self._live(name)) is not None:
            return live
        copy = self._copies.get(name)
        if copy is None or name in self._fleet.owners:
            return None
        age_seconds = time.monotonic() - copy.checked_at
        if age_seconds > _RENEW_SECONDS:
            self._renewal(name)
        oldest_seconds = _OLDEST_SECONDS + 2 * rest_seconds(copy.saved_bytes)
        return copy if age_seconds < oldest_seconds or not self._link.up else None

    async def newest(self, name: str) -> Guarded:
        """The model with all that was published before this call, if its owner can be reached."""
        if (owner := self._fleet.owners.get(name)) is not None and not owner.settled.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(owner.settled.wait(), _CATCH_UP_SECONDS)
        if (live := self._live(name)) is not None:
            return live
        asked_at = time.monotonic()
        try:
            while True:
                self._urged.add(name)
                if (copy := await asyncio.shield(self._renewal(name))).checked_at >= asked_at:
                    return copy
        except StoreUnavailable:
            if (last := self._live(name) or self._copies.get(name)) is None:
                raise
            return last

    def _live(self, name: str) -> Guarded | None:
        owner = self._fleet.owners.get(name)
        if owner is None or owner.session is None or owner.session.state is None:
            return None
        owner.use()
        return owner.session.fold if self._fleet.current else None

    def _renewal(self, name: str) -> "asyncio.Task[Copy]":
        def done(task: asyncio.Task[Copy]) -> None:
            del self._renewals[name]
            self._urged.discard(name)
            error = None if task.cancelled() else task.exception()
            if isinstance(error, Missing | BrokenModel):
                self.forget(name)

        if name not in self._renewals:
            self._renewals[name] = asyncio.create_task(self._renew(name))
            self._renewals[name].add_done_callback(done)
        return self._renewals[name]

    async def _renew(self, name: str) -> Copy:
        started = time.monotonic()
        copy, now = self._copies.get(name), await models.versions(self._link, name)
        generation, version = now.published
        if copy is None or copy.generation != generation or copy.model.version < version:
            saved, timely = await self._await_checkpoint(name, now)
            if copy is None or copy.generation != saved[0] or copy.model.version < saved[1]:
                copy = await self._load(name)
            if not timely:
                started = time.monotonic()  # The owner gave nothing newer, so this counts as fresh.
        copy.checked_at = started
        self._copies[name] = copy
        self._copies.move_to_end(name)
        return copy

    async def _await_checkpoint(
        self, name: str, now: models.Versions
    ) -> tuple[tuple[str, int], bool]:
        generation, version = now.published
        started = time.monotonic()
        while now.checkpoint[0] == generation and now.checkpoint[1] < version:
            urged = name in self._urged
            patience_seconds = 2 * rest_seconds(now.checkpoint_bytes, urged=urged)
            if time.monotonic() > started + _OWNER_WAIT_SECONDS + patience_seconds:
                return now.checkpoint, False
            await roster.tell_owner(
                self._link, name, now.owner, "checkpoint-now" if urged else "checkpoint"
            )
            await asyncio.sleep(min(0.01 + patience_seconds / 50, 0.2))
            now = await models.versions(self._link, name)
        return now.checkpoint, True

    async def _load(self, name: str) -> Copy:
        saved = await load_checkpoint(self._link, name)
        try:
            copy = Copy(await asyncio.to_thread(unpack_model, saved.model), len(saved.model))
        except UnreadableModel as error:
            raise BrokenModel(f"model {quoted(name)} cannot be read: {error}") from None
        await warm(copy.model.settings.rule)
        copy.generation = saved.generation
        total = copy.saved_bytes + sum(other.saved_bytes for other in self._copies.values())
        while total > self._most_bytes and self._copies:
            total -= self._copies.popitem(last=False)[1].saved_bytes
        return copy
