"""Which entries of a page a model takes now, given that it may be paused.

A paused model's cursor stands still, so what arrives stays in the stream. A second cursor reads
ahead for changes (patches, snapshots, rollbacks, imports), which apply at once. On resuming, the
first goes on from where it stood, and passes over those changes. That order follows from the
stream alone, so a replay gives the same bits wherever its pages and checkpoints fall.
"""

from typing import NamedTuple

import msgspec

from dogvane.formats.saved import entries
from dogvane.formats.saved.entries import Kind
from dogvane.formats.state import ordinal
from dogvane.store.tenure import Cursor, Page, RawEntry

_CHANGES = {kind.encode() for kind in (Kind.PATCH, Kind.SNAPSHOT, Kind.RESTORE, Kind.IMPORT)}


class Place(NamedTuple):
    """Where a model stands in its stream."""

    cursor: Cursor
    """All up to here is in the model."""
    ahead: Cursor | None = None
    """The changes up to here are in it too."""

    @property
    def furthest(self) -> Cursor:
        return self.ahead or self.cursor

    def start(self, paused: bool) -> Cursor:
        """Where the next read begins."""
        return self.furthest if paused else self.cursor


class Taken(NamedTuple):
    entries: list[RawEntry]
    lost: int
    place: Place
    """Once they are applied."""


def take(page: Page, place: Place, paused: bool) -> Taken:
    """A change may pause or resume, so what follows the first new one waits for the next read."""
    applied = ordinal(place.furthest.position)
    changes = [n for n, (_, fields) in enumerate(page.entries) if _is_change(fields)]
    new = next((n for n in changes if ordinal(page.entries[n][0]) > applied), None)
    if new is not None:
        page = page.up_to(new)
    if paused and (place.ahead or page.lost or len(page.entries) > (new is not None)):
        return Taken([] if new is None else page.entries[-1:], 0, Place(place.cursor, page.cursor))
    passed = ordinal(page.cursor.position) >= applied or page.cursor.consumed == page.added
    after = Place(page.cursor, None if passed else place.ahead)
    if place.ahead is None:
        return Taken(page.entries, page.lost, after)
    done = set(changes) - {new}
    left = (one if n not in done else _again(one) for n, one in enumerate(page.entries))
    return Taken([one for one in left if one is not None], page.lost, after)


def _is_change(fields: dict[bytes, bytes]) -> bool:
    return fields.get(b"kind") in _CHANGES and entries.version_of(fields) is not None


class _Removal(msgspec.Struct):
    remove_classes: list[str]


def _again(change: RawEntry) -> RawEntry | None:
    """A class that was removed while paused must go once more, if kept samples brought it back."""
    position, fields = change
    try:
        removal = msgspec.json.decode(fields.get(b"data", b""), type=_Removal)
    except msgspec.DecodeError:
        return None
    return position, fields | {b"data": msgspec.json.encode(removal)}
