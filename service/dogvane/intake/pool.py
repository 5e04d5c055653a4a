"""Small requests to different models, checked together and stored in one trip to Redis.

Only the plain case is served here: rows that add nothing to a record at hand, for a model that has
room. Any other request is handed back, and takes the usual way to its entry or its refusal.
"""

import asyncio
from collections import defaultdict
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import xxhash

from dogvane.errors import DogvaneError
from dogvane.journal.journal import Journal, Record
from dogvane.samples.sample import Sample, batch_of
from dogvane.store.pooled import PooledAppender
from dogvane.store.stream import LARGEST_INLINE_BYTES

_MOST_POOLED = 256

_encode = msgspec.json.Encoder().encode

_Request = tuple[str, Record, list[Sample], "asyncio.Future[str | None]"]


class _Likeness(NamedTuple):
    length: int
    """Of the record, when its digest was taken."""
    digest: bytes


class Pool:
    """Nothing waits for company: a trip takes whatever came during the last."""

    def __init__(self, journal: Journal, appender: PooledAppender) -> None:
        self._journal = journal
        self._appender = appender
        self._queue: list[_Request] = []
        self._task: asyncio.Task[None] | None = None
        self._last_name = ""
        self._likenesses: WeakKeyDictionary[Record, _Likeness] = WeakKeyDictionary()

    def offer(self, name: str, samples: list[Sample]) -> "asyncio.Future[str | None] | None":
        """Gives the entry's position. None, now or later, hands the request back."""
        # A run of requests to one model is cheaper still as one packed entry.
        repeated, self._last_name = name == self._last_name, name
        if repeated or not samples or (record := self._journal.cached(name)) is None:
            return None
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._queue.append((name, record, samples, future))
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        try:
            while self._queue:
                group = self._queue[:_MOST_POOLED]
                del self._queue[:_MOST_POOLED]
                try:
                    await self._store(group)
                except Exception as error:
                    for *_, future in group:
                        if not future.done():
                            future.set_exception(error)
        finally:
            self._task = None

    async def _store(self, group: list[_Request]) -> None:
        additions, futures = [], []
        for name, record, samples, future in self._fitting(group):
            if len(payload := _encode(samples)) <= LARGEST_INLINE_BYTES:
                additions.append((name, record.epoch, payload))
                futures.append(future)
        outcomes = await self._appender.append(additions) if additions else []
        for (name, _, _), future, outcome in zip(additions, futures, outcomes, strict=True):
            self._journal.on_append(name, False)
            if future.done():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
        if len(futures) < len(group):
            for *_, future in group:
                if not future.done():
                    future.set_result(None)

    def _fitting(self, group: list[_Request]) -> list[_Request]:
        """Laying rows out costs mostly by the call, so models that are alike share one check."""
        alike: defaultdict[bytes, list[_Request]] = defaultdict(list)
        for request in group:
            alike[self._digest(request[1])].append(request)
        fitting = []
        for some in alike.values():
            if _fit(some):
                fitting += some
            elif len(some) > 1:
                fitting += [request for request in some if _fit([request])]
        return fitting

    def _digest(self, record: Record) -> bytes:
        known = self._likenesses.get(record)
        if known is None or known.length != record.length:
            facts = _encode((record.settings, record.limits, record.schema.whole()))
            known = self._likenesses[record] = _Likeness(
                record.length, xxhash.xxh3_128_digest(facts)
            )
        return known.digest


def _fit(requests: list[_Request]) -> bool:
    try:
        batch = batch_of([sample for _, _, samples, _ in requests for sample in samples])
        return requests[0][1].schema.check(batch) is None
    except DogvaneError:
        return False
