"""The loop that keeps one model learning, and recovers from faults of the model or the store."""

import asyncio
import contextlib
import logging
import math
import time

from dogvane.errors import BrokenModel, DogvaneError, StoreUnavailable
from dogvane.journal.journal import first_change
from dogvane.loops import Waker
from dogvane.owner.session import Session, Surroundings
from dogvane.store.audit import Audit
from dogvane.store.calls import Diverged, Fenced, Missing
from dogvane.store.tenure import Cursor, Page, Tenure

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_REPAIR_SECONDS = 5.0
"""How often a broken model is tried again, in case someone has repaired it."""
_IN_USE_SECONDS = 1.0
_AUDIT_SECONDS = 2.0


class Owner:
    def __init__(self, tenure: Tenure, context: Surroundings) -> None:
        self.name = tenure.name
        self.session: Session | None = None
        self.problem: str | None = None
        self.resting = False
        """True between successful steps, when the session's counts are up to date."""
        self.settled = asyncio.Event()
        """Set once the model has caught up, or is known to be broken or gone."""
        self.starting = True
        """True until it has settled, or the store has been down for --redis-wait-seconds."""
        self._tenure = tenure
        self._context = context
        self._waker = Waker()
        self._wake_timer: asyncio.TimerHandle | None = None
        self._waiting_for_turn = False
        self._used_until = 0.0
        self._store_down_since = math.inf
        self._stopping = False
        self._reported: str | None = None
        self._audit = Audit(tenure.link, tenure.name)
        self._audit_at = 0.0

    def wake(self) -> None:
        """Read the stream now, unless the model is broken."""
        if self._wake_timer is not None:
            self._wake_timer.cancel()
            self._wake_timer, self._waiting_for_turn = None, False
        if self.problem is None:
            self._waker.wake()

    def nudge(self) -> None:
        """Read the stream when the next state may be published, so small entries share a read."""
        if self._wake_timer is not None or self.session is None:
            return
        now, due = time.monotonic(), self.session.progress.next_read(self.resting)
        if now > self._used_until and not self._context.watched(self.name, self.session.listeners):
            turn = self._context.turns.take(now)
            self._waiting_for_turn, due = turn > max(due, now), max(due, turn)
        if due <= now:
            self.wake()
        else:
            self._wake_timer = asyncio.get_running_loop().call_later(due - now + 0.001, self.wake)

    @property
    def nudged(self) -> bool:
        return self._wake_timer is not None

    def use(self) -> None:
        """Note that someone reads the model, which then learns without waiting for its turn."""
        self._used_until = time.monotonic() + _IN_USE_SECONDS
        if self._waiting_for_turn:
            self.wake()

    def recheck(self) -> None:
        """Look at the store now, even if the model is broken."""
        self._audit_at = 0.0
        self._waker.wake()

    def checkpoint_soon(self, *, urged: bool) -> None:
        if self.session is not None and self.session.progress.unsaved_since is not None:
            self.session.progress.asked = True
            self.session.progress.urged |= urged
            self.wake()

    def stop(self) -> None:
        self._stopping = True
        self._waker.wake()

    async def run(self) -> None:
        """Run until the model is released, taken over by another replica, or deleted."""
        try:
            with contextlib.suppress(Fenced, Missing):
                while not self._stopping:
                    seconds = await self._attempt()
                    if seconds > 0:
                        await self._waker.wait(None if seconds == math.inf else seconds + 0.001)
                await self._hand_over()
        finally:
            self.session = None
            self._settle()

    def _settle(self) -> None:
        self.starting = False
        self.settled.set()

    async def _attempt(self) -> float:
        """Take one step, and return the seconds to wait before the next."""
        self.resting = False
        try:
            seconds = await self._step_or_write_back()
            self._store_down_since = math.inf
            return seconds
        except (Fenced, Missing):
            raise
        except StoreUnavailable as error:
            log.debug("model %s: %s", self.name, error)
            self._store_down_since = min(self._store_down_since, now := time.monotonic())
            self.starting &= now - self._store_down_since < self._context.config.redis_wait_seconds
            return _RETRY_SECONDS
        except Exception as error:
            await self._give_up(error)
            return _REPAIR_SECONDS

    async def _step_or_write_back(self) -> float:
        try:
            return await self._step()
        except Missing as missing:
            if missing.deleted or self.session is None:
                raise
            await self._write_back(self.session)
            return 0

    async def _step(self) -> float:
        try:
            if self.session is None:
                self.session = await Session.load(self._tenure, self._context)
            seconds = await self.session.step()
            # What is still to be read may change the settings from which a record is written.
            audit_is_due = not self.session.behind and time.monotonic() >= self._audit_at
            if audit_is_due and await self._restore_lost_keys(self.session):
                return 0
        except Diverged as diverged:
            await self._rejoin(diverged)
            return 0
        if self.session.state is not None:
            self.problem = None
            self._settle()
            await self._report("")
        self.resting = True
        return seconds

    async def _restore_lost_keys(self, session: Session) -> list[str]:
        """Report the keys that the store has lost, and write back what the model can replace."""
        fold, progress = session.fold, session.progress
        lost = await self._audit.lost_keys()
        self._audit_at = time.monotonic() + _AUDIT_SECONDS
        if lost:
            await session.lose(f"the store lost these keys of the model: {', '.join(lost)}")
        if fold.learner.book.cases and not self._audit.saw_case_index:
            progress.unpublished = True  # The next commit rebuilds the index, and reports it.
        if "record" in lost:
            change = await fold.use(lambda model: first_change(model.schema), long=True)
            await self._audit.write_record(change)
        return lost

    async def _rejoin(self, diverged: Diverged) -> None:
        """Recover from a stream that a failover has set back, or that someone has replaced."""
        if (session := self.session) is None:
            return
        # Without a checkpoint, the model in memory is the only one.
        if diverged.added and "checkpoint" not in await self._restore_lost_keys(session):
            saved = await Session.load(self._tenure, self._context)
            with contextlib.suppress(Diverged):
                page = await self._tenure.read(saved.progress.place.furthest)
                if not _begins_after(page, session.progress.cursor):
                    reason = "the store lost entries that were learned, so the model went back"
                    saved.fold.lose(session.progress.cursor.position, f"{reason} with it")
                    self.session = saved
                    return
        session.restart("the stream was deleted, with any entries not yet learned")

    async def _write_back(self, session: Session) -> None:
        """Write the model in memory back to a store that has lost it."""
        reason = (
            "the store lost the model, and perhaps its snapshots, cases, entities' histories and"
            " entries not yet learned; its owner wrote it back"
        )
        fold = session.fold
        if reason not in fold.losses:
            await session.lose(reason)
            log.error("model %s: %s", self.name, reason)
            self._context.telemetry.losses.inc()
        await self._audit.drop_learned(session.progress.cursor)
        cases = await fold.use(lambda _: session.seed_cases(), long=True)
        journal, rejections = self._context.journal, list(fold.rejections)
        if not await journal.create(self.name, fold.model, rejections, cases):
            raise Fenced
        self.session, self._audit = None, Audit(self._tenure.link, self.name)
        await self._tenure.claim("")

    async def _give_up(self, error: Exception) -> None:
        """Stop learning and report the problem. The stored model and its samples stay untouched."""
        expected = isinstance(error, DogvaneError)
        problem = str(error) if expected else f"the learner failed with {error!r}"
        if problem != self.problem:
            log.error("model %s has stopped: %s", self.name, problem, exc_info=not expected)
        self.session, self.problem = None, problem
        self._settle()
        with contextlib.suppress(StoreUnavailable, BrokenModel):
            self._reported = None
            await self._report(problem)

    async def _report(self, problem: str) -> None:
        if problem != self._reported:
            await self._tenure.report(problem)
            self._reported = problem

    async def _hand_over(self) -> None:
        # If this checkpoint fails, nothing is lost: the next owner only has more to replay.
        with contextlib.suppress(DogvaneError, Diverged):
            if self.session is not None:
                await self.session.commit(final=True)
        self.session = None
        with contextlib.suppress(DogvaneError):
            await self._tenure.release()


def _begins_after(page: Page, cursor: Cursor) -> bool:
    """Whether the page's first entry was appended after all that was read up to `cursor`."""
    offset = page.entries[0][1].get(b"offset", b"")[:20] if page.entries else b""
    return offset.isdigit() and int(offset) > cursor.offset
