"""What an owner appends to its own model, so that the fold needs no clock and no I/O."""

import math

import msgspec

from dogvane.errors import Overloaded
from dogvane.owner.applying import Fold
from dogvane.owner.journal import Journal, Record, change_of
from dogvane.store.appending import Addition
from dogvane.store.owning import Cursor
from dogvane.store.waiting import Summary
from dogvane.stored import entries
from dogvane.stored.entries import Held, Kind, Labelled

_EXPIRY_SECONDS = 0.1
"""Predictions that expire within this time of each other share an entry."""


class Upkeep:
    def __init__(self, journal: Journal, name: str) -> None:
        self._journal = journal
        self._name = name

    async def run(self, fold: Fold, cursor: Cursor, waiting: Summary) -> float:
        """Do what is due, and say how many seconds may pass until more is."""
        try:
            if fold.grew_unchecked:
                await self._share_schema(fold)
                fold.grew_unchecked = False
            if waiting.oldest_us is None:
                return math.inf
            left_seconds = fold.model.settings.label_ttl_seconds - waiting.oldest_us / 1e6
            if left_seconds > 0:
                return left_seconds + _EXPIRY_SECONDS
            await self._expire_predictions()
        except Overloaded:
            return 1.0
        return 0

    async def _expire_predictions(self) -> None:
        async def make(record: Record) -> Addition:
            ttl_seconds, label = record.settings.label_ttl_seconds, record.settings.default_label
            overdue = await self._journal.appender.overdue(self._name, ttl_seconds)
            addition = Addition(
                waiting_ids=[one.id for one in overdue], expired=True, ttl_seconds=ttl_seconds
            )
            if overdue and label is not None:
                labels = [Labelled(entries.decode(one.held or b"", Held), label) for one in overdue]
                addition.kind, addition.payload = Kind.LABELS, msgspec.json.encode(labels)
            return addition

        await self._journal.append(self._name, make)

    async def _share_schema(self, fold: Fold) -> None:
        """Add to the record what plain XADDs have taught, so that requests that clash get a 400."""

        async def make(record: Record) -> Addition:
            growth = await fold.use(lambda model: model.schema.beyond(record.schema), long=False)
            return Addition(change=change_of(growth))

        await self._journal.append(self._name, make)
