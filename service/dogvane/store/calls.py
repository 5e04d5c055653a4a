"""Calls to the Lua scripts that work on one model, and the refusals that they share."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from dogvane.errors import BrokenModel, NotFound, StoreUnavailable, quoted
from dogvane.store.keys import keys_of
from dogvane.store.lane import Argument, Command
from dogvane.store.link import Link
from dogvane.store.node import Purpose
from dogvane.store.scripts import script


class Missing(NotFound):
    def __init__(self, name: str, *, deleted: bool = True) -> None:
        super().__init__(f"there is no model named {quoted(name)}")
        self.deleted = deleted
        """False if no deletion is on record: the model never existed, or the store lost it."""


class Fenced(Exception):
    """Another replica has become the model's owner."""


class Diverged(Exception):
    """The stream no longer holds what the owner has read."""

    def __init__(self, added: int) -> None:
        self.added = added


class Stale(Exception):
    """The model's settings or schema changed after the caller checked its samples."""


class Raced(Exception):
    """Something that the caller looked up has changed since."""


class KnownIds(Exception):
    """Some of the ids have a case already."""

    def __init__(self, numbers: dict[bytes, int]) -> None:
        self.numbers = numbers
        """Of those cases, by the ids' keys."""


class Crowded(Exception):
    """The model's open cases leave too little room for more."""

    def __init__(self, free_bytes: int) -> None:
        self.free_bytes = free_bytes


class Unmigrated(Exception):
    """Predictions that an earlier release kept must first become cases."""


async def run(
    link: Link,
    script_name: str,
    name: str,
    named: Mapping[str, object],
    *more: Argument,
    purpose: Purpose = "quick",
    first: Sequence[Command] = (),
) -> tuple[bytes, list[Any]]:
    """Run a script on the model `name`. Return the status word of its reply, and the rest."""
    given = msgspec.json.encode({key: value for key, value in named.items() if value is not None})
    word, *rest = await link.run(
        script(script_name), keys_of(name), given, *more, purpose=purpose, first=first
    )
    match word:
        case b"missing":
            raise Missing(name, deleted=bool(rest[0]))
        case b"newer":
            raise BrokenModel(
                f"model {quoted(name)} is stored in format {quoted(rest[0].decode('latin-1'))},"
                " which needs a newer release of dogvane"
            )
        case b"fenced":
            raise Fenced
        case b"diverged":
            raise Diverged(rest[0])
        case b"stale":
            raise Stale
        case b"raced":
            raise Raced
        case b"known":
            raise KnownIds(dict(rest))
        case b"crowded":
            raise Crowded(rest[0])
        case b"unmigrated":
            raise Unmigrated
        case b"incomplete":
            raise StoreUnavailable("Redis lost pieces of a model while it was being written")
    return word, rest
