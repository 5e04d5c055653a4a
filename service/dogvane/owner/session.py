"""One model from a loaded checkpoint onwards: read, fold, publish, checkpoint.

The place in the stream always matches the model in memory, and a commit stores both or neither.
So any call here may fail, and be made again.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import msgspec

from dogvane.cases.learner import CaseLearner
from dogvane.cases.saved import CasePacker, unpack_cases
from dogvane.cases.service.index import index_records
from dogvane.cases.service.reader import load_with_cases
from dogvane.cases.service.writer import CaseWriter
from dogvane.config import Config
from dogvane.errors import DogvaneError
from dogvane.formats.saved import entries
from dogvane.formats.saved.entries import CASE_KINDS, Kind
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.formats.state import Rejection, State
from dogvane.journal.guarded import SMALL_BYTES, compute
from dogvane.journal.journal import Journal
from dogvane.journal.stream_entry import Entry
from dogvane.journal.warm_up import warm
from dogvane.model.model import Model
from dogvane.model.shapes import Alarm
from dogvane.owner.fold import Fold
from dogvane.owner.history import OwnedHistory
from dogvane.owner.pause import Place, take
from dogvane.owner.progress import Progress, Turns
from dogvane.owner.upkeep import Upkeep
from dogvane.store.models import SeedCases
from dogvane.store.tenure import (
    LAST_POSSIBLE,
    Commit,
    Cursor,
    Page,
    RawEntry,
    Tenure,
    read_blobs,
)
from dogvane.telemetry import Telemetry

log = logging.getLogger(__name__)

_OUTSIDE_POLL_SECONDS = 0.01
"""Nobody announces a plain XADD, but where there was one there are likely to be more."""
_LONG_PAGE_BYTES = 1 << 20
"""Learning such a page takes long enough to hide a commit's trip to Redis."""
_QUICK_OPENING_BYTES = 1 << 18
"""Adding this much of new cases takes under a millisecond, however large the model is."""
_HEAVY_KINDS = {*CASE_KINDS, Kind.PATCH, Kind.RESTORE} - {Kind.OPEN}
_MOST_LOADING = 16
"""Thousands of models taken over at once must leave room for requests and heartbeats."""
_MOST_READING = 256
"""So must thousands that wake at once: a lapsed lease wakes them all, and would lapse again."""


@dataclass(frozen=True)
class Surroundings:
    config: Config
    journal: Journal
    cases: CaseWriter
    telemetry: Telemetry
    on_publish: Callable[[State, list[Alarm]], None]
    watched: Callable[[str, int], bool]
    """Whether anyone reads a model's states, given how many listeners were sent the last."""
    turns: Turns = field(default_factory=Turns)
    loading: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_LOADING))
    reading: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_READING))


class _Due(NamedTuple):
    """A commit that is ready to go, and needs the model no longer."""

    commit: Commit
    state: State | None
    alarms: list[Alarm]
    started: float


