"""A model's snapshots: listing them, and taking and rotating the scheduled ones."""

import math
import re
import time
from datetime import datetime

import msgspec

from dogvane.formats.saved import entries
from dogvane.formats.saved.entries import Kind, SnapshotNote, SnapshotOrder
from dogvane.formats.state import timestamp
from dogvane.journal.journal import Journal, Record
from dogvane.owner.fold import Fold
from dogvane.store import models
from dogvane.store.link import Link
from dogvane.store.stream import Addition


async def notes(link: Link, name: str) -> list[SnapshotNote]:
    """Return the descriptions of a model's snapshots, oldest first."""
    taken = [entries.decode(note, SnapshotNote) for note in await models.snapshot_notes(link, name)]
    return sorted(taken, key=lambda one: (one.taken_at, one.version))


class Schedule:
    """Takes snapshots at intervals. It skips an unchanged model, so that older ones are kept."""

    def __init__(self, journal: Journal, name: str) -> None:
        self._journal = journal
        self._name = name
        self._ordered_at: float | None = None
        self._newest: SnapshotNote | None = None

    async def run(self, fold: Fold) -> float:
        """Order a snapshot if one is due, and return the seconds until the next."""
        model = fold.model
        if (every_seconds := model.settings.snapshot_every_seconds) is None:
            return math.inf
        if self._ordered_at is None or (fold.scheduled and not fold.snapshots):
            await self._rotate()
            fold.scheduled = False
        if self._ordered_at is None:
            self._ordered_at = time.monotonic() - _age_seconds(self._newest)
        if not model.samples or (self._newest and self._newest.version == model.version):
            return math.inf
        if (left_seconds := self._ordered_at + every_seconds - time.monotonic()) > 0:
            return left_seconds
        await self._journal.append(self._name, _order)
        self._ordered_at = time.monotonic()
        return every_seconds

    async def _rotate(self) -> None:
        link, most = self._journal.link, self._journal.config.max_snapshots
        ours = [note for note in await notes(link, self._name) if note.scheduled]
        # Sort by position in the stream, because the clock may have jumped.
        ours.sort(key=lambda note: note.offset)
        for note in ours[:-most]:
            await models.delete_snapshot(link, self._name, note.tag)
        self._newest = ours[-1] if ours else None


async def _order(_: Record) -> Addition:
    now = timestamp()
    order = SnapshotOrder("scheduled-" + re.sub("[-:]", "", now), now, scheduled=True)
    return Addition(Kind.SNAPSHOT, msgspec.json.encode(order))


def _age_seconds(note: SnapshotNote | None) -> float:
    if note is None:
        return math.inf
    return max(0, time.time() - datetime.fromisoformat(note.taken_at).timestamp())
