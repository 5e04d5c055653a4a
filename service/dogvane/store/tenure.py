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
from dogvane.store.cases import IndexRecord, index_arguments
from dogvane.store.keys import keys_of, updates_channel
from dogvane.store.lane import Command
from dogvane.store.link import Link
from dogvane.store.node import Purpose

START = "0-0"
LAST_POSSIBLE = f"{2**64 - 1}-{2**64 - 1}"

_PAGE_ENTRIES = 1000
_PAGE_BYTES = 4 << 20
_PIECE_OVERHEAD_BYTES = 2048
"""Counted for each piece, so that one script never gets more arguments than Lua can pass on."""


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
    cases_header: str
    """The name of the piece that lists the casebook's others, if the model has cases."""
    revised: int
    """How many changes of labels the fold had given to history."""


class Page(NamedTuple):
    entries: list[RawEntry]
    lost: int
    """Entries that were removed before they were read."""
    cursor: Cursor
    added: int
    unstored: int
    """How many predictions could not be kept as cases."""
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
    case_pieces: Mapping[str, bytes] = field(default_factory=dict)
    """All of the checkpoint's casebook. Only the pieces that the store lacks are sent."""
    front: int = 0
    """No case with a lower number holds up a label."""
    kept_cases: int = 0
    drop_stream: bool = False
    """Start the stream anew, if it has used up its ids."""


class Committed(NamedTuple):
    index_is_short: bool
    """Whether the store has lost part of the index of cases."""
    listeners: int
    """How many on this primary were sent the state."""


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
    rejected, count, cases, revised = lists
    kept = (rejected or b"[]", int(count or 0), (cases or b"").decode(), int(revised or 0))
    return Checkpoint(model or b"", generation.decode(), cursor, further, *kept)


async def _unsplit_checkpoint(link: Link, name: str, size: int) -> bytes | None:
    key, step = keys_of(name).checkpoint, pieces.PIECE_BYTES
    reads: list[Command] = [("GETRANGE", key, at, at + step - 1) for at in range(0, size, step)]
    return await pieces.join(link, key, reads)


async def entries_added(link: Link, name: str) -> int:
    """How many entries the model's stream has ever had."""
    count: int = (await run(link, "head", name, {}))[1][-1]
    return count


async def entries_between(
    link: Link, name: str, after: Cursor, last: Cursor
) -> list[RawEntry] | None:
    """None if a checkpoint has trimmed some of them away."""
    key, position, found = keys_of(name).samples, after.position, list[RawEntry]()
    while position != last.position:
        read = ("XRANGE", key, f"({position}", last.position, "COUNT", _PAGE_ENTRIES)
        if not (page := _decoded((await link.call(key, read, purpose="bulk"))[0])):
            break
        found, position = found + page, page[-1][0]
    if len(found) == last.consumed - after.consumed:
        return found
    return found if (await load_checkpoint(link, name)).cursor == after else None


async def read_blobs(link: Link, name: str, blobs: Sequence[bytes]) -> list[bytes | None]:
    key = keys_of(name).blobs
    (found,) = await link.call(key, ("HMGET", key, *blobs), purpose="bulk")
    return [await pieces.resolve(link, name, stored) for stored in found]


def _decoded(raw: list[tuple[bytes, list[bytes]]]) -> list[RawEntry]:
    return [(id_.decode(), dict(zip(flat[::2], flat[1::2], strict=True))) for id_, flat in raw]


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
        self.id = f"{replica}:{secrets.token_hex(6)}"
        self._serial = 0
        self._committed = 0

    async def claim(self, previous: str) -> Self:
        await run(self.link, "claim", self.name, {"tenure": self.id, "previous": previous})
        self._committed = 0
        return self

    async def release(self) -> None:
        await run(self.link, "release", self.name, {"tenure": self.id})

    async def report(self, problem: str) -> None:
        await run(self.link, "report", self.name, {"tenure": self.id, "problem": problem})

    async def read(self, cursor: Cursor) -> Page:
        """The next entries. They have reached the replicas that writes wait for."""
        barrier = self.link.min_replicas > 0
        named = {
            "tenure": self.id,
            "barrier": barrier,
            "most_entries": _PAGE_ENTRIES,
            "most_bytes": _PAGE_BYTES,
            **cursor._asdict(),
        }
        _, found = await run(
            self.link, "read", self.name, named, purpose="durable" if barrier else "quick"
        )
        raw, lost, added, offset, unstored, serial = found
        entries = _decoded(raw)
        position = entries[-1][0] if entries else cursor.position
        after = Cursor(position, cursor.consumed + lost + len(entries), offset)
        return Page(entries, lost, after, added, unstored, serial < self._committed, cursor.offset)

    async def index_cases(self, records: Sequence[IndexRecord], *, only_missing: bool) -> int:
        """Write records of the index of cases, and return how many it lacked."""
        named = {"tenure": self.id, "only_missing": only_missing}
        _, (added,) = await run(
            self.link, "index_cases", self.name, named, *index_arguments(records)
        )
        return int(added)

    async def commit(self, commit: Commit) -> Committed:
        await self._send_case_pieces(commit.case_pieces)
        stage = partial(pieces.stage, self.link, self.name, frees_memory=True)
        arguments = [commit.state, await stage(commit.checkpoint)]
        for tag, note, model in commit.snapshots:
            arguments += [tag.encode(), note, await stage(model)]
        self._serial += 1
        named = {
            "tenure": self.id,
            "serial": self._serial,
            "channel": updates_channel(self.name),
            "fields": commit.fields,
            "case_pieces": list(commit.case_pieces) or None,
            "front": commit.front,
            "kept_cases": commit.kept_cases,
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
        _, found = await run(self.link, "commit", self.name, named, *arguments, purpose=purpose)
        self._committed = self._serial
        return Committed(bool(found[0]), found[1])

    async def _send_case_pieces(self, wanted: Mapping[str, bytes]) -> None:
        if not wanted:
            return
        key, size_bytes, arguments = keys_of(self.name).case_pieces, 0, list[str | bytes]()
        stored = set(map(bytes.decode, (await self.link.call(key, ("HKEYS", key)))[0]))
        lacking = [name for name in wanted if name not in stored]
        for name in lacking:
            arguments += name, wanted[name]
            size_bytes += len(wanted[name]) + _PIECE_OVERHEAD_BYTES
            if size_bytes >= pieces.PIECE_BYTES or name == lacking[-1]:
                named = {"tenure": self.id}
                await run(self.link, "case_pieces", self.name, named, *arguments, purpose="bulk")
                size_bytes, arguments = 0, []
