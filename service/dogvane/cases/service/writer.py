"""What any replica does to a model's cases. Each step is one script and one stream entry."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from itertools import accumulate, chain, takewhile
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

import msgspec
import numpy as np

from dogvane.cases.block import Block
from dogvane.cases.rows import PackedRows
from dogvane.cases.service import entries
from dogvane.cases.service.entries import Adopted, AdoptedBlock, Opened, Removed
from dogvane.cases.service.former import former_block
from dogvane.cases.service.index import index_records
from dogvane.errors import BacklogFull, Conflict, NotFound, StoreUnavailable, quoted
from dogvane.features.ignored import json_without_ignored
from dogvane.formats.saved.entries import Kind
from dogvane.history.derived import Derived
from dogvane.history.enrichment import Enrichment, derived_of
from dogvane.journal.journal import Journal, Maker, Record
from dogvane.store import cases, former_predictions
from dogvane.store.calls import Crowded, KnownIds, Unmigrated
from dogvane.store.cases import IDS_PER_CALL, UnstoredCounter, key_of
from dogvane.store.stream import APPEND, STEER, Addition, Key, Receipt, Script

T = TypeVar("T")


class NewCase(msgspec.Struct, gc=False):
    id: str
    features: bytes
    """As JSON text."""
    answer: bytes = b""
    token: bytes = b""
    flagged: bool = False
    time: float | None = None
    """Only in a replay of history."""
    row: int = 0
    """Its place in its request."""

    @property
    def size_bytes(self) -> int:
        return len(self.id) + len(self.features) + len(self.answer) + len(self.token)


class Opening(NamedTuple):
    opened: int
    unstored: set[str]
    """The ids for which there was no room, or no store."""


class Recount(Exception):
    """These ids have cases already. Enrich the request again, without counting their rows."""

    def __init__(self, ids: set[str]) -> None:
        self.ids = ids


Source = Enrichment | Derived | None
OnKnown = Callable[[dict[str, int]], Awaitable[None]]
"""Is given the ids that have a case already, with its number. It may raise, to refuse the rest."""


def no_case(name: str, id_: str) -> NotFound:
    return NotFound(f"model {quoted(name)} keeps no case with the id {quoted(id_)}")


class CaseWriter:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._unstored = UnstoredCounter(journal.link)
        self._migrations: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def open(
        self,
        name: str,
        new: Sequence[NewCase],
        on_known: OnKnown | None = None,
        source: Source = None,
    ) -> Opening:
        """Keep as many of these cases as there is room for. Their ids must differ.

        An id that has a case already is passed over. `source` is what their request got from
        history, to which each case that is kept is added. Raises StoreUnavailable or Recount; or
        BacklogFull, for cases that their labels have brought.
        """
        opened, unstored = 0, set[str]()
        for start in range(0, len(new), IDS_PER_CALL):
            part = list(new[start : start + IDS_PER_CALL])
            while part:
                try:
                    await self.append(name, self._opening(part, source))
                except KnownIds as known:
                    ids = {one.id: n for one in part if (n := known.numbers.get(key_of(one.id)))}
                    if not opened and _misled(source, new, ids):
                        raise Recount(set(ids)) from None
                    if on_known is not None:
                        await on_known(ids)
                    part = [one for one in part if one.id not in ids]
                except Crowded as crowded:
                    if not part[0].token:
                        raise BacklogFull(
                            f"model {quoted(name)} is paused, and has no room for more labels with"
                            " features (--max-pending-bytes)"
                        ) from None
                    sizes = accumulate(one.size_bytes for one in part[:-1])
                    fitting = len(list(takewhile(crowded.free_bytes.__ge__, sizes)))
                    unstored.update(one.id for one in part[fitting:])
                    del part[fitting:]
                else:
                    opened, part = opened + len(part), []
        if unstored:
            await self._unstored.add(name, len(unstored), now=True)
        return Opening(opened, unstored)

    async def open_if_possible(
        self, name: str, new: Sequence[NewCase], on_known: OnKnown, source: Source
    ) -> set[str]:
        """As `open`, but a store that is away or full only leaves ids unstored. Gives those."""
        try:
            return (await self.open(name, new, on_known, source)).unstored
        except StoreUnavailable:
            await self._unstored.add(name, len(new), now=False)
            return {one.id for one in new}

    async def find(self, name: str, ids: Sequence[str]) -> list[int]:
        """The number of each id's case, or 0."""
        return await self._migrated(name, lambda: cases.find(self.journal.link, name, ids))

    async def erase(self, name: str, id_: str) -> None:
        """Raises NotFound if there is no such case."""
        (number,) = await self.find(name, [id_])
        if not number:
            raise no_case(name, id_)
        await self.remove(name, [(key_of(id_), number)], [], erased=True)

    async def remove(
        self, name: str, keyed: list[tuple[bytes, int]], samples: list[int], *, erased: bool = False
    ) -> str:
        """Stop keeping cases, each a key and a number, and plain samples. Gives the position."""
        payload = entries.encode(Removed([number for _, number in keyed], samples, erased))
        return await self._add(name, Kind.REMOVE, payload, cases.removing(keyed), awaited=erased)

    async def tick(
        self,
        name: str,
        complete_through: float | None = None,
        key: Key | None = None,
        *,
        awaited: bool = False,
    ) -> str:
        """Let deadlines run. `complete_through` says that no label is missing until that time."""
        payload, awaited = entries.encode(complete_through), awaited or complete_through is not None
        # A full store refuses labels, so it refuses a plain tick too.
        script = APPEND if complete_through is None else STEER
        return await self._add(name, Kind.TICK, payload, script, key=key, awaited=awaited)

    async def begin_refit(self, name: str, key: Key | None = None) -> str:
        """Raises Conflict if the model is paused."""

        async def make(record: Record) -> Addition:
            if record.settings.paused:
                raise Conflict(f"model {quoted(name)} is paused; resume it before a refit")
            return Addition(Kind.REFIT, script=APPEND)

        await self.journal.record(name)
        return (await self.append(name, make, key, awaited=True)).position

    async def end_refit(self, name: str, note: str, refitted: bytes) -> str:
        return await self._add(name, Kind.REFITTED, refitted, APPEND, note=note, awaited=True)

    async def adopt(self, name: str, block: Block, reading: float, migrating: bool = False) -> None:
        """Keep cases that come with their labels. Those whose ids have a case are passed over."""
        records = await asyncio.to_thread(index_records, block)
        while records:
            payload = entries.encode(AdoptedBlock(*block.packed(), reading))
            try:
                script = cases.adopting(records, migrating=migrating)
                await self._add(name, Kind.ADOPT, payload, script)
            except KnownIds as known:
                places = [at for at, one in enumerate(records) if one.key not in known.numbers]
                records = [records[at] for at in places]
                block = block.take(np.array(places, np.intp)) if places else block
            else:
                return

    async def adopt_unindexed(self, name: str, adopted: Adopted, key: Key | None) -> str:
        """It has no ids by which a repeat would be known, and so needs a key."""
        payload = entries.encode(adopted)
        return await self._add(name, Kind.ADOPT, payload, APPEND, key=key, awaited=True)

    async def migrate(self, name: str) -> None:
        """Make cases of the predictions that an earlier release kept.

        Any replica may do so, and several at once, since a case is adopted only once.
        """
        if not await cases.has_former(self.journal.link, name):
            return
        async with self._migrations.setdefault(name, asyncio.Lock()):
            link, done = self.journal.link, list[former_predictions.Former]()
            while (page := await former_predictions.read_page(link, name, done)).predictions:
                settings = (await self.journal.record(name)).settings
                block = await asyncio.to_thread(former_block, page, settings)
                await self.adopt(name, block, page.last_seen_us / 1e6, migrating=True)
                done = page.predictions

    async def append(
        self, name: str, make: Maker, key: Key | None = None, *, awaited: bool = False
    ) -> Receipt:
        return await self._migrated(
            name, lambda: self.journal.append(name, make, key, awaited=awaited)
        )

    async def _migrated(self, name: str, attempt: Callable[[], Awaitable[T]]) -> T:
        try:
            return await attempt()
        except Unmigrated:
            await self.migrate(name)
            return await attempt()

    async def _add(
        self,
        name: str,
        kind: Kind,
        payload: bytes,
        script: Script,
        *,
        note: str | None = None,
        key: Key | None = None,
        awaited: bool = False,
    ) -> str:
        async def make(_: Record) -> Addition:
            return Addition(kind, payload, note=note, script=script)

        return (await self.append(name, make, key, awaited=awaited)).position

    def _opening(self, new: Sequence[NewCase], source: Source) -> Maker:
        ids, times = [one.id for one in new], [one.time for one in new if one.time is not None]
        features, answers = [one.features for one in new], [one.answer for one in new]
        tokens, flagged = [one.token for one in new], [one.flagged for one in new]
        size_bytes = sum(map(len, chain(ids, features, answers, tokens)))
        derived, sums = derived_of(source), None
        if derived is not None:
            places = [one.row for one in new]
            derived = derived if len(places) == len(derived) else derived.take(np.array(places))
            size_bytes += len(new) * derived.row_bytes
            sums = source.addition(places) if isinstance(source, Enrichment) else None
        packed = derived.packed() if derived and derived.names else None
        config, keys = self.journal.config, list(map(key_of, ids))

        async def make(record: Record) -> Addition:
            if new[0].token or record.settings.paused:
                script = cases.opening(keys, size_bytes, config.max_pending_bytes)
            else:  # A case that comes with its label is learned at once, as a sample is.
                script = cases.opening(keys, size_bytes, None, config.max_backlog_bytes)
            schema, kept = record.schema, features
            if schema.ignored:
                kept = [json_without_ignored(text, schema) for text in features]
            rows = PackedRows(kept, ids, answers, packed)
            payload = entries.encode(Opened(rows, tokens, flagged, times or None))
            history = self.journal.history.adding(sums, record.settings) if sums else None
            return Addition(Kind.OPEN, payload, script=script, history=history)

        return make


def _misled(source: Source, new: Sequence[NewCase], known: Collection[str]) -> bool:
    """Whether a new case has counted a `known` one of its entities twice, as an earlier row too."""
    if not isinstance(source, Enrichment):
        return False
    derived, fresh = source.derived, [one.row for one in new if one.id not in known]
    repeated = np.array([one.row for one in new if one.id in known], np.intp)
    keys = derived.keys[repeated[~np.isnan(derived.times[repeated])]]
    return bool(np.isin(derived.keys[fresh], keys[keys != 0], kind="sort").any())
