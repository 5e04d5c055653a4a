"""Taking samples in. Small requests that arrive together are checked and stored as one entry."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import msgspec

from dogvane.config import Config
from dogvane.features.known import Growth
from dogvane.features.notes import Newcomers, guesses, sprawl
from dogvane.features.remarks import FEWEST_UNIQUE
from dogvane.features.schema import Schema, settings_for
from dogvane.formats.saved import entries
from dogvane.formats.saved.batches import pack_batch
from dogvane.formats.saved.entries import Kind
from dogvane.intake.merger import Merger
from dogvane.journal.guarded import compute
from dogvane.journal.journal import Journal, Record, change_of
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.batch import Batch, Dense, is_heavy
from dogvane.samples.sample import Sample, batch_of
from dogvane.store.calls import Missing
from dogvane.store.stream import Addition, Key

_MOST_WATCHED = 1024
"""New features of all models together. Those of the model that has waited longest are given up."""


class Outdated(Exception):
    """The model has been changed or replaced. Nothing was stored."""


class Stored(NamedTuple):
    position: str
    notes: list[str]


class Intake:
    """A feature joins a record once, and only the replica that added it tells or watches it.

    So each note is given once, however many replicas there are.
    """

    def __init__(
        self, journal: Journal, config: Config, create: Callable[[str, Model], Awaitable[bool]]
    ) -> None:
        self._journal = journal
        self._config = config
        self._create = create
        self.merger = Merger(self._store_together)
        """For small requests with no idempotency key, by name and by whether they wait."""
        self.newcomers: dict[str, Newcomers] = {}
        """By model. Its samples must be stored here, or shown to `notes_on`."""

    async def store(
        self,
        name: str,
        batch: Batch,
        payload: bytes,
        key: Key | None,
        awaited: bool,
        table_notes: Sequence[str] | None = None,
        read_by: Record | None = None,
    ) -> Stored:
        """Store a batch, given with its packed form, as an entry of its own.

        One that was `read_by` a record's types is stored under that record, or raises Outdated.
        """
        fresh: Newcomers | None = None

        def tell(growth: Growth, schema: Schema) -> list[str]:
            nonlocal fresh
            if table_notes and len(batch) >= FEWEST_UNIQUE:
                return [*guesses(growth, schema), *table_notes]
            fresh = Newcomers(growth if _has_names(batch) else Growth())
            return guesses(growth, schema) + sprawl(growth, schema, batch) + fresh.observe(batch)

        async def make(record: Record) -> Addition:
            nonlocal fresh
            if read_by not in (None, record):
                raise Outdated
            fresh, notes = None, []
            growth = await _check(record.schema, batch)
            if growth and growth.fields:
                long = len(batch) >= FEWEST_UNIQUE or is_heavy(batch)
                notes = await compute(lambda: tell(growth, record.schema), long=long)
            # With the reply, so that a request that is sent again gets the same.
            reply = msgspec.json.encode(notes) if notes else b""
            return Addition(Kind.BATCH, payload, change=change_of(growth), reply=reply)

        try:
            receipt = await self._journal.append(name, make, key, awaited=awaited, batch=batch)
        except Missing:
            if read_by is not None:
                raise Outdated from None
            if not self._config.auto_create:
                raise
            limits = self._config.limits
            model = Model(parse_settings(settings_for(batch), limits), limits)
            await _check(model.schema, batch)  # A request that is refused creates nothing.
            await self._create(name, model)
            receipt = await self._journal.append(name, make, key, awaited=awaited, batch=batch)
        notes = entries.decode(receipt.reply, list[str]) if receipt.reply else []
        if not receipt.repeated and (fresh or name in self.newcomers):
            notes += self._watch(name, batch, fresh)
        return Stored(receipt.position, notes)

    def notes_on(self, name: str, samples: list[Sample]) -> list[str]:
        """For samples that were checked and stored another way."""
        return self._watch(name, batch_of(samples), None) if name in self.newcomers else []

    async def _store_together(self, key: tuple[str, bool], samples: list[Sample]) -> Stored:
        (name, awaited), batch = key, batch_of(samples)
        return await self.store(name, batch, pack_batch(batch), None, awaited)

    def _watch(self, name: str, batch: Batch, fresh: Newcomers | None) -> list[str]:
        standing = self.newcomers.pop(name, None) or Newcomers(Growth())
        # A name that is fresh again belongs to a new model of the same name.
        for feature in fresh.watched if fresh else ():
            standing.watched.pop(feature, None)
        notes = standing.observe(batch)
        if fresh:
            standing.watched |= fresh.watched
        if standing.watched:
            self.newcomers[name] = standing
        while fresh and sum(len(one.watched) for one in self.newcomers.values()) > _MOST_WATCHED:
            del self.newcomers[next(iter(self.newcomers))]
        return notes


def _has_names(batch: Batch) -> bool:
    """The values of a list are not judged, so a watch on them would only cost time."""
    rows = batch.features
    return rows.names is not None if isinstance(rows, Dense) else bool(rows.widths.min() < 0)


async def _check(schema: Schema, batch: Batch) -> Growth | None:
    if not is_heavy(batch):
        return schema.check(batch)
    # The record may grow meanwhile.
    steady = schema.copy()
    return await compute(lambda: steady.check(batch), long=True)
