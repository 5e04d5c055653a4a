"""The entries on cases that an owner adds itself: ticks, removals and refits."""

import asyncio
import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dogvane.cases.learner import RefitJob
from dogvane.cases.service.fold import CaseFold, tick_seconds
from dogvane.cases.service.writer import CaseWriter
from dogvane.errors import DogvaneError, Overloaded, StoreUnavailable
from dogvane.formats.saved.models import pack_model
from dogvane.formats.state import ordinal
from dogvane.store import cases
from dogvane.store.cases import IDS_PER_CALL

log = logging.getLogger(__name__)

_REMOVED_AT_ONCE = 16 * IDS_PER_CALL
_RETRY_SECONDS = 1.0
_refits = ThreadPoolExecutor(1, "refit")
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

    async def run(self, fold: CaseFold, position: str) -> float:
        """Do what is due for a model at `position`, and give the seconds until more is."""
        if not self._migrated:
            if await cases.has_former(self._writer.journal.link, self._name):
                await self._writer.migrate(self._name)
            self._migrated = True
        learner = fold.learner
        if learner.base is None or learner.model.settings.paused:
            return math.inf
        seconds = await self._tick(fold)
        if ordinal(position) >= self._ordered:
            await self._remove(fold)
        if self._refitting is None or self._refitting.done():
            await self._refit(fold, position)
        return seconds

    def forget_orders(self) -> None:
        """The stream has started anew, so they will never be read."""
        self._ordered = (0, 0)

    async def _tick(self, fold: CaseFold) -> float:
        book = fold.learner.book
        if not (book.cases or book.samples):
            return math.inf
        if time.monotonic() >= self._ticked_at + tick_seconds(book):
            started = time.monotonic()
            await self._writer.tick(self._name)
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
            by_id = dict(zip(ids, some.tolist(), strict=True))
            self._ordered, rest = ordinal(await self._writer.remove(self._name, by_id, rest)), []

    async def _refit(self, fold: CaseFold, position: str) -> None:
        refits, job, fold.job = fold.learner.refits, fold.job, None
        if job is not None and job.serial == refits.serial and refits.from_version is not None:
            self._refitting = asyncio.create_task(self._finish(job, refits.position))
        elif ordinal(position) >= self._ordered and (
            # One that has begun and has no job was cut off by a restart, or by a patch.
            refits.from_version is not None or fold.learner.is_refit_due()
        ):
            self._ordered = ordinal(await self._writer.begin_refit(self._name))

    async def _finish(self, job: RefitJob, position: str) -> None:
        packed, note = b"", f"{job.serial} {position}"
        try:
            packed = await asyncio.wrap_future(_refits.submit(lambda: pack_model(job.run())))
        except Exception:
            log.exception("model %s: a refit failed", self._name)
        while True:
            try:
                self._ordered = ordinal(await self._writer.end_refit(self._name, note, packed))
            except (StoreUnavailable, Overloaded):
                await asyncio.sleep(_RETRY_SECONDS)
            except DogvaneError:  # The model is gone.
                return
            else:
                return
