"""Sharing one model between the learner, its readers and its predictions.

A model is not safe for threads, so all work on it goes through `Guarded`: `use` for work that may
change it, `read` for reports and checkpoints, and `glance` for predictions.

Predictions go on during a `read`. During a long `use` they are answered from a copy, which is made
just before and dropped just after. So a prediction never comes from an older version than one that
has been published or has predicted before. A model that is too large to copy for the work at hand
learns in short slices instead, with predictions in between.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dogvane.model.model import Model
from dogvane.model.serving import copied_bytes, serving_copy, serving_view
from dogvane.samples.batch import Batch
from dogvane.samples.rows import rows_of

T = TypeVar("T")

SMALL_BYTES = 16_384
"""Work on less input than this costs less than the trip to a thread."""
_LARGE_MODEL_BYTES = 1 << 20
_MOST_COPIED_BYTES = 64 << 20
_COPIED_BYTES_PER_SECOND = 1e9
_COPY_SECONDS = 0.001
"""With the rate above, the least work that is worth a copy. It is about three times the copying."""
_SLICE_SECONDS = 0.0005
_FEWEST_SLICE_ROWS = 16
_IN_DEMAND_SECONDS = 1.0


class Demand:
    """Whether predictions have lately been asked for, so that long work should give way."""

    def __init__(self) -> None:
        self._until = 0.0

    def note(self) -> None:
        self._until = time.monotonic() + _IN_DEMAND_SECONDS

    @property
    def high(self) -> bool:
        return time.monotonic() < self._until


async def compute(work: Callable[[], T], *, long: bool) -> T:
    """Do the work in a thread if it is `long`, and otherwise at once."""
    return await asyncio.get_running_loop().run_in_executor(None, work) if long else work()


class Guarded:
    def __init__(self, model: Model, saved_bytes: int) -> None:
        self.model = model
        self.saved_bytes = saved_bytes
        self._lock = asyncio.Lock()
        """Held by `use` and `read`."""
        self._scoring = asyncio.Lock()
        """Held by `use`, and by predictions that run in a thread."""
        self._busy = False
        """Whether quick predictions must queue, since the holder of `_scoring` is at work."""
        self._view: Model | None = None
        self._copy: Guarded | None = None
        self._work_seconds = 0.0
        """How long a long `use` has lately taken."""
        self._readers: deque[tuple[Callable[[Model], Any], asyncio.Future[Any]]] = deque()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._demand = Demand()
        self._slice_rows = _FEWEST_SLICE_ROWS

    @property
    def large(self) -> bool:
        """Whether even a report on it is too slow for the event loop."""
        return max(self.saved_bytes, self.model.engine.nbytes()) > _LARGE_MODEL_BYTES

    @property
    def serving_version(self) -> int:
        """The least version that a prediction can have from now on."""
        return (self._copy or self).model.version

    async def use(self, work: Callable[[Model], T], *, long: bool) -> T:
        """Do work that may change the model."""
        if not (long or self._lock.locked() or self._scoring.locked()):
            return work(self.model)
        async with self._lock:
            if long and self._demand.high and self._is_worth_a_copy():
                self._copy = Guarded(await compute(lambda: serving_copy(self.model), long=True), 0)
            try:
                return await self._alone(
                    lambda: self._timed(work) if long else work(self.model), long
                )
            finally:
                self._copy = None

    async def read(self, work: Callable[[Model], T], *, long: bool) -> T:
        """Do work that changes nothing that the model has learned, such as saving it."""
        if not (long or self._lock.locked()):
            return work(self.model)
        async with self._lock:
            self._view = serving_view(self.model) if long else None
            try:
                return await compute(lambda: work(self.model), long=long)
            finally:
                self._view = None

    async def glance(self, work: Callable[[Model], T], *, long: bool = False) -> T:
        """Do work that only predicts. It may be given a stand-in for the model."""
        self._demand.note()
        if self._copy is not None:
            return await self._copy.glance(work, long=long)
        if long:
            return await self._alone(lambda: work(serving_view(self.model)), long)
        if not self._busy:
            return work(self._view or self.model)
        self._loop = asyncio.get_running_loop()
        answer: asyncio.Future[T] = self._loop.create_future()
        self._readers.append((work, answer))
        return await answer

    def learn(self, batch: Batch, served: Sequence[bytes] | None = None) -> None:
        """Learn rows that were accepted, from within `use`. Any slicing gives the same bits."""
        if self._copy or not self._demand.high or len(batch) <= self._slice_rows:
            self.model.learn(batch, served, lenient=True)
            self._make_way()
            return
        grows = self.model.schema.check(batch, lenient=True) is not None
        start = 0
        while start < len(batch):
            # Sized by CPU time, or each wait for the GIL would shrink the slices and add waits.
            stop, began = min(start + self._slice_rows, len(batch)), time.thread_time()
            rows = rows_of(batch, start, stop, alone=grows)
            self.model.learn(rows, served and served[start:stop], lenient=True)
            if stop - start == self._slice_rows:
                fitting = (stop - start) * _SLICE_SECONDS / (time.thread_time() - began + 1e-6)
                self._slice_rows = max(_FEWEST_SLICE_ROWS, int(self._slice_rows + fitting) // 2)
            self._make_way()
            start = stop

    async def _alone(self, work: Callable[[], T], long: bool) -> T:
        async with self._scoring:
            self._busy = True
            try:
                return await compute(work, long=long)
            finally:
                self._busy = False
                self._serve_readers()

    def _timed(self, work: Callable[[Model], T]) -> T:
        began = time.thread_time()
        result = work(self.model)
        self._work_seconds = max(time.thread_time() - began, self._work_seconds / 2)
        return result

    def _is_worth_a_copy(self) -> bool:
        if self._work_seconds < _COPY_SECONDS:
            return False
        size = copied_bytes(self.model)
        least_seconds = _COPY_SECONDS + size / _COPIED_BYTES_PER_SECOND
        return size <= _MOST_COPIED_BYTES and self._work_seconds >= least_seconds

    def _make_way(self) -> None:
        """Pause the learner's thread while the event loop answers the predictions that are queued.

        Predictions queue only while a thread is at work, so this never blocks the loop itself.
        """
        if self._readers and self._loop is not None:
            done = threading.Event()
            self._loop.call_soon_threadsafe(self._serve_readers)
            self._loop.call_soon_threadsafe(done.set)
            done.wait()

    def _serve_readers(self) -> None:
        while self._readers:
            work, answer = self._readers.popleft()
            if not answer.done():
                try:
                    answer.set_result(work(self._view or self.model))
                except Exception as error:
                    answer.set_exception(error)
