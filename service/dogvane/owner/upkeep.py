"""What an owner appends to its own model, so that the fold needs no clock and no I/O."""

import contextlib
import math

from dogvane.cases.deadlines import settle
from dogvane.errors import Overloaded
from dogvane.journal.journal import Journal, Record, change_of
from dogvane.owner.fold import Fold
from dogvane.owner.snapshots import Schedule
from dogvane.store.link import OutOfMemory
from dogvane.store.stream import STEER, Addition, Behind
from dogvane.store.tenure import Cursor
from dogvane.store.waiting import Summary

_EXPIRY_SECONDS = 0.1
"""Predictions that expire within this time of each other share an entry."""
_NO_ROOM_SECONDS = 1.0


class Upkeep:
    def __init__(self, journal: Journal, name: str) -> None:
        self._journal = journal
        self._name = name
        self._schedule = Schedule(journal, name)

    async def run(self, fold: Fold, cursor: Cursor, waiting: Summary) -> float:
        """Do what is due, and say how many seconds may pass until more is."""
        if fold.grew_unchecked:
            with contextlib.suppress(Behind, Overloaded):
                await self._share_schema(fold, cursor)
                fold.grew_unchecked = False
        seconds = _NO_ROOM_SECONDS
        with contextlib.suppress(Overloaded):
            seconds = await self._settle(fold, waiting)
        try:
            return min(seconds, await self._schedule.run(fold))
        except (Overloaded, OutOfMemory):
            return min(seconds, _NO_ROOM_SECONDS)

    async def _settle(self, fold: Fold, waiting: Summary) -> float:
        if waiting.oldest_us is None:
            return math.inf
        settings = fold.model.settings
        left_seconds = settings.label_ttl_seconds - waiting.oldest_us / 1e6
        stranded = waiting.held and settings.label_order == "arrival"
        if left_seconds > 0 and not waiting.ready and not stranded:
            return left_seconds + _EXPIRY_SECONDS
        count, _ = await settle(self._journal, self._name)
        # None are due if the record has a patch that the model has yet to reach.
        return 0 if count else _EXPIRY_SECONDS

    async def _share_schema(self, fold: Fold, cursor: Cursor) -> None:
        """Add to the record what plain XADDs have taught, so that requests that clash get a 400.

        It must wait until the model has reached the last import or patch: what the model knows
        before that may be just what was to be dropped.
        """

        async def make(record: Record) -> Addition:
            growth = await fold.use(lambda model: model.schema.beyond(record.schema), long=False)
            script = STEER._replace(named={"learned_bytes": cursor.offset})
            return Addition(change=change_of(growth), script=script)

        await self._journal.append(self._name, make)
