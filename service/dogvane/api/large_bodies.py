"""Letting large bodies take turns while predictions are being asked for.

Handled side by side, they fill every pass of the event loop and every core, and a prediction waits
behind them all.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

from dogvane.journal.guarded import Demand

_LARGE_BYTES = 1 << 16
_SLOWEST_BYTES_PER_SECOND = 50e6
"""A turn ends by this rate at the latest, so that one that only waits holds up nobody."""
_REST = 0.5
"""After a turn, as a share of its time. The learner and Redis catch up meanwhile."""


class Pacing:
    def __init__(self, demand: Demand) -> None:
        self._demand = demand
        self._lock = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def turn(self, size: int) -> AsyncIterator[None]:
        if size < _LARGE_BYTES or not self._demand.high:
            yield
            return
        await self._lock.acquire()
        loop = asyncio.get_running_loop()
        began = loop.time()
        end = functools.cache(self._lock.release)  # The first of the two timers releases it.
        loop.call_later(size / _SLOWEST_BYTES_PER_SECOND, end)
        try:
            yield
        finally:
            loop.call_later((loop.time() - began) * _REST, end)
