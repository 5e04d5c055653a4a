"""A model's cases in Redis: the index of their ids, and the pieces of the saved casebook.

The index lets any replica decide at once what becomes of an id or a label. All else about a case
goes through the model's stream to its owner, which saves the casebook with each checkpoint.
"""

import asyncio
import contextlib
import itertools
import struct
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import msgspec
import xxhash

from dogvane.errors import DogvaneError, StoreUnavailable
from dogvane.store.calls import Missing, run
from dogvane.store.keys import keys_of
from dogvane.store.link import Link
from dogvane.store.stream import Script

IDS_PER_CALL = 4096
"""Redis serves nobody else while a script runs."""
NO_VERDICT, VOID, UNRECORDED = b"\0\0\0", b"\0\0\1", b"\0\0\2"

_PIECES_PER_READ = 32
_BUCKETS_PER_READ = 128
_RECOUNT_SECONDS = 0.5


class Amend(StrEnum):
    """Whether a verdict may replace another."""

    UNLESS_REPLACED = "-"
    ALWAYS = "y"
    NEVER = "n"


class Outcome(StrEnum):
    """What became of a verdict. The store gives the letter in upper case if the label is held."""

    ACCEPTED = "a"
    CORRECTED = "c"
    DUPLICATE = "d"
    UNKNOWN = "u"


class IndexRecord(NamedTuple):
    key: bytes
    number: int
    verdict: bytes
    replaced: bytes
    """Its earlier verdicts, end to end."""


class Saved(NamedTuple):
    """How far a model's checkpoint is from having all that was said of its cases."""

    header: str
    """The name of the piece that lists the others. Empty if the model has no cases."""
    saved_offset: int
    needed_offset: int
    saved_entries: int
    owner: str


def key_of(id_: str) -> bytes:
    return xxhash.xxh3_64_digest(id_.encode())


def verdict_of(class_key: str) -> bytes:
    """Three bytes that stand for a label, and differ from the three constants above."""
    return (xxhash.xxh3_64_intdigest(class_key.encode()) % (2**24 - 3) + 3).to_bytes(3)


def opening(
    keys: Iterable[bytes], size_bytes: int, most_bytes: int | None, max_backlog: int | None = None
) -> Script:
    """Raises KnownIds, Crowded or Unmigrated when it is run, and has then stored nothing."""
    named = {"case_bytes": size_bytes, "most_bytes": most_bytes, "max_backlog": max_backlog}
    return Script("open_cases", named, (b"".join(keys), b""))


def adopting(records: Sequence[IndexRecord], *, migrating: bool) -> Script:
    """As `opening`, for cases that may have verdicts already. They get new numbers."""
    keys, verdicts = (b"".join(one.key for one in records), b"".join(r.verdict for r in records))
    named = {"case_bytes": 0, "migrating": migrating}
    return Script("open_cases", named, (keys, verdicts, *_replaced(records)))


def labelling(
    given: Iterable[tuple[bytes, bytes, Amend]], default: bytes, in_order: bool
) -> Script:
    """`given` has a key, a verdict and whether to amend for each. `default` may be empty."""
    packed = b"".join(key + verdict + amend.encode() for key, verdict, amend in given)
    return Script("label_cases", {"in_order": in_order}, (packed, default))


def removing(cases: Iterable[tuple[bytes, int]]) -> Script:
    packed = b"".join(key + number.to_bytes(5, "little") for key, number in cases)
    return Script("remove_cases", arguments=(packed,), when_full=True)


def index_arguments(records: Sequence[IndexRecord]) -> list[bytes]:
    """The arguments of index_cases.lua."""
    packed = (one.key + one.number.to_bytes(5, "little") + one.verdict for one in records)
    return [b"".join(packed), *_replaced(records)]


def _replaced(records: Sequence[IndexRecord]) -> Iterable[bytes]:
    return itertools.chain.from_iterable((one.key, one.replaced) for one in records if one.replaced)


