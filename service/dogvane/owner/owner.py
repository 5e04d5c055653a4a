"""The loop that keeps one model learning, and recovers from faults of the model or the store."""

import asyncio
import contextlib
import logging
import math
import time

from dogvane.errors import BrokenModel, DogvaneError, StoreUnavailable
from dogvane.loops import Waker
from dogvane.owner.session import Session, Surroundings
from dogvane.store.calls import Diverged, Fenced, Missing
from dogvane.store.tenure import Tenure

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_REPAIR_SECONDS = 5.0
"""How often a broken model is tried again, in case someone has repaired it."""
_IN_USE_SECONDS = 1.0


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
        now, due = time.monotonic(), self.session.progress.next_slot()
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
            seconds = await self._step_or_recover()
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

    async def _step_or_recover(self) -> float:
        try:
            if self.session is None:
                self.session = await Session.load(self._tenure, self._context)
            seconds = await self.session.step()
        except Diverged as diverged:
            await self._rejoin(diverged)
            return 0
        except Missing as missing:
            if missing.deleted or self.session is None:
                raise
            await self._write_back(self.session)
            return 0
        if self.session.state is not None:
            self.problem = None
            self._settle()
            await self._report("")
        self.resting = True
        return seconds

    async def _rejoin(self, diverged: Diverged) -> None:
        """Recover from a stream that a failover has set back, or that someone has replaced."""
        if self.session is None:
            return
        saved = await Session.load(self._tenure, self._context)
        try:
            await self._tenure.read(saved.progress.place.furthest)
            set_back = diverged.added > 0
        except Diverged:
            set_back = False
        if set_back:
            reason = "the store lost entries that were learned, so the model went back with it"
            saved.fold.lose(self.session.progress.cursor.position, reason)
            self.session = saved
        else:
            self.session.restart("the stream was deleted, with any entries not yet learned")

    async def _write_back(self, session: Session) -> None:
        """Write the model in memory back to a store that has lost it."""
        reason = (
            "the store lost the model, with any entries not yet learned, its snapshots and its"
            " waiting predictions; its owner put the weights back"
        )
        fold = session.fold
        if reason not in fold.losses:
            await fold.use(
                lambda _: fold.lose(session.progress.cursor.position, reason), long=False
            )
            log.error("model %s: %s", self.name, reason)
            self._context.telemetry.losses.inc()
        if not await self._context.journal.create(self.name, fold.model, list(fold.rejections)):
            raise Fenced
        self.session = None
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
