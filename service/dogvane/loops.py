"""Waking and stopping the loops that a server runs."""

import asyncio


async def stop(*tasks: "asyncio.Task[None] | None") -> None:
    """Cancel tasks repeatedly until they end, since an error or a timeout can swallow a cancel."""
    while running := [task for task in tasks if task is not None and not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=0.05)


class Waker:
    """Lets a loop sleep until woken. If it is woken while busy, its next sleep ends at once."""

    __slots__ = ("_sleep", "_woken")

    def __init__(self) -> None:
        self._woken = False
        self._sleep: asyncio.Future[None] | None = None

    def wake(self) -> None:
        self._woken = True
        self._end_sleep()

    async def wait(self, seconds: float | None = None) -> bool:
        """True if woken, False if the time ran out."""
        if not self._woken:
            loop = asyncio.get_running_loop()
            self._sleep = loop.create_future()
            timer = None if seconds is None else loop.call_later(seconds, self._end_sleep)
            try:
                await self._sleep
            finally:
                if timer is not None:
                    timer.cancel()
        woken, self._woken = self._woken, False
        return woken

    def _end_sleep(self) -> None:
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)
