"""Small requests for different models, checked together and stored in one trip to Redis.

The pool takes only rows that add nothing to a cached record, for a model whose backlog is not
full. It hands every other request back, to be appended or refused in the usual way.
"""

import asyncio
from collections import defaultdict
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import xxhash
from msgspec.structs import replace

from dogvane.errors import DogvaneError
from dogvane.features.ignored import without_ignored
from dogvane.formats.bodies.rows import Rows
from dogvane.intake.merger import Merger
from dogvane.journal.journal import Journal, Record
from dogvane.store.pooled import Outcome, PooledAppender
from dogvane.store.stream import LARGEST_INLINE_BYTES

_encode = msgspec.json.Encoder().encode


class _Request(msgspec.Struct, gc=False):
    name: str
    record: Record
    rows: Rows
    outcome: Outcome = None


class _Digest(NamedTuple):
    record_length: int
    value: bytes


class Pool:
    def __init__(self, journal: Journal, appender: PooledAppender) -> None:
        self._journal = journal
        self._appender = appender
        self._merger = Merger[None, _Request, str | None](self._store)
        self._last_name = ""
        self._digests: WeakKeyDictionary[Record, _Digest] = WeakKeyDictionary()

    def offer(self, name: str, rows: Rows) -> asyncio.Future[str | None] | None:
        """Gives the entry's position. None, now or from the future, hands the request back."""
        # Consecutive requests for one model are cheaper still when merged into one entry.
        repeated, self._last_name = name == self._last_name, name
        if repeated or (record := self._journal.cached(name)) is None:
            return None
        if record.settings.entities:
            return None
        return self._merger.add(None, _Request(name, record, rows))

    async def _store(self, _: None, group: list[_Request]) -> list[Outcome]:
        taken, additions = [], []
        for request in self._checked(group):
            schema, samples = request.record.schema, request.rows.samples
            if schema.ignored:
                samples = [
                    replace(s, features=without_ignored(s.features, schema)) for s in samples
                ]
            if len(payload := _encode(samples)) <= LARGEST_INLINE_BYTES:
                taken.append(request)
                additions.append((request.name, request.record.epoch, payload))
        outcomes = await self._appender.append(additions) if additions else []
        for request, outcome in zip(taken, outcomes, strict=True):
            request.outcome = outcome
            self._journal.on_append(request.name, False)
        return [request.outcome for request in group]

    def _checked(self, group: list[_Request]) -> list[_Request]:
        """The requests that add nothing to their records. Equal records share one check."""
        alike: defaultdict[bytes, list[_Request]] = defaultdict(list)
        for request in group:
            alike[self._digest(request.record)].append(request)
        checked = []
        for some in alike.values():
            if _add_nothing(some):
                checked += some
            elif len(some) > 1:
                checked += [request for request in some if _add_nothing([request])]
        return checked

    def _digest(self, record: Record) -> bytes:
        known = self._digests.get(record)
        if known is None or known.record_length != record.length:
            facts = _encode((record.settings, record.limits, record.schema.whole()))
            known = self._digests[record] = _Digest(record.length, xxhash.xxh3_128_digest(facts))
        return known.value


def _add_nothing(requests: list[_Request]) -> bool:
    try:
        batch = Rows.merged([request.rows for request in requests]).batch
        return requests[0].record.schema.check(batch) is None
    except DogvaneError:
        return False
