"""The stored monitor of a model's inputs. Any replica updates it, by compare-and-swap."""

import secrets
from collections.abc import Sequence

from dogvane.store.calls import Missing, run
from dogvane.store.keys import keys_of
from dogvane.store.link import Link


async def load(link: Link, name: str) -> tuple[str, bytes]:
    """Return the monitor's revision and its bytes. Both are empty if there is none yet."""
    own = keys_of(name)
    commands = ("EXISTS", own.meta), ("HMGET", own.inputs, "revision", "watch")
    exists, (revision, watch) = await link.call(own.meta, *commands, purpose="bulk")
    if not exists:
        raise Missing(name)
    return (revision or b"").decode(), watch or b""


async def replace(link: Link, name: str, revision: str | None, watch: bytes, alarms: bytes) -> None:
    """Store the monitor. Raise `Raced` if `revision` is given and is no longer the stored one."""
    named = {"revision": revision, "next": secrets.token_hex(8)}
    await run(link, "inputs", name, named, watch, alarms, purpose="bulk")


async def alarms(link: Link, names: Sequence[str]) -> dict[str, bytes]:
    """Return the input alarms by model, leaving out models that have none or cannot be reached."""
    metas = (keys_of(name).meta for name in names)
    found = await link.scatter([(link.slot(key), ("HGET", key, "input_alarms")) for key in metas])
    return {name: one for name, one in zip(names, found, strict=True) if isinstance(one, bytes)}
