"""What the service publishes about a model."""

from datetime import UTC, datetime

from msgspec import UNSET, Struct, UnsetType

from dogvane.model.shapes import Report


class State(Report, frozen=True, kw_only=True):
    """A model's report, and where it stands in its stream."""

    name: str
    generation: str
    position: str
    backlog: int
    pending: int
    held: int = 0
    unstored: int = 0
    updated_at: str
    problem: str | UnsetType = UNSET
    """Why the model has stopped learning, if it has."""
    changes_position: str | UnsetType = UNSET
    """How far changes are applied, while they run ahead of the samples that a pause has kept."""

    @property
    def furthest(self) -> tuple[int, int]:
        return ordinal(self.changes_position or self.position)


class Rejection(Struct, frozen=True):
    """A stream entry that could not be learned, or the notice of a loss."""

    position: str
    reason: str
    entry: dict[str, str]
    """Its fields, cut short where they are long."""


class Snapshot(Struct, frozen=True):
    tag: str
    version: int
    samples: int
    taken_at: str
    scheduled: bool = False


def timestamp(seconds: float | None = None) -> str:
    """Now, or a Unix time, in RFC 3339."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ordinal(position: str) -> tuple[int, int]:
    """A stream id in a form that sorts."""
    first, _, second = position.partition("-")
    return int(first), int(second)
