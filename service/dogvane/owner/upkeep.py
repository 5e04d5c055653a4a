"""The entries that an owner adds to its own model's stream, so the fold needs no clock or I/O."""

import contextlib

from dogvane.cases.service.upkeep import CaseUpkeep
from dogvane.cases.service.writer import CaseWriter
from dogvane.errors import Conflict, Overloaded
from dogvane.journal.journal import Record, change_of
from dogvane.owner.fold import Fold
from dogvane.owner.pause import Place
from dogvane.owner.snapshots import Schedule
from dogvane.store.link import OutOfMemory
from dogvane.store.stream import STEER, Addition, Behind
from dogvane.store.tenure import Cursor

_NO_ROOM_SECONDS = 1.0


class Upkeep:
    def __init__(self, cases: CaseWriter, name: str) -> None:
        self.cases = CaseUpkeep(cases, name)
        self._journal = cases.journal
        self._name = name
        self._schedule = Schedule(cases.journal, name)

    async def run(self, fold: Fold, place: Place) -> float:
        """Do what is due, and give the seconds until more is."""
        if fold.grew_unchecked:
            with contextlib.suppress(Behind, Overloaded):
                await self._share_schema(fold, place.cursor)
                fold.grew_unchecked = False
        seconds = _NO_ROOM_SECONDS
        # Conflict: a pause is on its way to the model, and a refit must wait.
        with contextlib.suppress(Overloaded, OutOfMemory, Conflict):
            seconds = await self.cases.run(fold.cases, place.furthest.position)
        try:
            return min(seconds, await self._schedule.run(fold))
        except (Overloaded, OutOfMemory):
            return min(seconds, _NO_ROOM_SECONDS)

    async def _share_schema(self, fold: Fold, cursor: Cursor) -> None:
        """Add to the record what cases and plain XADDs have taught, so a clash gets a 400.

        This waits until the model has reached the last import or patch, since what it knows
        before that may be just what was to be dropped.
        """

        async def make(record: Record) -> Addition:
            growth = await fold.use(lambda model: model.schema.beyond(record.schema), long=False)
            script = STEER._replace(named={"learned_bytes": cursor.offset})
            return Addition(change=change_of(growth), script=script)

        await self._journal.append(self._name, make)
