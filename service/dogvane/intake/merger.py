"""Handling small requests that arrive together as one, since most of the cost is per call."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from dogvane.errors import InvalidInput, TooLarge
from dogvane.samples.sample import Sample

K = TypeVar("K", bound=Hashable)
R = TypeVar("R")

_MOST_MERGED = 256


class Merger(Generic[K, R]):
    """Nothing waits for company: a group is whatever came while the last was being handled."""

    def __init__(self, handle: Callable[[K, list[Sample]], Awaitable[R]]) -> None:
        """`handle` must have done nothing if it raises InvalidInput or TooLarge."""
        self._handle = handle
        self._queues: dict[K, list[tuple[list[Sample], asyncio.Future[tuple[R, int]]]]] = {}
        self._tasks: dict[K, asyncio.Task[None]] = {}

    def add(self, key: K, samples: list[Sample]) -> "asyncio.Future[tuple[R, int]]":
        """Gives the group's result, and where in the group these samples begin."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        queue = self._queues.get(key)
        if queue is None:
            queue = self._queues[key] = []
            self._tasks[key] = loop.create_task(self._drain(key))
        queue.append((samples, future))
        return future

    async def _drain(self, key: K) -> None:
        queue = self._queues[key]
        try:
            while queue:
                group = queue[:_MOST_MERGED]
                del queue[:_MOST_MERGED]
                await self._answer(key, group)
        finally:
            del self._queues[key], self._tasks[key]

    async def _answer(
        self, key: K, group: list[tuple[list[Sample], "asyncio.Future[tuple[R, int]]"]]
    ) -> None:
        try:
            result = await self._handle(key, [sample for some, _ in group for sample in some])
        except Exception as error:
            if len(group) > 1 and isinstance(error, InvalidInput | TooLarge):
                # Each gets its own answer, with its own sample numbers.
                await self._answer(key, group[: len(group) // 2])
                await self._answer(key, group[len(group) // 2 :])
                return
            for _, future in group:
                if not future.done():
                    future.set_exception(error)
            return
        start = 0
        for samples, future in group:
            if not future.done():
                future.set_result((result, start))
            start += len(samples)
