"""A model that is used by one at a time, on the event loop or off it."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dogvane.model.model import Model
from dogvane.samples.batch import Batch
from dogvane.samples.rows import rows_of

T = TypeVar("T")

SMALL_BYTES = 16_384
"""Work on less input than this costs less than the trip to a thread."""
_LARGE_MODEL_BYTES = 1 << 20
_SLICE_SECONDS = 0.0005
_FEWEST_SLICE_ROWS = 16
_IN_DEMAND_SECONDS = 1.0


class Demand:
    """Whether somebody has lately waited for a quick answer, to which long work should give way."""

    def __init__(self) -> None:
        self._until = 0.0

    def note(self) -> None:
        self._until = time.monotonic() + _IN_DEMAND_SECONDS

    @property
    def high(self) -> bool:
        return time.monotonic() < self._until


async def compute(work: Callable[[], T], *, long: bool) -> T:
    return await asyncio.get_running_loop().run_in_executor(None, work) if long else work()


class Guarded:
    def __init__(self, model: Model, saved_bytes: int) -> None:
        self.model = model
        self.saved_bytes = saved_bytes
        self._lock = asyncio.Lock()
        self._busy = False
        self._readers: deque[tuple[Callable[[Model], Any], asyncio.Future[Any]]] = deque()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._demand = Demand()
        self._slice_rows = _FEWEST_SLICE_ROWS

    @property
    def large(self) -> bool:
        """It may have grown a great deal since it was last saved."""
        return max(self.saved_bytes, self.model.engine.nbytes()) > _LARGE_MODEL_BYTES

    async def use(self, work: Callable[[Model], T], *, long: bool) -> T:
        if not long and not self._lock.locked():
            return work(self.model)
        async with self._lock:
            self._busy = True
            try:
                return await compute(lambda: work(self.model), long=long)
            finally:
                self._busy = False
                self._serve_readers()

    async def glance(self, work: Callable[[Model], T]) -> T:
        """Short work that changes nothing, which is let in between two slices of `learn`."""
        self._demand.note()
        if not self._busy:
            return work(self.model)
        self._loop = asyncio.get_running_loop()
        answer: asyncio.Future[T] = self._loop.create_future()
        self._readers.append((work, answer))
        return await answer

    def learn(self, batch: Batch, served: Sequence[bytes] | None = None) -> None:
        """`Model.learn`, from within `use`. It gives the same bits however the rows are sliced."""
        if not self._demand.high or len(batch) <= self._slice_rows:
            self.model.learn(batch, served)
            self._make_way()
            return
        grows = self.model.schema.check(batch) is not None  # A batch is refused whole.
        start = 0
        while start < len(batch):
            # By CPU time: slices that shrank with each wait for the GIL would only wait the more.
            stop, began = min(start + self._slice_rows, len(batch)), time.thread_time()
            rows = rows_of(batch, start, stop, alone=grows)
            self.model.learn(rows, served and served[start:stop])
            if stop - start == self._slice_rows:
                fitting = (stop - start) * _SLICE_SECONDS / (time.thread_time() - began + 1e-6)
                self._slice_rows = max(_FEWEST_SLICE_ROWS, int(self._slice_rows + fitting) // 2)
            self._make_way()
            start = stop

    def _make_way(self) -> None:
        """Stand still while the loop serves the readers, who then compete with nobody for the GIL.

        Readers can have come only while the loop was running, so this is another thread.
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
                    answer.set_result(work(self.model))
                except Exception as error:
                    answer.set_exception(error)
