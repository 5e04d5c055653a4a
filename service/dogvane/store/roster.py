"""The list of live dogvane replicas. Each holds one lease, which covers all of its models."""

from typing import Literal, NamedTuple

from dogvane.store import keys
from dogvane.store.link import Link
from dogvane.store.scripts import script


class Roster(NamedTuple):
    lease_held: bool
    """False if the store had forgotten this replica, or found its lease ended."""
    owned: dict[str, int]
    """How many models each live replica owns."""
    revision: bytes
    """A token that changes whenever a model is created or deleted."""


async def heartbeat(link: Link, replica: str, lease_seconds: float, owned: int) -> Roster:
    known, live, revision = await link.run(
        script("heartbeat"),
        (keys.REPLICAS, keys.MODELS_REVISION, keys.MODELS),
        replica,
        int(lease_seconds * 1000),
        owned,
    )
    return Roster(bool(known), {other.decode(): count for other, count in live}, revision)


async def leave(link: Link, replica: str) -> None:
    await link.call(keys.REPLICAS, ("HDEL", keys.REPLICAS, replica))
    await announce_vacancy(link)


async def clear(link: Link) -> None:
    await link.call(keys.REPLICAS, ("DEL", keys.REPLICAS))


async def announce_vacancy(link: Link) -> None:
    await link.call(keys.EVERYONE, ("PUBLISH", keys.EVERYONE, "vacancy _"))


async def tell_owner(
    link: Link, name: str, tenure: str, verb: Literal["wake", "checkpoint", "checkpoint-now"]
) -> None:
    inbox = keys.INBOX_PREFIX + tenure.partition(":")[0]
    await link.call(keys.keys_of(name).meta, ("PUBLISH", inbox, f"{verb} {name}"))
