"""Chooses which entries of the stream a model applies now, given that it may be paused.

A paused model's cursor stands still, so new samples stay in the stream. A second cursor reads ahead
for changes (patches, snapshots, rollbacks, imports), which apply at once. On resuming, the first
cursor moves on and skips those changes. This order depends only on the stream, so a replay gives
the same model however its reads and checkpoints fall.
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
    """Every entry up to here has been applied."""
    ahead: Cursor | None = None
    """Changes, but not samples, have been applied up to here, during a pause."""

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
    """Where the model will stand once the entries are applied."""


def take(page: Page, place: Place, paused: bool) -> Taken:
    """Choose the entries to apply. Stop after the first new change, which may pause or resume."""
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
    left = (one if n not in done else _removal_only(one) for n, one in enumerate(page.entries))
    return Taken([one for one in left if one is not None], page.lost, after)


def _is_change(fields: dict[bytes, bytes]) -> bool:
    return fields.get(b"kind") in _CHANGES and entries.version_of(fields) is not None


class _Removal(msgspec.Struct):
    remove_classes: list[str]


def _removal_only(change: RawEntry) -> RawEntry | None:
    """Repeat only the change's removal of classes, which the waiting samples may have re-added."""
    position, fields = change
    try:
        removal = msgspec.json.decode(fields.get(b"data", b""), type=_Removal)
    except msgspec.DecodeError:
        return None
    return position, fields | {b"data": msgspec.json.encode(removal)}
