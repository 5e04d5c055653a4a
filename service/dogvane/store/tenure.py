"""What only a model's owner does. Each call is fenced on a tenure: `replica:random`."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import msgspec

from dogvane.errors import StoreUnavailable
from dogvane.store import pieces
from dogvane.store.calls import run
from dogvane.store.keys import keys_of, updates_channel
from dogvane.store.lane import Command
from dogvane.store.link import Link
from dogvane.store.node import Purpose
from dogvane.store.waiting import Summary

START = "0-0"
LAST_POSSIBLE = f"{2**64 - 1}-{2**64 - 1}"

_PAGE_ENTRIES = 1000
_PAGE_BYTES = 4 << 20


class Cursor(NamedTuple):
    position: str = START
    """The id of the last entry consumed."""
    consumed: int = 0
    """How many entries the stream has had up to there."""
    offset: int = 0
    """How many bytes were appended up to there."""


RawEntry = tuple[str, dict[bytes, bytes]]


class Checkpoint(NamedTuple):
    model: bytes
    generation: str
    cursor: Cursor
    ahead: Cursor | None
    rejected: bytes
    rejected_count: int
    """The model's count when that list was written, which may be after the checkpoint."""
    rollbacks: bytes


class Page(NamedTuple):
    entries: list[RawEntry]
    lost: int
    """Entries that were removed before they were read."""
    cursor: Cursor
    added: int
    waiting: Summary
    commits_lost: bool
    """A failover has undone commits of this tenure that had succeeded."""
    start_offset: int

    @property
    def size_bytes(self) -> int:
        """Of our own entries."""
        return self.cursor.offset - self.start_offset

    def up_to(self, index: int) -> "Page":
        """The page as if it had ended with this entry, which is one of ours."""
        if (beyond := len(self.entries) - index - 1) == 0:
            return self
        position, fields = self.entries[index]
        given = fields[b"offset"][:20]
        offset = min(
            max(int(given) if given.isdigit() else 0, self.start_offset), self.cursor.offset
        )
        cursor = Cursor(position, self.cursor.consumed - beyond, offset)
        return self._replace(entries=self.entries[: index + 1], cursor=cursor)


@dataclass(slots=True)
class Commit:
    cursor: Cursor
    ahead: Cursor | None = None
    """How far changes have been applied, if that is further: see owner/pause.py."""
    fields: dict[str, str] = field(default_factory=dict)
    state: bytes = b""
    checkpoint: bytes = b""
    snapshots: Sequence[tuple[str, bytes, bytes]] = ()
    drop_stream: bool = False
    """Start the stream anew, if it has used up its ids."""


async def load_checkpoint(link: Link, name: str) -> Checkpoint:
    async def look() -> list[Any]:
        named = {"most_bytes": pieces.LARGEST_SCRIPTED_BYTES}
        return (await run(link, "load", name, named, purpose="bulk"))[1]

    found = await look()
    while True:
        stored, generation, position, consumed, offset, ahead, *lists = found
        if isinstance(stored, int):
            model = await _unsplit_checkpoint(link, name, stored)
        elif (model := await pieces.resolve(link, name, stored)) is not None:
            break
        # Unless the owner has replaced it meanwhile, what was read is all that there is.
        before, found = found, await look()
        if found == before:
            break
    cursor = Cursor(position.decode(), int(consumed), int(offset or 0))
    further = Cursor(**msgspec.json.decode(ahead)) if ahead else None
    rejected, count, rollbacks = lists
    kept = (rejected or b"[]", int(count or 0), rollbacks or b"[]")
    return Checkpoint(model or b"", generation.decode(), cursor, further, *kept)


async def _unsplit_checkpoint(link: Link, name: str, size: int) -> bytes | None:
    key, step = keys_of(name).checkpoint, pieces.PIECE_BYTES
    reads: list[Command] = [("GETRANGE", key, at, at + step - 1) for at in range(0, size, step)]
    return await pieces.join(link, key, reads)


async def tenures_of(link: Link, names: Sequence[str]) -> dict[str, str | None]:
    """The tenure of each model that can be reached: "" if it has no owner, None if it is gone."""
    metas = [keys_of(name).meta for name in names]
    replies = await link.scatter([(link.slot(m), ("HMGET", m, "format", "owner")) for m in metas])
    return {
        name: (reply[1] or b"").decode() if reply[0] else None
        for name, reply in zip(names, replies, strict=True)
        if not isinstance(reply, Exception)
    }


