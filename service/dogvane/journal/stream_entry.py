"""An entry as it was read from a model's stream."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from dogvane.errors import InvalidInput
from dogvane.formats.bodies.decoder import decode_outside
from dogvane.formats.saved import entries
from dogvane.formats.saved.batches import pack_batch
from dogvane.formats.saved.entries import Kind
from dogvane.formats.state import ordinal, timestamp
from dogvane.history.derived import Derived
from dogvane.samples.batch import Batch
from dogvane.samples.sample import Sample, batch_of
from dogvane.store.link import Link
from dogvane.store.tenure import Checkpoint, entries_between, read_blobs

AHEAD, PASSED = {b"pause": b"ahead"}, {b"pause": b"passed"}
"""Fields that the owner adds to an entry which overtakes paused samples, and when it is passed."""

_EARLIEST_SECONDS, _LATEST_SECONDS = 1e9, 1e10
"""Another program may choose ids that are not times."""


@dataclass(slots=True)
class Entry:
    position: str
    fields: Mapping[bytes, bytes]
    ours: bool
    """False if another program added it."""
    payload: bytes | Batch | None
    """None if its blob has vanished."""
    derived: tuple[Derived, int] | None = None
    """For a plain entry of a model with entities: its page's derived features, and its row."""

    @property
    def kind(self) -> str | None:
        return self.fields[b"kind"].decode("latin-1") if self.ours else None

    @property
    def offset(self) -> int:
        return _number(self.fields[b"offset"])

    @property
    def note(self) -> bytes:
        return self.fields.get(b"note", b"")

    @property
    def seconds(self) -> float | None:
        """When it was stored. Its id says so too, but stays ahead once a clock is set back."""
        at_us = _number(self.fields.get(b"at_us", b"")) if self.ours else 0
        seconds = at_us / 1e6 or ordinal(self.position)[0] / 1e3
        return seconds if _EARLIEST_SECONDS < seconds < _LATEST_SECONDS else None

    @property
    def time(self) -> str | None:
        return None if (seconds := self.seconds) is None else timestamp(seconds)

    def has(self, mark: Mapping[bytes, bytes]) -> bool:
        return mark.items() <= self.fields.items()

    def samples(self) -> list[Sample]:
        """Those of a plain XADD, or of an entry of the kind `rows`."""
        if self.ours and isinstance(self.payload, bytes):
            return entries.decode(self.payload, list[Sample])
        return [decode_outside(self.fields)]


def _number(digits: bytes) -> int:
    """Another program may have written anything."""
    return int(digits) if digits.isdigit() and len(digits) < 19 else 0


class KeptBatch(NamedTuple):
    payload: bytes
    """Packed."""
    note: bytes = b""
    """Names the entities of its rows, if their histories have yet to count its labels."""


async def kept_back(link: Link, name: str, checkpoint: Checkpoint) -> list[KeptBatch] | None:
    """The samples that a pause has kept out of a checkpoint.

    None if the model has learned them meanwhile, so that they have left the stream.
    """
    if checkpoint.ahead is None:
        return []
    raw = await entries_between(link, name, checkpoint.cursor, checkpoint.ahead)
    if raw is None:
        return None
    packed = []
    for position, fields in raw:
        entry = Entry(position, fields, entries.version_of(fields) is not None, fields.get(b"data"))
        if entry.ours and b"blob" in fields and entry.kind in (Kind.BATCH, Kind.ROWS):
            (entry.payload,) = await read_blobs(link, name, [fields[b"blob"]])
            if entry.payload is None:
                return None
        if entry.kind == Kind.BATCH and isinstance(entry.payload, bytes):
            packed.append(KeptBatch(entry.payload, entry.note))
        elif entry.kind in (None, Kind.ROWS):
            with suppress(InvalidInput):  # The model would set it aside.
                packed.append(KeptBatch(pack_batch(batch_of(entry.samples()))))
    return packed
