"""What dogvane stores in a model's stream, in its record, and beside its snapshots.

A stream entry has the fields `dogvane` (this format's version), `kind`, `offset`, `awaited`,
`at_us`, `data` or `blob`, and for some kinds `note`. A new kind, or a new version of any payload,
needs a new version here: an older release then stops at the entry, where it would set a corrupt
one aside.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, TypeVar

import msgspec

from dogvane.errors import UnreadableModel
from dogvane.features.schema import Growth

FORMAT = 3


class Kind(StrEnum):
    BATCH = "batch"
    """A packed batch."""
    ROWS = "rows"
    """A JSON list of `Sample`."""
    LABELS = "labels"
    """Late labels with their features. Only formats 1 and 2 have these."""
    PATCH = "patch"
    """A JSON `Patch`."""
    SNAPSHOT = "snapshot"
    """A JSON `SnapshotOrder`."""
    RESTORE = "restore"
    """A packed model to roll back to."""
    IMPORT = "import"
    """A packed model that replaces the one there is."""
    OPEN = "open"
    """This kind and those that follow are on cases: see `cases.service.entries`."""
    VERDICTS = "verdicts"
    """A list of `Verdict`. The note has each one's case, or 0 to pass it over."""
    TICK = "tick"
    """It tells the time. Its payload is nil, or the time until which no label is missing."""
    REMOVE = "remove"
    ADOPT = "adopt"
    REFIT = "refit"
    """It fixes the cases that a refit reads."""
    REFITTED = "refitted"
    """The packed result of a refit, or nothing if that failed."""


CASE_KINDS = frozenset(
    (Kind.OPEN, Kind.VERDICTS, Kind.TICK, Kind.REMOVE, Kind.ADOPT, Kind.REFIT, Kind.REFITTED)
)


class SnapshotOrder(msgspec.Struct):
    tag: str
    taken_at: str
    scheduled: bool = False


class SnapshotNote(msgspec.Struct, frozen=True):
    tag: str
    version: int
    samples: int
    taken_at: str
    scheduled: bool = False
    offset: int = 0


class Change(msgspec.Struct, omit_defaults=True):
    """One item of a model's record. The first has all of the parts."""

    format: int
    settings: dict[str, Any] | None = None
    limits: dict[str, int] | None = None
    growth: Growth | None = None


T = TypeVar("T")


def decode(data: bytes, shape: type[T]) -> T:
    try:
        value = msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UnreadableModel(f"a stored record is corrupt: {error}") from None
    if isinstance(value, Change):
        require_known(value.format)
    return value


def require_known(version: int) -> None:
    if version > FORMAT:
        raise UnreadableModel(f"a stored record has format {version}; it needs a newer dogvane")


def version_of(fields: Mapping[bytes, bytes]) -> int | None:
    """None for an entry that another program added."""
    version = fields.get(b"dogvane", b"")
    ours = version.isdigit() and len(version) < 9 and b"kind" in fields and b"offset" in fields
    return int(version) if ours else None
