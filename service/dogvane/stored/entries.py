"""What dogvane stores in a model's stream, in its record, and for a prediction that waits.

A stream entry has the fields `dogvane` (this format's version), `kind`, `offset`, `awaited`,
`at_us`, and `data` or `blob`. A new kind, or a new version of any payload, needs a new version
here: an older release then stops at the entry, where it would set a corrupt one aside.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, TypeVar

import msgspec

from dogvane.errors import UnreadableModel
from dogvane.features.schema import Growth
from dogvane.samples.building import Features
from dogvane.samples.labels import Label
from dogvane.samples.limits import Limits

FORMAT = 1


class Kind(StrEnum):
    BATCH = "batch"
    """A packed batch."""
    LABELS = "labels"
    """A JSON list of `Labelled`."""
    PATCH = "patch"
    """A JSON `Patch`."""
    SNAPSHOT = "snapshot"
    """A JSON `SnapshotOrder`."""
    RESTORE = "restore"
    """A packed model to roll back to."""
    IMPORT = "import"
    """A packed model that replaces the one there is."""


class Held(msgspec.Struct, gc=False):
    """A prediction that waits for its label."""

    format: int
    id: str
    features: Features
    served: bytes = b""


class Labelled(msgspec.Struct, gc=False):
    held: Held
    label: Label
    weight: float = 1.0


class SnapshotOrder(msgspec.Struct):
    tag: str
    taken_at: str


class Rollback(msgspec.Struct, array_like=True):
    """What the stream had after one offset, up to another, is no longer in the model."""

    after: int
    until: int


class Change(msgspec.Struct, omit_defaults=True):
    """One item of a model's record. The first has all of the parts."""

    format: int
    settings: dict[str, Any] | None = None
    limits: Limits | None = None
    growth: Growth | None = None


T = TypeVar("T")


def decode(data: bytes, shape: type[T]) -> T:
    try:
        value = msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UnreadableModel(f"a stored record is corrupt: {error}") from None
    if isinstance(value, Held | Change):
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
