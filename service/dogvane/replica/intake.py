"""Taking samples in. Small requests that arrive together are checked and stored as one entry."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from dogvane.config import Config
from dogvane.core.batch import Batch
from dogvane.core.model import Model
from dogvane.core.samples import Sample, batch_of
from dogvane.core.schema import settings_for
from dogvane.core.settings import parse_settings
from dogvane.errors import InvalidInput, TooLarge
from dogvane.formats.entries import Kind
from dogvane.formats.packed import pack_batch
from dogvane.learner.journal import Journal, Record, change_of
from dogvane.store.appending import Addition, Key
from dogvane.store.calls import Missing

_MOST_MERGED = 256


class _Request(NamedTuple):
    samples: list[Sample]
    awaited: bool
    position: "asyncio.Future[str]"


class Intake:
    def __init__(
        self, journal: Journal, config: Config, create: Callable[[str, Model], Awaitable[bool]]
    ) -> None:
        self._journal = journal
        self._config = config
        self._create = create
        self._queues: dict[str, list[_Request]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def merge(self, name: str, samples: list[Sample], awaited: bool) -> "asyncio.Future[str]":
        """Store a small request that has no idempotency key. Gives its position."""
        position = asyncio.get_running_loop().create_future()
        queue = self._queues.get(name)
        if queue is None:
            queue = self._queues[name] = []
            task = asyncio.create_task(self._drain(name, queue))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        queue.append(_Request(samples, awaited, position))
        return position

    async def store(
        self, name: str, batch: Batch, payload: bytes, key: Key | None, awaited: bool
    ) -> str:
        """Store a batch, given with its packed form, as an entry of its own."""

        async def make(record: Record) -> Addition:
            return Addition(Kind.BATCH, payload, change=change_of(record.schema.check(batch)))

        try:
            receipt = await self._journal.append(name, make, key, awaited=awaited, batch=batch)
        except Missing:
            if not self._config.auto_create:
                raise
            limits = self._config.limits
            model = Model(parse_settings(settings_for(batch), limits), limits)
            model.schema.check(batch)  # A request that is refused creates nothing.
            await self._create(name, model)
            receipt = await self._journal.append(name, make, key, awaited=awaited, batch=batch)
        return receipt.position

    async def _drain(self, name: str, queue: list[_Request]) -> None:
        try:
            while queue:
                requests = queue[:_MOST_MERGED]
                del queue[:_MOST_MERGED]
                await self._store_together(name, requests)
        finally:
            del self._queues[name]

    async def _store_together(self, name: str, requests: list[_Request]) -> None:
        try:
            batch = batch_of([sample for request in requests for sample in request.samples])
            awaited = any(request.awaited for request in requests)
            position = await self.store(name, batch, pack_batch(batch), None, awaited)
        except Exception as error:
            if len(requests) > 1 and isinstance(error, InvalidInput | TooLarge):
                # Nothing was stored. Each gets its own answer, with its own sample numbers.
                middle = len(requests) // 2
                await self._store_together(name, requests[:middle])
                await self._store_together(name, requests[middle:])
                return
            for request in requests:
                if not request.position.done():
                    request.position.set_exception(error)
        else:
            for request in requests:
                if not request.position.done():
                    request.position.set_result(position)
