"""Handling small requests that arrive together in one call, since most of the cost is per call."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Generic, TypeVar

from dogvane.errors import Conflict, InvalidInput, TooLarge

Key = TypeVar("Key", bound=Hashable)
Request = TypeVar("Request")
Reply = TypeVar("Reply")

MOST_MERGED = 256


class Merger(Generic[Key, Request, Reply]):
    """Groups requests by key. None waits for others: a group is what came during the last one."""

    def __init__(
        self, handle: Callable[[Key, list[Request]], Awaitable[Sequence[Reply | Exception]]]
    ) -> None:
        """`handle` gives a reply or an error for each request of a group.

        If it raises InvalidInput, TooLarge or Conflict it must have done nothing, since it is then
        called again with each half of the group.
        """
        self._handle = handle
        self._queues: dict[Key, list[tuple[Request, asyncio.Future[Reply]]]] = {}
        self._tasks: dict[Key, asyncio.Task[None]] = {}

    def add(self, key: Key, request: Request) -> asyncio.Future[Reply]:
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        queue = self._queues.get(key)
        if queue is None:
            queue = self._queues[key] = []
            self._tasks[key] = loop.create_task(self._drain(key))
        queue.append((request, future))
        return future

    async def _drain(self, key: Key) -> None:
        queue = self._queues[key]
        try:
            while queue:
                group = queue[:MOST_MERGED]
                del queue[:MOST_MERGED]
                await self._answer(key, group)
        finally:
            del self._queues[key], self._tasks[key]

    async def _answer(self, key: Key, group: list[tuple[Request, asyncio.Future[Reply]]]) -> None:
        try:
            replies = await self._handle(key, [request for request, _ in group])
        except Exception as error:
            if len(group) > 1 and isinstance(error, InvalidInput | TooLarge | Conflict):
                # Only the request at fault is refused, and with its own sample numbers.
                await self._answer(key, group[: len(group) // 2])
                await self._answer(key, group[len(group) // 2 :])
                return
            replies = [error] * len(group)
        for (_, future), reply in zip(group, replies, strict=True):
            if future.done():
                continue
            if isinstance(reply, Exception):
                future.set_exception(reply)
            else:
                future.set_result(reply)
