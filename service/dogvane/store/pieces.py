"""Large values, written and read a piece at a time, so that Redis serves others in between.

The pieces are the fields 0, 1, … of a hash, which expires unless a script adopts it. The script
stores a reference, `pieces:ID:COUNT`, in place of the value. So the whole value appears in one
atomic step, and the pieces of a writer that died go away by themselves.
"""

import io
import secrets

from dogvane.store.keys import keys_of, model_key
from dogvane.store.lane import Command
from dogvane.store.link import Link, OutOfMemory
from dogvane.store.scripts import script

PIECE_BYTES = 256 << 10
"""Writing and syncing one takes Redis about a millisecond, for which all else waits."""
LARGEST_SCRIPTED_BYTES = 128 << 10
"""A saved model up to this size is an argument of its script: another trip would cost more."""

_LARGEST_WHOLE_BLOB_BYTES = 2 << 20
"""A bulk load is mostly such blobs, and more trips would slow it."""
_PREFIX = b"pieces:"
_LONGEST_REFERENCE = 64
_EXPIRY_MS = 300_000


async def stage(link: Link, name: str, value: bytes, *, frees_memory: bool = False) -> bytes:
    """Return what to pass to a script: a small value itself, or a reference to its pieces.

    A value that `frees_memory`, as a checkpoint does, is written even when Redis is full.
    """
    if len(value) <= LARGEST_SCRIPTED_BYTES:
        return value
    starts = range(0, len(value), PIECE_BYTES)
    reference = _PREFIX + f"{secrets.token_hex(8)}:{len(starts)}".encode()
    key = model_key(name, reference.decode())
    for index, start in enumerate(starts):
        piece = memoryview(value)[start : start + PIECE_BYTES]
        # Wait for the replicas after each piece, so that other writes never wait behind many.
        try:
            write = ("HSET", key, index, piece), ("PEXPIRE", key, _EXPIRY_MS)
            await link.call(key, *write, purpose="durable")
        except OutOfMemory:
            if not frees_memory:
                raise
            await link.run(script("piece"), [key], index, piece, _EXPIRY_MS, purpose="durable")
    return reference


async def stage_blob(link: Link, name: str, blob: str, payload: bytes) -> list[Command]:
    """Return the commands to send ahead of the script that adds an entry with this blob."""
    value = (
        await stage(link, name, payload) if len(payload) > _LARGEST_WHOLE_BLOB_BYTES else payload
    )
    return [("HSET", keys_of(name).blobs, blob, memoryview(value))]


async def resolve(link: Link, name: str, stored: bytes | None) -> bytes | None:
    """Return the value that `stored` is or refers to, or None if its pieces are gone."""
    if stored is None or len(stored) > _LONGEST_REFERENCE or not stored.startswith(_PREFIX):
        return stored
    key, count = model_key(name, stored.decode("latin-1")), stored.rpartition(b":")[2]
    if not count.isdigit():
        return None
    return await join(link, key, [("HGET", key, index) for index in range(int(count))])


async def join(link: Link, key: str, reads: list[Command]) -> bytes | None:
    """Concatenate the replies of `reads`. Return None if any of them is empty."""
    whole = io.BytesIO()
    for read in reads:
        (piece,) = await link.call(key, read, purpose="bulk")
        if not piece:
            return None
        whole.write(piece)
    return whole.getvalue()
