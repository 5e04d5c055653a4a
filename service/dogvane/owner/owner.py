"""The life of one owned model, through whatever goes wrong with it or with the store."""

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
"""How often a broken model is tried again, in case someone has mended it."""
_IN_USE_SECONDS = 1.0


class Owner:
    def __init__(self, tenure: Tenure, around: Surroundings) -> None:
        self.name = tenure.name
        self.session: Session | None = None
        self.problem: str | None = None
        self.resting = False
        """True between steps that went well: then the session's counts are up to date."""
        self.settled = asyncio.Event()
        """Set once the model has caught up, or is known to be broken or gone."""
        self.starting = True
        """Until it has settled, or has found the store away for as long as a start waits."""
        self._tenure = tenure
        self._around = around
        self._waker = Waker()
        self._nudged: asyncio.TimerHandle | None = None
        self._deferred = False
        self._used_until = 0.0
        self._away_since = math.inf
        self._stopping = False
        self._reported: str | None = None

    def wake(self) -> None:
        if self._nudged is not None:
            self._nudged.cancel()
            self._nudged, self._deferred = None, False
        if self.problem is None:
            self._waker.wake()

    def nudge(self) -> None:
        """Read once the result can be published, so that small entries share a read."""
        if self._nudged is not None or self.session is None:
            return
        now, due = time.monotonic(), self.session.progress.next_slot()
        if now > self._used_until and not self._around.watched(self.name, self.session.listeners):
            turn = self._around.turns.take(now)
            self._deferred, due = turn > max(due, now), max(due, turn)
        if due <= now:
            self.wake()
        else:
            self._nudged = asyncio.get_running_loop().call_later(due - now + 0.001, self.wake)

    @property
    def nudged(self) -> bool:
        return self._nudged is not None

    def use(self) -> None:
        """Someone reads the model, so for a while it does not wait its turn."""
        self._used_until = time.monotonic() + _IN_USE_SECONDS
        if self._deferred:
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
        """Returns when the model has been released, taken by another, or deleted."""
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
        self.resting = False
        try:
            seconds = await self._step_or_mend()
            self._away_since = math.inf
            return seconds
        except (Fenced, Missing):
            raise
        except StoreUnavailable as error:
            log.debug("model %s: %s", self.name, error)
            self._away_since = min(self._away_since, now := time.monotonic())
            self.starting &= now - self._away_since < self._around.config.redis_wait_seconds
            return _RETRY_SECONDS
        except Exception as error:
            await self._give_up(error)
            return _REPAIR_SECONDS

    async def _step_or_mend(self) -> float:
        try:
            if self.session is None:
                self.session = await Session.load(self._tenure, self._around)
            seconds = await self.session.step()
        except Diverged as diverged:
            await self._rejoin(diverged)
            return 0
        except Missing as missing:
            if missing.deleted or self.session is None:
                raise
            await self._put_back(self.session)
            return 0
        if self.session.state is not None:
            self.problem = None
            self._settle()
            await self._report("")
        self.resting = True
        return seconds

    async def _rejoin(self, diverged: Diverged) -> None:
        """The stream is not the one that was read: a failover set it back, or it was replaced."""
        if self.session is None:
            return
        saved = await Session.load(self._tenure, self._around)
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

    async def _put_back(self, session: Session) -> None:
        """The store has lost the whole model, and ours is the only copy."""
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
            self._around.telemetry.losses.inc()
        if not await self._around.journal.create(self.name, fold.model, list(fold.rejections)):
            raise Fenced
        self.session = None
        await self._tenure.claim("")

    async def _give_up(self, error: Exception) -> None:
        """Leave everything in the store as it is, and say why."""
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
        # Without the checkpoint the next owner has more to replay, and that is all.
        with contextlib.suppress(DogvaneError, Diverged):
            if self.session is not None:
                await self.session.commit(final=True)
        self.session = None
        with contextlib.suppress(DogvaneError):
            await self._tenure.release()
