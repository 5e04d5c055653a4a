"""The owner's share of history: it adds the changes of labels, and enriches plain stream entries.

After a crash the fold is replayed from a checkpoint, while history is not. So both jobs are made
safe to repeat. Revisions are counted, in the checkpoint and in history, and a replay skips those
that history has. The features of plain entries are kept until a checkpoint has passed them.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np

from dogvane.errors import DogvaneError
from dogvane.features.schema import Schema
from dogvane.formats.state import ordinal
from dogvane.history.derived import Derived, joined_derived
from dogvane.history.enrichment import Enrichment
from dogvane.history.events import read_events
from dogvane.journal.guarded import compute
from dogvane.journal.history import SharedHistory
from dogvane.journal.stream_entry import Entry
from dogvane.journal.warm_up import warm_history
from dogvane.owner.fold import Fold, learn_what_fits
from dogvane.samples.sample import Sample, batch_of
from dogvane.store import history, owned_history
from dogvane.store.calls import Raced
from dogvane.store.link import Link
from dogvane.store.tenure import Tenure

_ROWS_AT_ONCE = 16_384
_QUICK_ROWS = 1024


class _Run(msgspec.Struct, array_like=True, tag=0):
    """Plain entries that were enriched together."""

    positions: list[str]
    derived: bytes


class _Held(msgspec.Struct, array_like=True, tag=1):
    """Revisions that wait until the model is resumed."""

    change: history.Change


_decode = msgspec.msgpack.Decoder(_Run | _Held).decode


async def held_changes(link: Link, name: str) -> list[history.Change]:
    """The changes of labels that wait until the model is resumed."""
    kept = map(_decode, (await owned_history.kept(link, name)).values())
    return [one.change for one in kept if isinstance(one, _Held)]


class OwnedHistory:
    """Any call may fail, and be made again."""

    def __init__(self, tenure: Tenure, shared: SharedHistory, fold: Fold) -> None:
        self._tenure = tenure
        self._shared = shared
        self._fold = fold
        self._kept: dict[str, _Run | _Held] | None = None
        """A copy of what is kept in Redis. None while a write leaves that in doubt."""

    async def catch_up(self) -> None:
        """Add the fold's revisions. No checkpoint or state may be stored before they are."""
        queue, settings = self._fold.revisions, self._fold.model.settings
        while queue.pending:
            with suppress(Raced):
                await self._revise()
        if settings.entities and not settings.paused:
            for key, held in list((await self._load()).items()):
                if isinstance(held, _Held):
                    with suppress(Raced):
                        await owned_history.release(self._tenure, held.change, key)
                    del (await self._load())[key]

    async def enrich(self, page: Sequence[Entry]) -> None:
        """Give each sound plain entry its derived features, before the page is applied."""
        if self._fold.model.settings.derives:
            await warm_history()
        plain = {entry.position: entry for entry in page if not entry.ours}
        if not plain or not self._fold.model.settings.entities:
            return
        await self.catch_up()
        runs = [one for one in (await self._load()).values() if isinstance(one, _Run)]
        runs = [run for run in runs if not plain.keys().isdisjoint(run.positions)]
        done = {position for run in runs for position in run.positions}
        if new := [entry for position, entry in plain.items() if position not in done]:
            runs += await self._add_run(new)
        derived = joined_derived([Derived.unpacked(run.derived) for run in runs])
        for row, position in enumerate(position for run in runs for position in run.positions):
            if derived is not None and position in plain:
                plain[position].derived = derived, row

    async def checkpointed(self, position: str) -> None:
        """Drop the features of the entries up to `position`, which will never be replayed."""
        kept = self._kept or {}
        passed = [
            key
            for key, run in kept.items()
            if isinstance(run, _Run) and ordinal(run.positions[-1]) <= ordinal(position)
        ]
        if passed:
            await owned_history.drop_kept(self._tenure, passed)
            for key in passed:
                del kept[key]

    async def _load(self) -> dict[str, _Run | _Held]:
        if self._kept is None:
            found = await owned_history.kept(self._tenure.link, self._tenure.name)
            self._kept = {key: _decode(data) for key, data in found.items()}
        return self._kept

    async def _revise(self) -> None:
        await warm_history()
        queue, settings, tenure = self._fold.revisions, self._fold.model.settings, self._tenure
        layout, revised = await owned_history.progress(tenure)
        queue.drop_until(revised)
        if not queue.pending:
            return
        some = queue.first(_ROWS_AT_ONCE)
        sums = await compute(partial(some.sums, layout, settings), long=len(some) > _QUICK_ROWS)
        if sums.layout != layout:
            await history.replace_layout(tenure.link, tenure.name, layout, sums.layout)
        change, after = self._shared.adding(sums, settings), queue.done + len(some)
        if settings.paused and some.erased is None:
            self._kept = None
            await owned_history.hold(tenure, msgspec.msgpack.encode(_Held(change)), revised, after)
        else:
            await owned_history.revise(tenure, change, revised, after)
        queue.drop_until(after)

    async def _add_run(self, entries: list[Entry]) -> list[_Run]:
        """Gives their run, unless none of the entries is sound."""
        schema, now = self._fold.model.schema, self._fold.learner.book.now
        if not (sound := await compute(partial(_sound, entries, schema.copy()), long=True)):
            return []
        batch = await compute(partial(batch_of, [sample for _, sample in sound]), long=True)
        arrivals = np.array([entry.seconds or now for entry, _ in sound])
        made = await self._shared.look_up(self._tenure.name, batch, schema, arrivals)
        assert isinstance(made, Enrichment)
        run = _Run([entry.position for entry, _ in sound], made.derived.packed())
        change, key = self._shared.adding(made.addition(), schema.settings), run.positions[0]
        kept, self._kept = await self._load(), None
        await owned_history.add_run(self._tenure, change, key, msgspec.msgpack.encode(run))
        self._kept = kept | {key: run}
        return [run]


def _sound(entries: list[Entry], schema: Schema) -> list[tuple[Entry, Sample]]:
    """The entries that the fold will not set aside, each with its sample. `schema` grows."""
    decoded, sound = [], []
    for entry in entries:
        with suppress(DogvaneError):
            decoded.append((entry, entry.samples()[0]))

    def check(start: int, stop: int) -> None:
        batch = batch_of([sample for _, sample in decoded[start:stop]])
        growth = schema.check(batch)
        read_events(batch, schema)
        if growth is not None:
            schema.extend(growth)
        sound.extend(decoded[start:stop])

    learn_what_fits(0, len(decoded), check, lambda _index, _reason: None)
    return sound
