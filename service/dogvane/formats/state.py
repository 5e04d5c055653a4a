"""What the service publishes about a model."""

from datetime import UTC, datetime
from typing import Any

from msgspec import UNSET, Struct, UnsetType, field

from dogvane.model.shapes import Report
from dogvane.settings import Settings


class LabelState(Struct, frozen=True):
    """How fresh a model's labels are, and what has become of its cases."""

    last_at: str | None = None
    complete_through: str | None = None
    """Until this time, no label is thought to be missing."""
    median_delay_seconds: float | None = None
    refitted_at: str | None = None
    refit_position: str = "0-0"
    """Where in the stream the last refit began."""
    refitting: bool = False
    """Whether a refit is running, or is about to."""
    silent: bool = False
    kept: int = 0
    defaulted: int = 0
    corrected: int = 0
    void: int = 0
    dropped: int = 0
    """Cases that passed their deadline with no label, and no default to give."""


class State(Report, frozen=True, kw_only=True):
    """A model's report, and where it stands in its stream."""

    name: str
    generation: str
    position: str
    backlog: int
    pending: int
    held: int = 0
    unstored: int = 0
    labels: LabelState = LabelState()
    updated_at: str
    problem: str | UnsetType = UNSET
    """Why the model has stopped learning, if it has."""
    lost_at: str | UnsetType = UNSET
    """When the store was last found to have lost some of the model's data, if it has."""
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
    lost_at: str | UnsetType = UNSET
    """When the loss was found. Only the notice of a loss has it."""


class Snapshot(Struct, frozen=True):
    tag: str
    version: int
    samples: int
    taken_at: str
    scheduled: bool = False


class SettingChange(Struct, frozen=True):
    before: Any = field(name="from")
    to: Any


def changed_settings(old: Settings, new: Settings) -> dict[str, SettingChange]:
    was, now = old.shown(), new.shown()
    keys = [key for key in Settings.__struct_fields__ if was.get(key) != now.get(key)]
    return {key: SettingChange(was.get(key), now.get(key)) for key in keys}


def timestamp(seconds: float | None = None) -> str:
    """Now, or a Unix time, in RFC 3339."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ordinal(position: str) -> tuple[int, int]:
    """A stream id in a form that sorts."""
    first, _, second = position.partition("-")
    return int(first), int(second)
