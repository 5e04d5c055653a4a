"""The entries on cases that an owner adds itself: ticks, removals and refits."""

import asyncio
import logging
import math
import time
from contextlib import suppress

import numpy as np

from dogvane.cases.learner import RefitJob
from dogvane.cases.refit import REFITS_PER_DEADLINE
from dogvane.cases.service.fold import CaseFold, tick_seconds
from dogvane.cases.service.refitter import Refitter
from dogvane.cases.service.writer import CaseWriter
from dogvane.errors import DogvaneError, Overloaded, StoreUnavailable
from dogvane.formats.state import ordinal
from dogvane.process import worker_threads
from dogvane.store import cases
from dogvane.store.cases import IDS_PER_CALL, key_of
from dogvane.store.link import OutOfMemory

log = logging.getLogger(__name__)

_REMOVED_AT_ONCE = 16 * IDS_PER_CALL
_RETRY_SECONDS = 1.0
_RESTED_CASES_PER_SECOND, _LONGEST_REST_SECONDS = 20_000, 60.0
"""After a refit, the next automatic one waits. Under a heavy load, which would call for one after
another, they then take about a tenth of the time."""
_refits, _refitter = worker_threads(1), Refitter()
"""One at a time over all models, so that refits never take more than one core."""


class CaseUpkeep:
    def __init__(self, writer: CaseWriter, name: str) -> None:
        self._writer = writer
        self._name = name
        self._migrated = False
        self._ticked_at = -math.inf
        self._ordered = (0, 0)
        """The position of the last removal or refit that was ordered."""
        self._refitting: asyncio.Task[None] | None = None
        self._rested_at = -math.inf
        self._doubted_until = 0
        """The index may have cases up to this number whose entries the store has lost."""

    async def migrate(self) -> None:
        """Make cases of an earlier release's predictions. A full store only puts that off."""
        if not self._migrated:
            with suppress(Overloaded, OutOfMemory):
                await self._writer.migrate(self._name)
                self._migrated = True

    async def run(self, fold: CaseFold, position: str) -> float:
        """Do what is due for a model at `position`, and give the seconds until more is."""
        await self.migrate()
        with suppress(OutOfMemory):
            await self._free_lost_ids(fold, position)
        learner = fold.learner
        if learner.base is None or learner.model.settings.paused:
            return math.inf
        seconds = await self._tick(fold)
        if ordinal(position) >= self._ordered:
            await self._remove(fold)
        idle = self._refitting is None or self._refitting.done()
        if idle and not (learner.refits.importing and fold.job is None):
            await self._refit(fold, position)
        rest_seconds = self._rested_at - time.monotonic()
        return min(seconds, rest_seconds) if rest_seconds > 0 else seconds

    def forget_orders(self) -> None:
        """The stream has started anew, so they will never be read."""
        self._ordered = (0, 0)

    async def _free_lost_ids(self, fold: CaseFold, position: str) -> None:
        """Take the cases that were lost out of the index, so that they can be sent again."""
        link, name = self._writer.journal.link, self._name
        if fold.lost_entries:
            if last := await cases.last_number(link, name):
                # Once this tick is read, so are the entries of all the cases up to `last`.
                self._ordered = ordinal(await self._writer.tick(name, awaited=True))
            self._doubted_until, fold.lost_entries = last, False
        if not self._doubted_until or ordinal(position) < self._ordered:
            return
        kept = fold.learner.book.cases
        async for some in cases.indexed(link, name):
            lost = [one for one in some if one[1] <= self._doubted_until and not kept.find(one[1])]
            if lost:
                await self._writer.remove(name, lost, [])
        self._doubted_until = 0

    async def _tick(self, fold: CaseFold) -> float:
        book = fold.learner.book
        if not (book.cases or book.samples):
            return math.inf
        if time.monotonic() >= self._ticked_at + tick_seconds(book):
            started = time.monotonic()
            try:
                await self._writer.tick(self._name)
            except OutOfMemory:  # Labels are refused too, so time stands still. Cases may leave.
                fold.ticked = True
            self._ticked_at = started
        return max(self._ticked_at + tick_seconds(book) - time.monotonic(), 0.001)

    async def _remove(self, fold: CaseFold) -> None:
        book, most_bytes = fold.learner.book, self._writer.journal.config.max_pending_bytes
        counts = book.counts()
        if not fold.ticked and counts.open_bytes + counts.closed_bytes <= most_bytes:
            return
        leaving = book.departures(most_bytes)
        numbers, samples = leaving.cases[:_REMOVED_AT_ONCE], leaving.samples[:_REMOVED_AT_ONCE]
        fold.ticked = len(numbers) + len(samples) < len(leaving.cases) + len(leaving.samples)
        numbers, rest = np.sort(numbers), samples.tolist()
        for start in range(0, max(len(numbers), bool(rest)), IDS_PER_CALL):
            some = numbers[start : start + IDS_PER_CALL]
            ids = book.cases.rows(some).ids if len(some) else []
            keyed = list(zip(map(key_of, ids), some.tolist(), strict=True))
            self._ordered, rest = ordinal(await self._writer.remove(self._name, keyed, rest)), []

    async def _refit(self, fold: CaseFold, position: str) -> None:
        refits, job, fold.job = fold.learner.refits, fold.job, None
        if job is not None and job.serial == refits.serial and refits.from_version is not None:
            self._refitting = asyncio.create_task(self._finish(job, refits.position))
        elif ordinal(position) >= self._ordered and (
            # One that has begun and has no job was cut off by a restart, or by a patch.
            refits.from_version is not None
            or (time.monotonic() >= self._rested_at and fold.learner.is_refit_due())
        ):
            self._ordered = ordinal(await self._writer.begin_refit(self._name))

    async def _finish(self, job: RefitJob, position: str) -> None:
        packed, note = b"", f"{job.serial} {position}"
        try:
            packed = await asyncio.wrap_future(_refits.submit(_refitter.run, job))
        except Exception:
            log.exception("model %s: a refit failed", self._name)
        # A replay of history goes far faster than its own clock, and needs every refit.
        size = sum(len(block) for block in job.blocks if not block.replayed)
        # A rest longer than the usual gap between refits would part the service from a backtest.
        usual_gap_seconds = job.schema.settings.label_ttl_seconds / REFITS_PER_DEADLINE
        rest_seconds = min(
            size / _RESTED_CASES_PER_SECOND, _LONGEST_REST_SECONDS, usual_gap_seconds
        )
        self._rested_at = time.monotonic() + rest_seconds
        while True:
            try:
                self._ordered = ordinal(await self._writer.end_refit(self._name, note, packed))
            except (StoreUnavailable, Overloaded):
                await asyncio.sleep(_RETRY_SECONDS)
            except DogvaneError:  # The model is gone.
                return
            else:
                return
