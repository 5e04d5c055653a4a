"""Making, deleting and looking at models. Any replica may do these."""

import secrets
from collections.abc import Mapping
from typing import NamedTuple

from dogvane.errors import TooLarge
from dogvane.store import keys, pieces
from dogvane.store.calls import Missing, run
from dogvane.store.keys import keys_of
from dogvane.store.link import Link
from dogvane.store.scripts import script

_UNREAD_CASES = 1 << 26
"""Entries that outlived the loss of a model may have given so many numbers to cases."""


class Head(NamedTuple):
    state: bytes
    alarms: bytes
    problem: str
    backlog: int
    unstored: int
    cases_position: str
    """If the state lacks an entry on cases: the position at which it will have them all."""


class Versions(NamedTuple):
    """Of the published state and of the checkpoint, each as (generation, version)."""

    published: tuple[str, int]
    checkpoint: tuple[str, int]
    owner: str
    checkpoint_bytes: int


class SeedCases(NamedTuple):
    """The casebook of a model that its owner writes back."""

    header: str
    pieces: Mapping[str, bytes]
    last_number: int


class Seed(NamedTuple):
    """All that a new model starts from."""

    generation: str
    version: int
    record: bytes
    checkpoint: bytes
    state: bytes
    alarms: str
    rejected: str
    cases: SeedCases | None = None


async def create(link: Link, name: str, seed: Seed, max_models: int) -> bool:
    """False if the model exists already."""
    # Listed first: a crash may leave a name without a model, but never a model that nobody finds.
    if not await _enlist(link, name, True, max_models):
        raise TooLarge(f"the store holds {max_models} models already (--max-models)")
    named = {
        "epoch": secrets.token_hex(8),
        "generation": seed.generation,
        "version": str(seed.version),
        "alarms": seed.alarms,
        "rejected": seed.rejected,
    }
    if (cases := seed.cases) is not None:
        key = keys_of(name).case_pieces
        for piece in cases.pieces.items():
            await link.call(key, ("HSET", key, *piece), purpose="durable")
        named |= {"cases": cases.header, "last_case": str(cases.last_number + _UNREAD_CASES)}
    stored = (seed.record, await pieces.stage(link, name, seed.checkpoint), seed.state)
    word, _ = await run(link, "create", name, named, *stored, purpose="durable")
    await reconcile(link, name)
    return word == b"created"


async def delete(link: Link, name: str) -> None:
    await run(link, "delete", name, {}, purpose="durable")
    await reconcile(link, name)


async def reconcile(link: Link, name: str) -> None:
    """Make the list agree with the model's own keys, which in a cluster live on another shard."""
    meta, listed = keys_of(name).meta, None
    while (exists := (await link.call(meta, ("EXISTS", meta)))[0]) != listed:
        await _enlist(link, name, exists, 0)
        listed = exists


async def names(link: Link, after: str = "", limit: int = -1) -> list[str]:
    command = ("ZRANGE", keys.MODELS, f"({after}", "+", "BYLEX", "LIMIT", 0, limit)
    (found,) = await link.call(keys.MODELS, command)
    return [name.decode() for name in found]


async def head(link: Link, name: str) -> Head:
    _, (state, alarms, problem, backlog, unstored, position, _) = await run(link, "head", name, {})
    problem, position = (problem or b"").decode(), (position or b"").decode()
    return Head(state or b"", alarms or b"[]", problem, backlog, unstored, position)


async def versions(link: Link, name: str) -> Versions:
    meta = keys_of(name).meta
    fields = ("generation", "version", "checkpoint_generation", "checkpoint_version")
    (found,) = await link.call(meta, ("HMGET", meta, *fields, "owner", "checkpoint_size"))
    if found[0] is None:
        raise Missing(name)
    generation, version, saved_generation, saved_version, owner, size = (
        (value or b"").decode() for value in found
    )
    published, saved = (generation, int(version)), (saved_generation, int(saved_version))
    return Versions(published, saved, owner, int(size or 0))


async def record(link: Link, name: str, start: int) -> tuple[str, int, list[bytes]]:
    """The record's epoch, its length and its changes from `start` on."""
    _, (epoch, length, changes) = await run(link, "record", name, {"start": str(start)})
    return epoch.decode(), length, changes


async def rejected(link: Link, name: str) -> bytes:
    meta = keys_of(name).meta
    ((exists, entries),) = await link.call(meta, ("HMGET", meta, "format", "rejected"))
    if not exists:
        raise Missing(name)
    return entries or b"[]"


async def snapshot_notes(link: Link, name: str) -> list[bytes]:
    own = keys_of(name)
    exists, notes = await link.call(own.meta, ("EXISTS", own.meta), ("HVALS", own.snapshot_notes))
    if not exists:
        raise Missing(name)
    return list(notes)


async def snapshot(link: Link, name: str, tag: str) -> bytes | None:
    key = keys_of(name).snapshots
    (stored,) = await link.call(key, ("HGET", key, tag), purpose="bulk")
    return await pieces.resolve(link, name, stored)


async def delete_snapshot(link: Link, name: str, tag: str) -> bool:
    _, (existed,) = await run(link, "forget", name, {"tag": tag}, purpose="durable")
    return bool(existed)


async def _enlist(link: Link, name: str, wanted: bool, most: int) -> bool:
    both = (keys.MODELS, keys.MODELS_REVISION)
    arguments = (name, int(wanted), most, secrets.token_hex(8))
    return bool(await link.run(script("enlist"), both, *arguments, purpose="durable"))