async def find(link: Link, name: str, ids: Sequence[str]) -> list[int]:
    """The number of each id's case, or 0. Raises Unmigrated."""
    numbers: list[int] = []
    for start in range(0, len(ids), IDS_PER_CALL):
        keys = b"".join(map(key_of, ids[start : start + IDS_PER_CALL]))
        numbers += (await run(link, "find_cases", name, {}, keys, purpose="bulk"))[1][0]
    return numbers


async def last_number(link: Link, name: str) -> int:
    """The number that was given to the newest case, or 0."""
    meta = keys_of(name).meta
    return int((await link.call(meta, ("HGET", meta, "last_case")))[0] or 0)


async def indexed(link: Link, name: str) -> AsyncIterator[list[tuple[bytes, int]]]:
    """The key and the number of every case in the index, a few thousand at a time.

    A split moves records only to a later bucket, so none is missed while the index grows.
    """
    key = keys_of(name).case_index
    for start in itertools.count(0, _BUCKETS_PER_READ):
        read = ("HMGET", key, "buckets", *range(start, start + _BUCKETS_PER_READ))
        ((total, *buckets),) = await link.call(key, read, purpose="bulk")
        if start >= int(total or 0):
            return
        records = struct.iter_unpack("8s5s3x", b"".join(filter(None, buckets)))
        yield [(own, int.from_bytes(number, "little")) for own, number in records]


async def has_cases(link: Link, name: str) -> bool:
    own = keys_of(name)
    (count,) = await link.call(own.meta, ("EXISTS", own.case_index))
    return bool(count)


async def has_former(link: Link, name: str) -> bool:
    """Whether predictions that an earlier release kept have yet to become cases."""
    own = keys_of(name)
    return bool((await link.call(own.meta, ("EXISTS", own.pending, own.labelled_times)))[0])


async def saved(link: Link, name: str) -> Saved:
    meta = keys_of(name).meta
    fields = ("checkpoint_cases", "checkpoint_bytes", "checkpoint_consumed", "checkpoint_ahead")
    (found,) = await link.call(meta, ("HMGET", meta, "format", *fields, "cases_offset", "owner"))
    exists, header, offset, consumed, ahead, needed, owner = (part or b"" for part in found)
    if not exists:
        raise Missing(name)
    if ahead:
        further = msgspec.json.decode(ahead)
        offset, consumed = further["offset"], further["consumed"]
    return Saved(header.decode(), int(offset or 0), int(needed or 0), int(consumed), owner.decode())


async def read_pieces(link: Link, name: str, wanted: Sequence[str]) -> Mapping[str, bytes]:
    """Those that are there. A newer checkpoint drops the ones that it no longer needs."""
    key, found = keys_of(name).case_pieces, dict[str, bytes]()
    for start in range(0, len(wanted), _PIECES_PER_READ):
        some = wanted[start : start + _PIECES_PER_READ]
        (pieces,) = await link.call(key, ("HMGET", key, *some), purpose="bulk")
        found |= {one: piece for one, piece in zip(some, pieces, strict=True) if piece}
    return found


class UnstoredCounter:
    """Counts predictions that could not be kept, as soon as the store can take the count."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._uncounted: Counter[str] = Counter()
        self._retrying: asyncio.Task[None] | None = None

    async def add(self, name: str, count: int, *, now: bool) -> None:
        """`now` tries at once, where the store is known to be there."""
        if now and await self._store(name, count):
            return
        self._uncounted[name] += count
        if self._retrying is None or self._retrying.done():
            self._retrying = asyncio.create_task(self._retry())

    async def _retry(self) -> None:
        while self._uncounted:
            await asyncio.sleep(_RECOUNT_SECONDS)
            for name, count in list(self._uncounted.items()):
                if await self._store(name, count):
                    self._uncounted -= Counter({name: count})

    async def _store(self, name: str, count: int) -> bool:
        with contextlib.suppress(DogvaneError):  # The model is gone, and needs no count.
            try:
                await run(self._link, "unstored", name, {"count": str(count)})
            except StoreUnavailable:
                return False
        return True