async def with_news(link: Link, positions: Mapping[str, str]) -> list[str]:
    """The models whose streams go on beyond the given positions, or cannot be read as streams."""
    by_slot: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for name in positions:
        stream = keys_of(name).samples
        by_slot[link.slot(stream)][stream] = name
    replies = await link.scatter(
        [
            (
                slot,
                (
                    "XREAD",
                    "COUNT",
                    1,
                    "STREAMS",
                    *group,
                    *map(positions.__getitem__, group.values()),
                ),
            )
            for slot, group in by_slot.items()
        ]
    )
    names: list[str] = []
    for group, reply in zip(by_slot.values(), replies, strict=True):
        if isinstance(reply, list):
            names += (group[stream.decode()] for stream, _ in reply)
        elif reply is not None and not isinstance(reply, StoreUnavailable):
            names += group.values()
    return names


class Tenure:
    """One unbroken ownership of one model."""

    def __init__(self, link: Link, name: str, replica: str) -> None:
        self.link = link
        self.name = name
        self._id = f"{replica}:{secrets.token_hex(6)}"
        self._serial = 0
        self._committed = 0

    async def claim(self, previous: str) -> Self:
        await run(self.link, "claim", self.name, {"tenure": self._id, "previous": previous})
        self._committed = 0
        return self

    async def release(self) -> None:
        await run(self.link, "release", self.name, {"tenure": self._id})

    async def report(self, problem: str) -> None:
        await run(self.link, "report", self.name, {"tenure": self._id, "problem": problem})

    async def read(self, cursor: Cursor) -> Page:
        """The next entries. They have reached the replicas that writes wait for."""
        barrier = self.link.min_replicas > 0
        named = {
            "tenure": self._id,
            "barrier": barrier,
            "most_entries": _PAGE_ENTRIES,
            "most_bytes": _PAGE_BYTES,
            **cursor._asdict(),
        }
        _, found = await run(
            self.link, "read", self.name, named, purpose="durable" if barrier else "quick"
        )
        raw, lost, added, offset, waiting, serial = found
        entries = [(id_.decode(), dict(zip(f[::2], f[1::2], strict=True))) for id_, f in raw]
        position = entries[-1][0] if entries else cursor.position
        after = Cursor(position, cursor.consumed + lost + len(entries), offset)
        return Page(
            entries, lost, after, added, Summary(*waiting), serial < self._committed, cursor.offset
        )

    async def blobs(self, names: Sequence[bytes]) -> list[bytes | None]:
        key = keys_of(self.name).blobs
        (found,) = await self.link.call(key, ("HMGET", key, *names), purpose="bulk")
        return [await pieces.resolve(self.link, self.name, stored) for stored in found]

    async def commit(self, commit: Commit) -> int:
        """Gives the number of listeners on this primary who were sent the state."""
        stage = partial(pieces.stage, self.link, self.name, frees_memory=True)
        arguments = [commit.state, await stage(commit.checkpoint)]
        for tag, note, model in commit.snapshots:
            arguments += [tag.encode(), note, await stage(model)]
        self._serial += 1
        named = {
            "tenure": self._id,
            "serial": self._serial,
            "channel": updates_channel(self.name),
            "fields": commit.fields,
            "drop_stream": commit.drop_stream and LAST_POSSIBLE,
            "ahead": commit.ahead and commit.ahead._asdict(),
            **commit.cursor._asdict(),
        }
        if commit.checkpoint:
            commit.fields["checkpoint_size"] = str(len(commit.checkpoint))
            ahead = msgspec.json.encode(named["ahead"]).decode() if commit.ahead else ""
            commit.fields["checkpoint_ahead"] = ahead
        # All else can be made again from the stream or from memory, but a snapshot cannot.
        purpose: Purpose = (
            "durable" if commit.snapshots else "bulk" if commit.checkpoint else "quick"
        )
        _, heard = await run(self.link, "commit", self.name, named, *arguments, purpose=purpose)
        self._committed = self._serial
        return sum(heard)
