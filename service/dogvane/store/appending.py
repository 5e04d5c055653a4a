"""Adding to a model's stream, and keeping predictions for their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dogvane.config import Config
from dogvane.errors import BacklogFull, Conflict, quoted
from dogvane.store.calls import run
from dogvane.store.keys import keys_of
from dogvane.store.lane import Argument
from dogvane.store.link import Link
from dogvane.store.pieces import stage_blob
from dogvane.stored.entries import FORMAT

LARGEST_INLINE_BYTES = 8192
"""A larger payload is a blob: Lua would copy and hash it at every look at the stream."""

# What Redis spends on an entry and on a waiting prediction, beyond their own bytes.
_ENTRY_OVERHEAD_BYTES = 64
_PENDING_OVERHEAD_BYTES = 200


class Key(NamedTuple):
    """An idempotency key, and a digest of the request that it came with."""

    text: str
    digest: str
    formerly: str | None = None
    """The text under which an earlier release kept the same key, if that is another."""

    def fits(self, digest: str) -> bool:
        """An earlier release kept only the digest's first part."""
        return digest in (self.digest, self.digest.partition(".")[0])


class Receipt(NamedTuple):
    position: str
    reply: bytes
    repeated: bool = False


@dataclass(slots=True)
class Addition:
    """What is written in one atomic step. Every part may be left out."""

    kind: str | None = None
    payload: bytes = b""
    blob: str | None = None
    """The name under which the payload is kept, if it is not kept in the entry."""
    change: bytes = b""
    new_epoch: str | None = None
    """The change replaces the whole record."""
    reply: bytes = b""
    waiting_ids: Sequence[str] = ()
    unknown_ids: Sequence[str] = ()
    expired: bool = False
    """The ids are forgotten, not remembered as labelled."""
    ttl_seconds: float = 0

    @property
    def large(self) -> bool:
        """Worth a read of its own, where small entries wait for the next state to be due."""
        return len(self.payload) > 1 << 19


class Waiting(NamedTuple):
    id: str
    labelled: bool
    since_us: float
    held: bytes | None


class Appender:
    def __init__(self, link: Link, replica: str, config: Config) -> None:
        self._link = link
        self._replica = replica
        self._config = config

    async def append(
        self, name: str, epoch: str, length: int, add: Addition, key: Key | None, awaited: bool
    ) -> Receipt:
        """`epoch` and `length` are those of the record against which the addition was checked."""
        named = {
            "replica": self._replica,
            "epoch": epoch,
            "length": length,
            "new_epoch": add.new_epoch,
            "format": str(FORMAT),
            "kind": add.kind,
            "blob": add.blob,
            "size": len(add.payload) + _ENTRY_OVERHEAD_BYTES,
            "awaited": str(int(awaited)),
            "verb": "wake" if awaited or add.large else "nudge",
            "key": key and key.text,
            "former_key": key and key.formerly,
            "digest": key and key.digest,
            "waiting": len(add.waiting_ids),
            "expired": add.expired,
            "ttl_us": add.ttl_seconds * 1e6,
            "pending_overhead": _PENDING_OVERHEAD_BYTES,
            "max_backlog": self._config.max_backlog_bytes,
            "max_keys": self._config.max_keys,
        }
        inline = b"" if add.blob else add.payload
        first = await stage_blob(self._link, name, add.blob, add.payload) if add.blob else []
        arguments: list[Argument] = [inline, add.change, add.reply]
        arguments += [*add.waiting_ids, *add.unknown_ids]
        word, rest = await run(
            self._link, "append", name, named, *arguments, purpose="durable", first=first
        )
        if word == b"full":
            raise BacklogFull(
                f"the backlog of model {quoted(name)} has reached"
                f" {self._config.max_backlog_bytes} bytes (--max-backlog-bytes)"
            )
        if word == b"appended":
            return Receipt(rest[0].decode(), add.reply)
        digest, position, reply = rest[0].split(b" ", 2)
        if key is not None and not key.fits(digest.decode()):
            raise Conflict(f"the Idempotency-Key {quoted(key.text)} was used for another request")
        return Receipt(position.decode(), reply, repeated=True)

    async def knows(self, name: str, key: Key) -> bool:
        receipts = keys_of(name).receipts
        texts = (key.text, key.formerly or key.text)
        return any((await self._link.call(receipts, ("HMGET", receipts, *texts)))[0])

    async def hold(
        self, name: str, predictions: Sequence[tuple[str, bytes, bytes]]
    ) -> list[bytes | int]:
        """For each (id, answer, features): 1 if kept, 0 if not, or the id's first answer."""
        named = {
            "replica": self._replica,
            "pending_overhead": _PENDING_OVERHEAD_BYTES,
            "max_pending": self._config.max_pending_bytes,
        }
        flat = (part for prediction in predictions for part in prediction)
        return (await run(self._link, "hold", name, named, *flat, purpose="durable"))[1]

    async def recall(self, name: str, ids: Sequence[str]) -> list[Waiting]:
        return await self._recall(name, {}, ids)

    async def overdue(self, name: str, ttl_seconds: float) -> list[Waiting]:
        return await self._recall(name, {"ttl_us": ttl_seconds * 1e6}, ())

    async def _recall(
        self, name: str, named: dict[str, float], ids: Sequence[str]
    ) -> list[Waiting]:
        _, found = await run(self._link, "recall", name, named, *ids, purpose="bulk")
        return [
            Waiting(id_.decode(), bool(labelled), float(since or 0), held)
            for id_, labelled, since, held in found
        ]
