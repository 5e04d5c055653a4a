"""Chooses which entries of the stream a model applies now, given that it may be paused.

A paused model's cursor stands still, so new samples stay in the stream. A second cursor reads ahead
for changes (patches, snapshots, rollbacks, imports) and for entries on cases, which apply at once.
On resuming, the first cursor moves on and skips those. This order depends only on the stream, so a
replay gives the same model however its reads and checkpoints fall.

A label that overtakes samples is recorded at once, so that it can still be corrected. It is learned
only when the first cursor passes its entry, and so in its place among the samples.
"""

from itertools import compress
from typing import NamedTuple

import msgspec

from dogvane.formats.saved import entries
from dogvane.formats.saved.entries import CASE_KINDS, Kind
from dogvane.formats.state import ordinal
from dogvane.journal.stream_entry import AHEAD, PASSED
from dogvane.store.tenure import Cursor, Page, RawEntry

_CHANGES = {kind.encode() for kind in (Kind.PATCH, Kind.SNAPSHOT, Kind.RESTORE, Kind.IMPORT)}
_OVERTAKING = _CHANGES | {kind.encode() for kind in CASE_KINDS}


class Place(NamedTuple):
    """Where a model stands in its stream."""

    cursor: Cursor
    """Every entry up to here has been applied."""
    ahead: Cursor | None = None
    """All but samples have been applied up to here, during a pause."""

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

    def is_new(entry: RawEntry) -> bool:
        return place.ahead is None or ordinal(entry[0]) > applied

    changes = (n for n, one in enumerate(page.entries) if _is_of(one, _CHANGES) and is_new(one))
    if (change := next(changes, None)) is not None:
        page = page.up_to(change)
    if paused:
        overtaking = [_is_of(one, _OVERTAKING) for one in page.entries]
        if place.ahead or page.lost or overtaking[:1] == [False]:
            taken = [(id_, fields | AHEAD) for id_, fields in compress(page.entries, overtaking)]
            return Taken(taken, 0, Place(place.cursor, page.cursor))
        if not all(overtaking):
            page = page.up_to(overtaking.index(False) - 1)
    passed = ordinal(page.cursor.position) >= applied or page.cursor.consumed == page.added
    after = Place(page.cursor, None if passed else place.ahead)
    if place.ahead is None:
        return Taken(page.entries, page.lost, after)
    left = (
        one if is_new(one) or not _is_of(one, _OVERTAKING) else _second_part(one)
        for one in page.entries
    )
    return Taken([one for one in left if one is not None], page.lost, after)


def _is_of(entry: RawEntry, kinds: set[bytes]) -> bool:
    return entry[1].get(b"kind") in kinds and entries.version_of(entry[1]) is not None


class _Removal(msgspec.Struct):
    remove_classes: list[str]


def _second_part(entry: RawEntry) -> RawEntry | None:
    """What is left to do, in its place among the samples, of an entry that overtook them."""
    position, fields = entry
    if fields[b"kind"] == Kind.VERDICTS.encode():
        return position, {key: fields[key] for key in fields if key != b"blob"} | PASSED
    # The samples may have brought back a class that a patch removed.
    try:
        removal = msgspec.json.decode(fields.get(b"data", b""), type=_Removal)
    except (msgspec.DecodeError, UnicodeError):
        return None
    return position, fields | {b"data": msgspec.json.encode(removal)}
