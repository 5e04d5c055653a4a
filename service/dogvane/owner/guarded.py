"""A model that is used by one at a time, on the event loop or off it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from dogvane.model.model import Model

T = TypeVar("T")

SMALL_BYTES = 16_384
"""Work on less input than this costs less than the trip to a thread."""
_LARGE_MODEL_BYTES = 1 << 20


async def compute(work: Callable[[], T], *, long: bool) -> T:
    return await asyncio.get_running_loop().run_in_executor(None, work) if long else work()


class Guarded:
    def __init__(self, model: Model, saved_bytes: int) -> None:
        self.model = model
        self.saved_bytes = saved_bytes
        self._lock = asyncio.Lock()

    @property
    def large(self) -> bool:
        return self.saved_bytes > _LARGE_MODEL_BYTES

    async def use(self, work: Callable[[Model], T], *, long: bool) -> T:
        if not long and not self._lock.locked():
            return work(self.model)
        async with self._lock:
            return await compute(lambda: work(self.model), long=long)