class Session:
    def __init__(self, tenure: Tenure, around: Surroundings, fold: Fold, place: Place) -> None:
        config = around.config
        self.fold = fold
        self.progress = Progress(
            config.checkpoint_seconds,
            config.checkpoint_bytes,
            place,
            place.cursor,
            fold.saved_bytes,
        )
        self.state: State | None = None
        """The last one published."""
        self.backlog = 0
        self.behind = False
        """Whether there is more to read. What a pause has kept does not count."""
        self.unstored = 0
        self.lag_seconds: float | None = None
        self.listeners = 0
        self._tenure = tenure
        self._around = around
        self._upkeep = Upkeep(around.cases, tenure.name)
        self._history = OwnedHistory(tenure, around.journal.history, fold)
        self._case_packer = CasePacker()
        self._stream_exhausted = False
        self._index_is_short = False
        self._put_off = False
        """Whether the last step left its commit to be sent while the next page is learned."""

    @classmethod
    async def load(cls, tenure: Tenure, around: Surroundings) -> Self:
        async with around.loading:
            saved, header, pieces = await load_with_cases(tenure.link, tenure.name)

            def unpack() -> CaseLearner:
                model = unpack_model(saved.model)
                return unpack_cases(model, header, pieces) if header else CaseLearner(model)

            learner = await compute(unpack, long=True)
        await warm(learner.model.settings.rule)
        rejections = entries.decode(saved.rejected, list[Rejection])
        # The replay repeats those that came after the checkpoint.
        del rejections[: max(0, saved.rejected_count - learner.model.rejected)]
        fold = Fold(learner, len(saved.model), saved.generation, rejections, saved.revised)
        if saved.cases_header and header is None:
            fold.lose(saved.cursor.position, "the store lost the model's cases")
        session = cls(tenure, around, fold, Place(saved.cursor, saved.ahead))
        await session._upkeep.cases.migrate()  # Now, so that no state lacks those cases.
        return session

    def seed_cases(self) -> SeedCases | None:
        """The casebook, for a store that has lost the model. Call it within `fold.use`."""
        saved = self._case_packer.pack(learner := self.fold.learner)
        return saved and SeedCases(*saved, learner.book.cases.last_number)

    async def step(self) -> float:
        """Do what there is to do, and say how many seconds may pass until the next step."""
        fold, progress = self.fold, self.progress
        progress.read_at = time.monotonic()
        async with self._around.reading:
            page = await self._tenure.read(self._start())
        if progress.goal is None:
            progress.goal = page.added
        self.backlog, self.unstored = page.added - progress.cursor.consumed, page.unstored
        if page.commits_lost:
            progress.advance(progress.place, time.monotonic())
            fold.must_checkpoint = True
        outside = bool(page.entries or page.lost) and await self._learn(page)
        self.backlog = page.added - progress.cursor.consumed
        consumed = self._start().consumed
        self.behind = consumed < page.added
        progress.caught_up |= consumed >= progress.goal
        if progress.cursor.position == LAST_POSSIBLE:
            self._stream_exhausted = True
            self.restart("an outside entry took the last possible id, so the stream was renewed")
        long = not fold.model.settings.paused and page.size_bytes > _LONG_PAGE_BYTES
        self._put_off = long and self.behind and not (progress.awaited or fold.must_checkpoint)
        if not self._put_off:
            await self.commit()
        upkeep_seconds = await self._upkeep.run(fold, progress.place)
        if self.behind:
            return 0
        due_seconds = min(progress.publish_at(), progress.checkpoint_at()) - time.monotonic()
        return min(due_seconds, upkeep_seconds, _OUTSIDE_POLL_SECONDS if outside else math.inf)

    def restart(self, reason: str) -> None:
        """Keep the model, and read the stream from its beginning."""
        self.fold.lose(self.progress.cursor.position, reason)
        self.progress.advance(Place(Cursor(offset=self.progress.cursor.offset)), time.monotonic())
        self.progress.caught_up = True
        self._upkeep.cases.forget_orders()

    async def commit(self, *, final: bool = False) -> None:
        reindexed = self.fold.cases.reindexed
        while reindexed:
            await self._tenure.index_cases(index_records(reindexed[0]), only_missing=False)
            del reindexed[0]
        if (due := await self._due(final)) is not None:
            await self._send(due)
            if due.commit.checkpoint:
                self.fold.must_checkpoint = False
                self.fold.snapshots.clear()
                await self._history.checkpointed(due.commit.cursor.position)
        if self._index_is_short:
            await self._rebuild_index()

    async def _rebuild_index(self) -> None:
        added = 0
        for block in self.fold.learner.book.cases:
            added += await self._tenure.index_cases(index_records(block), only_missing=True)
        self._index_is_short = False
        if added:
            await self.lose(f"the store lost {added} ids in case_index, which are written back")

    async def lose(self, reason: str) -> None:
        """Report that the store has lost something, and have the next commit write a checkpoint."""
        position = self.progress.cursor.position
        await self.fold.use(lambda _: self.fold.lose(position, reason), long=False)
        self.progress.advance(self.progress.place, time.monotonic())

    async def _due(self, final: bool) -> _Due | None:
        fold, progress, started = self.fold, self.progress, time.monotonic()
        self._report_losses()
        await self._history.catch_up()
        due = progress.unsaved_since is not None if final else progress.checkpoint_at() <= started
        save = fold.must_checkpoint or due
        publish = progress.publish_at() <= started or (save and progress.publish_at() < math.inf)
        if not save and not publish:
            return None
        commit, state = await fold.read(
            lambda model: self._prepare(model, save, publish),
            long=save or (fold.large and not fold.has_report),
        )
        return _Due(commit, state, list(fold.model.alarms), started)

    async def _send(self, due: _Due) -> None:
        """The model may be learning meanwhile, but the place must stand still."""
        commit, state, alarms, started = due
        self._index_is_short, listeners = await self._tenure.commit(commit)
        self._stream_exhausted = False
        if commit.checkpoint:
            self.progress.checkpointed(len(commit.checkpoint), started)
            self._around.telemetry.checkpoint_seconds.observe(time.monotonic() - started)
        if state is not None:
            self.state, self.listeners = state, listeners
            self.progress.published(started)
            self._around.on_publish(state, alarms)

    def _start(self) -> Cursor:
        return self.progress.place.start(self.fold.model.settings.paused)

    def _prepare(self, model: Model, save: bool, publish: bool) -> tuple[Commit, State | None]:
        fold, (cursor, ahead), encode = self.fold, self.progress.place, msgspec.json.encode
        commit, state = Commit(cursor, ahead, drop_stream=self._stream_exhausted), None
        if save:
            commit.checkpoint, commit.snapshots = pack_model(model), list(fold.snapshots)
            fold.saved_bytes, cases = len(commit.checkpoint), self._case_packer.pack(fold.learner)
            commit.case_pieces = cases.pieces if cases else {}
            commit.fields |= {
                "checkpoint_generation": fold.generation,
                "checkpoint_version": str(model.version),
                "checkpoint_revised": str(fold.revisions.done),
                "checkpoint_cases": cases.header if cases else "",
            }
        if save or fold.learner.base is not None:
            book = fold.learner.book
            counts = book.counts()
            commit.front, commit.kept_cases = book.front, counts.kept
            commit.fields["open_bytes"] = str(counts.open_bytes)
            commit.fields["overdue_until"] = str(book.overdue_until())
        if save or not self.state or self.state.rejected != model.rejected:
            commit.fields["rejected"] = encode(list(fold.rejections)).decode()
            commit.fields["rejected_count"] = str(model.rejected)
        if publish:
            state = fold.state(self._tenure.name, cursor.position, self.backlog, self.unstored)
            if ahead is not None:
                state = msgspec.structs.replace(state, changes_position=ahead.position)
            commit.state = encode(state)
            commit.fields |= {"generation": fold.generation, "version": str(model.version)}
            last = self.state
            if save or not last or last.drift.alarms != state.drift.alarms:
                commit.fields["alarms"] = encode(model.alarms).decode()
        return commit, state

    async def _learn(self, page: Page) -> bool:
        """Fold a page. True if it has entries from other programs."""
        fold, progress = self.fold, self.progress
        model, paused = fold.model, fold.model.settings.paused
        taken, lost, place = take(page, progress.place, paused)
        awaited = any(fields.get(b"awaited") == b"1" for _, fields in page.entries)
        if paused and not taken:
            progress.advance(place, time.monotonic())  # A backup waits for it to be saved.
            progress.awaited |= awaited
            return False
        # Before the entries are taken: that lets in more requests, which would delay this.
        due = await self._due(False) if self._put_off and not fold.must_checkpoint else None
        found = await self._entries(taken, page.cursor)
        if found and found[-1].ours and found[-1].fields[b"kind"] == Kind.IMPORT.encode():
            await _warm_for(found[-1].payload)
        await self._history.enrich(found)

        def apply(_: Model) -> None:
            if lost:
                reason = f"{lost} entries were removed from the stream before being learned"
                fold.lose(progress.cursor.position, reason)
            fold.apply(found)

        outside = not all(entry.ours for entry in found)
        # A small entry may stand for much work, as when a tick brings many cases to their deadline.
        heavy = any(entry.kind in _HEAVY_KINDS for entry in found)
        long, failure = outside or heavy or fold.large or page.size_bytes > SMALL_BYTES, None
        if fold.only_opens(found) and not lost:
            long = page.size_bytes > _QUICK_OPENING_BYTES
        if due is None:
            await fold.use(apply, long=long)
        else:
            both = fold.use(apply, long=long), self._send(due)
            fault, failure = await asyncio.gather(*both, return_exceptions=True)
            if fault is not None:
                raise fault
        if fold.model is not model:  # An import supersedes all that came before it, even if kept.
            place = Place(place.furthest)
        progress.advance(place, time.monotonic())
        progress.awaited |= awaited
        if found and (at_us := found[0].fields.get(b"at_us", b"")[:20]).isdigit():
            self.lag_seconds = max(0, time.time() - int(at_us) / 1e6)
            self._around.telemetry.lag_seconds.observe(self.lag_seconds)
        if failure is not None:  # Only now, or the page would be learned again.
            raise failure
        return outside

    async def _entries(self, taken: list[RawEntry], cursor: Cursor) -> list[Entry]:
        found, absent = [], []
        for position, fields in taken:
            version = entries.version_of(fields)
            entry = Entry(position, fields, version is not None, fields.get(b"data", b""))
            found.append(entry)
            if version is not None:
                entries.require_known(version)
                if blob := fields.get(b"blob"):
                    shelf = self._around.journal.shelf
                    entry.payload = shelf.take(self._tenure.name, blob.decode("latin-1"))
                    if entry.payload is None:
                        absent.append(entry)
        if absent:
            blobs = [entry.fields[b"blob"] for entry in absent]
            payloads = await read_blobs(self._tenure.link, self._tenure.name, blobs)
            if None in payloads:
                # A new owner may have dropped it. Then this raises, and nothing was lost.
                await self._tenure.read(cursor)
            for entry, payload in zip(absent, payloads, strict=True):
                entry.payload = payload
        return found

    def _report_losses(self) -> None:
        for reason in self.fold.losses:
            log.error("model %s: %s", self._tenure.name, reason)
            self._around.telemetry.losses.inc()
        self.fold.losses.clear()


async def _warm_for(imported: object) -> None:
    """An import may bring another rule, which predictions will use the moment it is applied."""
    if isinstance(imported, bytes):
        with contextlib.suppress(DogvaneError):  # The fold will set it aside.
            await warm(await compute(lambda: unpack_model(imported).settings.rule, long=True))
