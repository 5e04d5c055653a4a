"""Adding to a model's stream."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dogvane.config import Config
from dogvane.errors import BacklogFull, Conflict, quoted
from dogvane.formats.saved.entries import CASE_KINDS, FORMAT, Kind
from dogvane.samples.batch import Batch
from dogvane.store.calls import run
from dogvane.store.history import Change
from dogvane.store.keys import keys_of
from dogvane.store.lane import Argument
from dogvane.store.link import Link
from dogvane.store.pieces import stage_blob

LARGEST_INLINE_BYTES = 8192
"""A larger payload is a blob: Lua would copy and hash it at every look at the stream."""

ENTRY_OVERHEAD_BYTES = 64
"""What Redis spends on an entry, beyond its own bytes."""
_ON_CASES = {*CASE_KINDS, Kind.PATCH, Kind.RESTORE, Kind.IMPORT}
"""Entries that may change how a case stands, so that a reader of cases waits for them."""
_NEVER_TOO_MANY = (None, Kind.PATCH, Kind.SNAPSHOT, Kind.RESTORE, *CASE_KINDS)
"""These are taken however long the backlog is. A paused model that has filled up must still be
steered, and cases have a limit of their own."""


class Behind(Exception):
    """The model has yet to reach the entry with which its record was replaced."""


class Script(NamedTuple):
    """A script that includes entry.lua, and the arguments that are its own."""

    name: str
    named: Mapping[str, object] = {}
    arguments: Sequence[Argument] = ()
    when_full: bool = False
    """It runs even when Redis is full, so its payload cannot be sent ahead."""


APPEND = Script("append")
STEER = Script("steer", when_full=True)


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
    note: str | None = None
    script: Script = APPEND
    history: Change | None = None
    batch: Batch | None = None
    """The payload, decoded. It spares this replica's own learner reading the payload back."""

    @property
    def large(self) -> bool:
        """Worth a read of its own, where small entries wait for the next state to be due."""
        return len(self.payload) > 1 << 19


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
            "on_cases": add.kind in _ON_CASES or None,
            "blob": add.blob,
            "size": len(add.payload) + ENTRY_OVERHEAD_BYTES,
            "awaited": str(int(awaited)),
            "verb": "wake" if awaited or add.large else "nudge",
            "key": key and key.text,
            "former_key": key and key.formerly,
            "digest": key and key.digest,
            "note": add.note,
            "history": add.history and add.history.plan,
            "max_backlog": None if add.kind in _NEVER_TOO_MANY else self._config.max_backlog_bytes,
            "max_keys": self._config.max_keys,
            **add.script.named,
        }
        inline, first = add.payload, []
        if add.blob and not add.script.when_full:
            inline, first = b"", await stage_blob(self._link, name, add.blob, add.payload)
        sums = add.history.sums if add.history else b""
        arguments = (inline, add.change, add.reply, sums, *add.script.arguments)
        word, rest = await run(
            self._link, add.script.name, name, named, *arguments, purpose="durable", first=first
        )
        if word == b"behind":
            raise Behind
        if word == b"full":
            raise BacklogFull(
                f"the backlog of model {quoted(name)} has reached"
                f" {self._config.max_backlog_bytes} bytes (--max-backlog-bytes)"
            )
        if word == b"appended":
            return Receipt(rest[0].decode(), rest[1])
        digest, position, reply = rest[0].split(b" ", 2)
        if key is not None and not key.fits(digest.decode()):
            raise Conflict(f"the Idempotency-Key {quoted(key.text)} was used for another request")
        return Receipt(position.decode(), reply, repeated=True)

    async def knows(self, name: str, key: Key) -> bool:
        receipts = keys_of(name).receipts
        texts = (key.text, key.formerly or key.text)
        return any((await self._link.call(receipts, ("HMGET", receipts, *texts)))[0])
