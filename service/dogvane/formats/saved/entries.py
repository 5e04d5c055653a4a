"""What dogvane stores in a model's stream, in its record, and beside its snapshots.

A stream entry has the fields `dogvane` (this format's version), `kind`, `offset`, `awaited`,
`at_us`, `data` or `blob`, and for some kinds `note`. A new kind, or a new version of any payload,
needs a new version here: an older release then stops at the entry, where it would set a corrupt
one aside.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

import msgspec

from dogvane.errors import UnreadableModel
from dogvane.features.schema import Growth
from dogvane.samples.labels import Label
from dogvane.samples.sample import Features, Sample

FORMAT = 2

_SPANS_KEPT = 100


class Kind(StrEnum):
    BATCH = "batch"
    """A packed batch."""
    ROWS = "rows"
    """A JSON list of `Sample`."""
    LABELS = "labels"
    """A JSON list of `Labelled`. The note lists ids among them that are not to be learned."""
    PATCH = "patch"
    """A JSON `Patch`."""
    SNAPSHOT = "snapshot"
    """A JSON `SnapshotOrder`."""
    RESTORE = "restore"
    """A packed model to roll back to. The note is its `Lineage`."""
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

    def sample(self) -> Sample:
        return Sample(self.held.features, self.label, self.weight)


class Verdict(NamedTuple):
    """A label that is held."""

    label: Label
    weight: float


class SnapshotOrder(msgspec.Struct):
    tag: str
    taken_at: str
    scheduled: bool = False


class Lineage(msgspec.Struct, frozen=True, array_like=True):
    """Which late labels a model holds, by the offsets of their entries. Format 1's are all at 0."""

    last: int = 0
    undone: tuple[tuple[int, int], ...] = ()
    """Each span is of those after one offset, up to another."""

    def has_undone(self, offset: int) -> bool:
        return any(after < offset <= until for after, until in self.undone)

    def rolled_back(self, snapshot: "Lineage") -> "Lineage":
        return Lineage(self.last, (*snapshot.undone[-_SPANS_KEPT:], (snapshot.last, self.last)))

    @classmethod
    def imported(cls, offset: int) -> "Lineage":
        return cls(offset, ((-1, offset),))


class SnapshotNote(msgspec.Struct, frozen=True):
    tag: str
    version: int
    samples: int
    taken_at: str
    scheduled: bool = False
    offset: int = 0
    lineage: Lineage = Lineage()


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
