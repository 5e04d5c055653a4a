"""Applying stream entries to a model, in order. An entry that cannot be applied is set aside."""

import secrets
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import msgspec

from dogvane.errors import DogvaneError, InvalidSample, UnreadableModel, quoted
from dogvane.model.model import Model
from dogvane.owner.guarded import Guarded
from dogvane.samples.batch import Batch
from dogvane.samples.building import Sample, batch_of
from dogvane.settings import Patch
from dogvane.store.waiting import Summary
from dogvane.stored import entries
from dogvane.stored.batches import unpack_batch
from dogvane.stored.entries import Kind, Labelled, Rollback, SnapshotOrder
from dogvane.stored.models import pack_model, unpack_model
from dogvane.wire.bodies import decode_outside
from dogvane.wire.state import Rejection, Snapshot, State, timestamp

_REJECTIONS_KEPT = 100
_ROLLBACKS_KEPT = 100
_SHOWN_FIELDS = 8
_SHOWN_BYTES = 1000


@dataclass(slots=True)
class Entry:
    position: str
    fields: Mapping[bytes, bytes]
    ours: bool
    """False if another program added it."""
    payload: bytes | Batch | None
    """None if its blob has vanished."""


def new_generation() -> str:
    return secrets.token_hex(4)


class Fold(Guarded):
    """A model, and what its entries have left for the next commit."""

    def __init__(
        self,
        model: Model,
        saved_bytes: int,
        generation: str,
        rejections: Sequence[Rejection] = (),
        rollbacks: Sequence[Rollback] = (),
    ) -> None:
        super().__init__(model, saved_bytes)
        self.generation = generation
        self.rejections = deque(rejections, _REJECTIONS_KEPT)
        """Newest first."""
        self.rollbacks = deque(rollbacks, _ROLLBACKS_KEPT)
        """Newest first."""
        self.snapshots: list[tuple[str, bytes, bytes]] = []
        self.losses: list[str] = []
        self.must_checkpoint = False
        self.grew_unchecked = False
        """Whether an entry that passed no check on its way in has added to the schema."""

    def state(self, name: str, position: str, backlog: int, waiting: Summary) -> State:
        return State(
            **msgspec.structs.asdict(self.model.report()),
            name=name,
            generation=self.generation,
            position=position,
            backlog=backlog,
            pending=waiting.pending,
            held=waiting.held,
            unstored=waiting.unstored,
            updated_at=timestamp(),
        )

    def apply(self, page: Sequence[Entry]) -> None:
        for ours, run in groupby(page, lambda entry: entry.ours):
            if ours:
                for entry in run:
                    self._apply_own(entry)
            else:
                self._apply_outside(list(run))

    def lose(self, position: str, reason: str) -> None:
        self.generation = new_generation()
        self.losses.append(reason)
        self._set_aside(position, reason, {})

    def _apply_own(self, entry: Entry) -> None:
        if entry.payload is None:
            self.lose(entry.position, "the samples of this entry were removed from the store")
            return
        try:
            if isinstance(entry.payload, Batch):
                self.model.learn(entry.payload)
            else:
                self._apply_payload(entry.position, entry.fields[b"kind"], entry.payload)
        except DogvaneError as error:
            self._set_aside(entry.position, str(error), entry.fields)

    def _apply_payload(self, position: str, kind: bytes, payload: bytes) -> None:
        match kind.decode("latin-1"):
            case Kind.BATCH:
                self.model.learn(unpack_batch(payload))
            case Kind.LABELS:
                self._apply_labels(position, entries.decode(payload, list[Labelled]))
            case Kind.PATCH:
                self.model.patch(entries.decode(payload, Patch))
            case Kind.SNAPSHOT:
                self._take_snapshot(entries.decode(payload, SnapshotOrder))
            case Kind.RESTORE:
                self.model.rollback(unpack_model(payload))
            case Kind.IMPORT:
                self.model, self.saved_bytes = unpack_model(payload), len(payload)
                self.generation, self.must_checkpoint = new_generation(), True
            case other:
                raise UnreadableModel(f"the entry is of an unknown kind, {quoted(other)}")

    def _take_snapshot(self, order: SnapshotOrder) -> None:
        self.model.mark()
        note = Snapshot(order.tag, self.model.version, self.model.report().samples, order.taken_at)
        self.snapshots.append((order.tag, msgspec.json.encode(note), pack_model(self.model)))
        self.must_checkpoint = True

    def _apply_labels(self, position: str, labels: list[Labelled]) -> None:
        def learn(start: int, stop: int) -> None:
            some = labels[start:stop]
            samples = [Sample(late.held.features, late.label, late.weight) for late in some]
            self._learn_unchecked(samples, [late.held.served for late in some])

        def refuse(index: int, reason: str) -> None:
            held = labels[index].held
            shown = {b"id": held.id.encode(), b"features": msgspec.json.encode(held.features)}
            self._set_aside(position, reason, shown)

        _learn_what_fits(0, len(labels), learn, refuse)

    def _apply_outside(self, run: list[Entry]) -> None:
        decoded: list[Sample] = []

        def learn(start: int, stop: int) -> None:
            self._learn_unchecked(decoded[start:stop], None)

        def refuse(index: int, reason: str) -> None:
            self._set_aside(run[index].position, reason, run[index].fields)

        start = 0
        for index, entry in enumerate(run):
            try:
                decoded.append(decode_outside(entry.fields))
            except DogvaneError as error:
                _learn_what_fits(start, index, learn, refuse)
                refuse(index, _reason(error))
                decoded.append(Sample([]))
                start = index + 1
        _learn_what_fits(start, len(run), learn, refuse)

    def _learn_unchecked(self, samples: list[Sample], served: list[bytes] | None) -> None:
        batch = batch_of(samples)
        grows = self.model.schema.check(batch) is not None
        self.model.learn(batch, served)
        self.grew_unchecked |= grows

    def _set_aside(self, position: str, reason: str, fields: Mapping[bytes, bytes]) -> None:
        shown = {_text(key): _text(value) for key, value in list(fields.items())[:_SHOWN_FIELDS]}
        self.rejections.appendleft(Rejection(position, reason, shown))
        self.model.reject()
        self.must_checkpoint = True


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
