"""Applying stream entries to a model, in order. An entry that cannot be applied is set aside."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import msgspec

from dogvane.errors import DogvaneError, InvalidSample, UnreadableModel, quoted
from dogvane.formats.bodies.decoder import decode_outside
from dogvane.formats.saved import entries
from dogvane.formats.saved.batches import unpack_batch
from dogvane.formats.saved.entries import Kind, Labelled, Lineage, SnapshotNote, SnapshotOrder
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.formats.state import Rejection, State, ordinal, timestamp
from dogvane.journal.guarded import Guarded
from dogvane.journal.journal import new_generation, state_of
from dogvane.model.model import Model
from dogvane.samples.batch import VERSION, Batch
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import Patch
from dogvane.store.waiting import Summary

_REJECTIONS_KEPT = 100
_SHOWN_FIELDS = 8
_SHOWN_BYTES = 1000
_EARLIEST_SECONDS, _LATEST_SECONDS = 1e9, 1e10
"""Another program may choose ids that are no times."""


@dataclass(slots=True)
class Entry:
    position: str
    fields: Mapping[bytes, bytes]
    ours: bool
    """False if another program added it."""
    payload: bytes | Batch | None
    """None if its blob has vanished."""

    @property
    def kind(self) -> str | None:
        return self.fields[b"kind"].decode("latin-1") if self.ours else None

    @property
    def offset(self) -> int:
        return _number(self.fields[b"offset"])

    @property
    def note(self) -> bytes:
        return self.fields.get(b"note", b"[]")

    @property
    def time(self) -> str | None:
        """When it was stored. Its id says so, but stays ahead after a clock has been set back."""
        at_us = _number(self.fields.get(b"at_us", b"")) if self.ours else 0
        seconds = at_us / 1e6 or ordinal(self.position)[0] / 1e3
        return timestamp(seconds) if _EARLIEST_SECONDS < seconds < _LATEST_SECONDS else None


class Fold(Guarded):
    """A model, and what its entries have left for the next commit."""

    def __init__(
        self,
        model: Model,
        saved_bytes: int,
        generation: str,
        rejections: Sequence[Rejection] = (),
        lineage: Lineage | None = None,
    ) -> None:
        super().__init__(model, saved_bytes)
        self.generation = generation
        self.rejections = deque(rejections, _REJECTIONS_KEPT)
        """Newest first."""
        self.lineage = lineage or Lineage()
        self.snapshots: list[tuple[str, bytes, bytes]] = []
        self.scheduled = False
        """Whether a scheduled snapshot was taken since the old ones were last rotated."""
        self.losses: list[str] = []
        self.must_checkpoint = False
        self.grew_unchecked = False
        """Whether the schema may have something that the record lacks."""

    def state(self, name: str, position: str, backlog: int, waiting: Summary) -> State:
        state = state_of(self.model, name, self.generation, position)
        counts = {"pending": waiting.pending, "held": waiting.held, "unstored": waiting.unstored}
        return msgspec.structs.replace(state, backlog=backlog, **counts)

    def apply(self, page: Sequence[Entry]) -> None:
        for loose, run in groupby(page, _is_loose):
            if loose:
                self._apply_loose(run)
            else:
                for entry in run:
                    self._apply_own(entry)

    def lose(self, position: str, reason: str) -> None:
        self.generation, self.must_checkpoint = new_generation(), True
        self.losses.append(reason)
        self._set_aside(position, reason, {})

    def _apply_own(self, entry: Entry) -> None:
        if entry.payload is None:
            self.lose(entry.position, "the samples of this entry were removed from the store")
            return
        try:
            if isinstance(entry.payload, Batch):
                self._learn(entry.payload, None, [entry])
            else:
                self._apply_payload(entry, entry.payload)
        except DogvaneError as error:
            self._set_aside(entry.position, str(error), entry.fields)

    def _apply_payload(self, entry: Entry, payload: bytes) -> None:
        match entry.kind:
            case Kind.BATCH:
                self._learn(unpack_batch(payload), None, [entry])
            case Kind.LABELS:
                self._apply_labels(entry, entries.decode(payload, list[Labelled]))
            case Kind.PATCH:
                self.model.patch(entries.decode(payload, Patch))
                # Samples that a pause has kept back may bring again what the patch removed.
                self.grew_unchecked = True
            case Kind.SNAPSHOT:
                self._take_snapshot(entries.decode(payload, SnapshotOrder), entry.offset)
            case Kind.RESTORE:
                lineage = self.lineage.rolled_back(entries.decode(entry.note, Lineage))
                self.model.rollback(unpack_model(payload))
                self.lineage, self.must_checkpoint = lineage, True
            case Kind.IMPORT:
                self.model, self.saved_bytes = unpack_model(payload), len(payload)
                self.generation, self.must_checkpoint = new_generation(), True
                self.lineage = Lineage.imported(entry.offset)
            case other:
                raise UnreadableModel(f"the entry is of an unknown kind, {quoted(other)}")

    def _take_snapshot(self, order: SnapshotOrder, offset: int) -> None:
        model = self.model
        model.mark()
        note = SnapshotNote(
            version=model.version,
            samples=model.samples,
            offset=offset,
            lineage=self.lineage,
            **msgspec.structs.asdict(order),
        )
        self.snapshots.append((order.tag, msgspec.json.encode(note), pack_model(model)))
        self.scheduled |= order.scheduled
        self.must_checkpoint = True

    def _apply_labels(self, entry: Entry, labels: list[Labelled]) -> None:
        skipped = entries.decode(entry.note, set[str])
        labels = [late for late in labels if late.held.id not in skipped]
        old = entries.version_of(entry.fields) == 1

        def learn(start: int, stop: int) -> None:
            some = labels[start:stop]
            batch = batch_of([late.sample() for late in some], version=1 if old else VERSION)
            self._learn_unchecked(batch, [late.held.served for late in some], [entry])

        def refuse(index: int, reason: str) -> None:
            held = labels[index].held
            shown = {b"id": held.id.encode(), b"features": msgspec.json.encode(held.features)}
            self._set_aside(entry.position, reason, shown)

        _learn_what_fits(0, len(labels), learn, refuse)
        self.lineage = Lineage(entry.offset, self.lineage.undone)

    def _apply_loose(self, run: Iterable[Entry]) -> None:
        samples: list[Sample] = []
        sources: list[Entry] = []

        def learn(start: int, stop: int) -> None:
            self._learn_unchecked(batch_of(samples[start:stop]), None, sources[start:stop])

        def refuse(index: int, reason: str) -> None:
            self._set_aside(sources[index].position, reason, sources[index].fields)

        start = 0
        for entry in run:
            try:
                found = _samples_of(entry)
            except DogvaneError as error:
                _learn_what_fits(start, len(samples), learn, refuse)
                self._set_aside(entry.position, _reason(error), entry.fields)
                start = len(samples)
            else:
                samples += found
                sources += [entry] * len(found)
        _learn_what_fits(start, len(samples), learn, refuse)

    def _learn_unchecked(
        self, batch: Batch, served: list[bytes] | None, sources: list[Entry]
    ) -> None:
        grows = self.model.schema.check(batch) is not None
        self._learn(batch, served, sources)
        self.grew_unchecked |= grows

    def _learn(self, batch: Batch, served: list[bytes] | None, sources: list[Entry]) -> None:
        """`sources` has each row's entry, or one for all. An alarm gets the time of its row's."""
        before = self.model.version
        self.learn(batch, served)
        alarms = self.model.alarms
        for place in reversed(range(len(alarms))):
            if (rows := alarms[place].version - before) <= 0:
                break
            source = sources[min(rows, len(sources)) - 1]
            alarms[place] = msgspec.structs.replace(alarms[place], time=source.time)

    def _set_aside(self, position: str, reason: str, fields: Mapping[bytes, bytes]) -> None:
        shown = {_text(key): _text(value) for key, value in list(fields.items())[:_SHOWN_FIELDS]}
        self.rejections.appendleft(Rejection(position, reason, shown))
        self.model.reject()


def _is_loose(entry: Entry) -> bool:
    """Whether it holds samples that are learned in one batch with those of its neighbours."""
    return not entry.ours or (entry.kind == Kind.ROWS and entry.payload is not None)


def _samples_of(entry: Entry) -> list[Sample]:
    if entry.ours and isinstance(entry.payload, bytes):
        return entries.decode(entry.payload, list[Sample])
    return [decode_outside(entry.fields)]


def _number(digits: bytes) -> int:
    """Another program may have written anything."""
    return int(digits) if digits.isdigit() and len(digits) < 19 else 0


def _learn_what_fits(
    start: int, stop: int, learn: Callable[[int, int], None], refuse: Callable[[int, str], None]
) -> None:
    """Learn independent samples together, halving the run until those that fail stand alone."""
    if start == stop:
        return
    try:
        learn(start, stop)
        return
    except DogvaneError as error:
        reason = _reason(error)
    if stop - start == 1:
        refuse(start, reason)
    else:
        middle = (start + stop) // 2
        _learn_what_fits(start, middle, learn, refuse)
        _learn_what_fits(middle, stop, learn, refuse)


def _reason(error: DogvaneError) -> str:
    if not isinstance(error, InvalidSample):
        return str(error)
    return ("" if error.feature is None else f"feature {quoted(error.feature)}: ") + error.reason


def _text(raw: bytes) -> str:
    text = raw[:_SHOWN_BYTES].decode(errors="backslashreplace")
    return text + "…" if len(raw) > _SHOWN_BYTES else text
