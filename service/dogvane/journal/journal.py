"""Writing to models: each addition is checked against the model's record, then appended.

Within an epoch the record (settings and schema) only grows; a patch or an import begins another.
So an addition that adds nothing to a cached copy is good however old the copy is, and needs one
round trip. One that does is checked against the newest record, and stored only if that is still
the newest.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable, Sequence
from weakref import WeakValueDictionary

import msgspec

from dogvane.config import Config
from dogvane.errors import (
    BrokenModel,
    InvalidInput,
    Overloaded,
    TooLarge,
    UnreadableModel,
    quoted,
)
from dogvane.features.schema import Growth, Schema
from dogvane.formats.saved import entries
from dogvane.formats.saved.entries import FORMAT, Change
from dogvane.formats.saved.models import pack_model
from dogvane.formats.state import Rejection, State, timestamp
from dogvane.journal.history import SharedHistory
from dogvane.journal.shelf import Shelf
from dogvane.model.model import Model
from dogvane.model.settings_checks import stored_settings
from dogvane.samples.limits import stored_limits
from dogvane.store import models
from dogvane.store.calls import Missing, Raced, Stale
from dogvane.store.link import Link
from dogvane.store.stream import LARGEST_INLINE_BYTES, Addition, Appender, Key, Receipt
from dogvane.store.tenure import START

_ATTEMPTS = 100
_RESTORATION_SECONDS = 2
_ARRIVAL_WARNING = (
    "Late labels are learned as they arrive, and default labels only on expiry, so the model sees"
    " long runs of one class. Change the setting label_order to prediction."
)


class Record:
    def __init__(self, epoch: str, first: Change) -> None:
        self.epoch = epoch
        self.length = 0
        self.limits = stored_limits(first.limits or {})
        self.settings = stored_settings(first.settings, self.limits)
        self.schema = Schema(self.settings, self.limits)

    def apply(self, change: Change) -> None:
        if change.settings is not None:
            self.settings = stored_settings(change.settings, self.limits)
            self.schema.settings = self.settings
        if change.growth is not None:
            self.schema.extend(change.growth)
        self.length += 1


Maker = Callable[[Record], Awaitable[Addition]]
"""Checks a request against a record, and says what to store. It may be called again."""


def change_of(growth: Growth | None) -> bytes:
    return b"" if growth is None else msgspec.json.encode(Change(FORMAT, growth=growth))


def first_change(schema: Schema) -> bytes:
    growth = schema.beyond(Schema(schema.settings, schema.limits))
    limits = msgspec.structs.asdict(schema.limits)
    return msgspec.json.encode(Change(FORMAT, schema.settings.shown(), limits, growth))


def new_generation() -> str:
    return secrets.token_hex(4)


def state_of(model: Model, name: str, generation: str, position: str) -> State:
    """The state to publish for a model that has reached `position` in its stream."""
    report, settings = msgspec.structs.asdict(model.report()), model.settings
    report["settings"]["keep_cases_seconds"] = settings.keep_seconds
    if settings.default_label is not None and settings.label_order == "arrival":
        report["warnings"] = [*report["warnings"], _ARRIVAL_WARNING]
        report["warning_codes"] = [*report["warning_codes"], "arrival_order"]
    return State(
        **report,
        name=name,
        generation=generation,
        position=position,
        backlog=0,
        pending=0,
        updated_at=timestamp(),
    )


class Journal:
    def __init__(self, link: Link, replica: str, config: Config) -> None:
        self.appender = Appender(link, replica, config)
        self.shelf = Shelf()
        self.history = SharedHistory(link, config.max_entities)
        self.on_append: Callable[[str, bool], None] = lambda _name, _urgent: None
        """Tells this replica's learner. Urgent: a request waits, or the entry is large."""
        self.link = link
        self.config = config
        self._records: dict[str, Record] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def create(
        self,
        name: str,
        model: Model,
        rejections: Sequence[Rejection] = (),
        cases: models.SeedCases | None = None,
    ) -> bool:
        """False if there is a model of that name already."""
        generation = new_generation()
        encode = msgspec.json.encode

        def prepare() -> models.Seed:
            return models.Seed(
                generation,
                model.version,
                first_change(model.schema),
                pack_model(model),
                encode(state_of(model, name, generation, START)),
                encode(model.alarms).decode(),
                encode(rejections).decode(),
                cases,
            )

        seed = await asyncio.to_thread(prepare)
        return await models.create(self.link, name, seed, self.config.max_models)

    def cached(self, name: str) -> Record | None:
        return self._records.get(name)

    def forget(self, name: str) -> None:
        self._records.pop(name, None)

    async def record(self, name: str) -> Record:
        async with self._lock(name):
            return await self._refresh(name)

    async def append(
        self,
        name: str,
        make: Maker,
        key: Key | None = None,
        *,
        awaited: bool = False,
    ) -> Receipt:
        """`awaited` has the result published at once."""
        if (record := self._records.get(name)) is not None:
            with contextlib.suppress(Stale, Raced, Missing, InvalidInput, TooLarge):
                addition = await make(record)
                if not addition.change:
                    return await self._write(name, record, addition, key, awaited)
        async with self._lock(name):
            for _ in range(_ATTEMPTS):
                record = await self._refresh(name)
                with contextlib.suppress(Stale, Raced):
                    return await self._write(name, record, await make(record), key, awaited)
        raise Overloaded(f"too many requests are changing model {quoted(name)} at once")

    async def repeated(self, name: str, key: Key | None) -> Receipt | None:
        """The first reply, for a request whose own effect would make it fail the second time."""
        if key is None or not await self.appender.knows(name, key):
            return None
        with contextlib.suppress(Stale):
            return await self.appender.append(name, "", 0, Addition(), key, awaited=False)
        return None

    async def _write(
        self,
        name: str,
        record: Record,
        addition: Addition,
        key: Key | None,
        awaited: bool,
    ) -> Receipt:
        blob, receipt = None, None
        if len(addition.payload) > LARGEST_INLINE_BYTES:
            addition.blob = blob = secrets.token_hex(8)
            if addition.batch is not None:
                self.shelf.put(name, blob, addition.batch, len(addition.payload))
        try:
            receipt = await self.appender.append(
                name, record.epoch, record.length, addition, key, awaited
            )
        finally:
            if blob is not None and (receipt is None or receipt.repeated):
                self.shelf.take(name, blob)
        self.on_append(name, awaited or addition.large)
        return receipt

    def _lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    async def _refresh(self, name: str) -> Record:
        deadline = asyncio.get_running_loop().time() + _RESTORATION_SECONDS
        while True:
            try:
                return await self._fetch(name)
            except Missing as missing:
                # If the store has lost a model that we knew, its owner is about to put it back.
                lost = name in self._records and not missing.deleted
                if not lost or asyncio.get_running_loop().time() > deadline:
                    self.forget(name)
                    raise
            self.on_append(name, True)
            await asyncio.sleep(0.05)

    async def _fetch(self, name: str) -> Record:
        record = self._records.get(name)
        epoch, length, raw = await models.record(self.link, name, record.length if record else 0)
        if record is not None and (epoch != record.epoch or length < record.length):
            record = None
            epoch, length, raw = await models.record(self.link, name, 0)
        try:
            if not length:
                raise UnreadableModel("its record is gone")
            changes = [entries.decode(item, Change) for item in raw]
            record = record or Record(epoch, changes[0])
            for change in changes:
                record.apply(change)
        except InvalidInput as error:
            self.forget(name)
            raise BrokenModel(f"model {quoted(name)} cannot be read: {error}") from None
        self._records[name] = record
        return record
