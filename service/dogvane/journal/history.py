"""Enriching rows from the history that all replicas share in Redis."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from dogvane.errors import StoreUnavailable, TooLarge
from dogvane.features.schema import Schema
from dogvane.history import record as r
from dogvane.history.derived import Derived
from dogvane.history.enrichment import Enrichment, LateVerdict, Mask, enrich, without_history
from dogvane.history.events import gets_features, read_events
from dogvane.history.sums import Sums
from dogvane.jit.arrays import Floats
from dogvane.journal.guarded import compute
from dogvane.journal.warm_up import warm_history
from dogvane.samples.batch import Batch, is_heavy
from dogvane.settings import Settings
from dogvane.store import history
from dogvane.store.calls import Raced
from dogvane.store.link import Link

MOST_KNOWN_ENTITIES = 100_000
"""In one request. Redis serves nobody else while it adds to their records, for about a second."""
_NEW_FOR_ONE_KNOWN = 4
_QUICK_ROWS = 1024


class Lookup(NamedTuple):
    """What some rows to predict got from history."""

    source: Enrichment | Derived | None = None
    away: bool = False
    """Whether the store could not be asked, so that their entities' features are missing."""


class SharedHistory:
    def __init__(self, link: Link, most_entities: int) -> None:
        self.link = link
        self._most_entities = most_entities

    async def look_up(
        self,
        name: str,
        batch: Batch,
        schema: Schema,
        arrival: float | Floats,
        counted: bool | Mask = True,
        explain: bool = False,
        late: Sequence[LateVerdict] = (),
    ) -> Enrichment | Derived | None:
        """Derive the rows' features. Nothing is added to history until `adding` is stored.

        As `MemoryHistory.look_up`. Raises InvalidSample for a time that cannot be read.
        """
        settings, long = schema.settings, len(batch) > _QUICK_ROWS or is_heavy(batch)
        if not gets_features(batch, schema):
            return None
        await warm_history()
        # A thread gets a copy, since the schema may grow meanwhile.
        events = await compute(
            partial(read_events, batch, schema.copy() if long else schema), long=long
        )
        if not settings.entities:
            return without_history(events)
        while True:
            found = await history.read(self.link, name, events.distinct)
            if long and counted is not False:
                _check_size(found)
            work = partial(
                enrich, events, batch.labels, found, settings, arrival, counted, explain, late
            )
            made = await compute(work, long=long)
            if made.layout == found.layout or counted is False:
                return made
            # A column is given away for good, so never to rows that the model will refuse.
            await compute(partial(schema.copy().check, batch), long=long)
            with suppress(Raced):
                await history.replace_layout(self.link, name, found.layout, made.layout)
                return made

    async def look_up_if_possible(
        self,
        name: str,
        batch: Batch,
        schema: Schema,
        arrival: float | Floats,
        counted: bool | Mask,
        explain: bool,
    ) -> Lookup:
        try:
            return Lookup(await self.look_up(name, batch, schema, arrival, counted, explain))
        except StoreUnavailable:
            return Lookup(without_history(read_events(batch, schema)), away=True)

    def adding(self, sums: Sums, settings: Settings) -> history.Change:
        """An entity feature that a patch has removed from `settings` meanwhile is left out."""
        return history.adding(sums, settings.entities or (), self._most_entities)

    async def restore(self, name: str, parts: Sequence[Sums], settings: Settings) -> None:
        """Replace a model's history by that of a backup."""
        await history.change(self.link, name, history.keeping_only([]))
        # The layout only grows, so the last part has that of all.
        await history.replace_layout(self.link, name, None, parts[-1].layout)
        for part in parts:
            await history.change(self.link, name, self.adding(part, settings))


def _check_size(found: Sums) -> None:
    known = np.count_nonzero(found.records[:, r.EVENTS + r.LONGEST])
    new = len(found.records) - known
    if known + new / _NEW_FOR_ONE_KNOWN > MOST_KNOWN_ENTITIES:
        raise TooLarge(
            f"the request has {known:,} different entities with a history and {new:,} new ones;"
            f" the most is {MOST_KNOWN_ENTITIES:,}, with {_NEW_FOR_ONE_KNOWN} new ones counted as"
            " one, so send fewer rows at a time"
        )
