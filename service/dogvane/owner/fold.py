"""Applies stream entries to a model, in order. An entry that cannot be applied is set aside."""

from base64 import b64decode
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby

import msgspec
import numpy as np

from dogvane.cases.learner import CaseLearner
from dogvane.cases.service.fold import CaseFold
from dogvane.errors import DogvaneError, InvalidSample, UnreadableModel, quoted
from dogvane.features.ignored import json_without_ignored
from dogvane.features.schema import Schema
from dogvane.formats.bodies.records import DECODE_ERRORS
from dogvane.formats.saved import entries
from dogvane.formats.saved.batches import unpack_batch
from dogvane.formats.saved.entries import CASE_KINDS, Kind, SnapshotNote, SnapshotOrder
from dogvane.formats.saved.former_predictions import LabelledPrediction
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.formats.state import Rejection, State, timestamp
from dogvane.history.derived import Derived, with_derived
from dogvane.history.enrichment import verdicts_of, without_history
from dogvane.history.events import gets_features, read_events, read_numbers
from dogvane.history.revisions import Revision, RevisionQueue
from dogvane.history.sums import VOID, Verdict
from dogvane.journal.guarded import Guarded
from dogvane.journal.journal import new_generation, state_of
from dogvane.journal.stream_entry import AHEAD, PASSED, Entry
from dogvane.samples.batch import VERSION, Batch
from dogvane.samples.labels import Label
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import Patch

_REJECTIONS_KEPT = 100
_SHOWN_FIELDS = 8
_SHOWN_BYTES = 1000


class Fold(Guarded):
    """A model with its cases, and what its entries have left for the next commit."""

    def __init__(
        self,
        learner: CaseLearner,
        saved_bytes: int,
        generation: str,
        rejections: Sequence[Rejection] = (),
        revised: int = 0,
    ) -> None:
        super().__init__(learner.model, saved_bytes)
        self.learner = learner
        self.cases = CaseFold(learner)
        self.generation = generation
        self.rejections = deque(rejections, _REJECTIONS_KEPT)
        """Newest first."""
        self.snapshots: list[tuple[str, bytes, bytes]] = []
        """Each one's tag, note and packed model, until a checkpoint has stored them."""
        self.scheduled = False
        """Whether a scheduled snapshot was taken since the old ones were last rotated."""
        self.losses: list[str] = []
        self.revisions = RevisionQueue(revised)
        self.must_checkpoint = False
        self.grew_unchecked = False
        """Whether the schema may have a feature or a class that the record lacks."""
        self._sources: Sequence[Entry] = ()
        """The entry of each row that is being learned, or one entry for all of them."""
        self._reported: State | None = None
        """The model's own part of the last state, until an entry may have changed that."""
        learner.teach, learner.set_aside = self._teach, self._set_case_aside
        learner.book.on_revision, learner.book.on_erasure = self._revise, self._erase

    @property
    def has_report(self) -> bool:
        """Whether `state` can do without a new report on the model."""
        last, model = self._reported, self.model
        return last is not None and (last.version, last.rejected) == (model.version, model.rejected)

    def only_opens(self, page: Sequence[Entry]) -> bool:
        """Whether these entries just add cases, which leaves the model as it is."""
        return self.learner.base is not None and all(
            entry.ours and entry.kind == Kind.OPEN for entry in page
        )

    def state(self, name: str, position: str, backlog: int, unstored: int) -> State:
        if self._reported is None or not self.has_report:
            self._reported = state_of(self.model, name, self.generation, position)
        state = self.cases.shown_in(self._reported)
        lost_at = next((one.lost_at for one in self.rejections if one.lost_at), msgspec.UNSET)
        return msgspec.structs.replace(
            state,
            position=position,
            updated_at=timestamp(),
            backlog=backlog,
            unstored=unstored,
            lost_at=lost_at,
        )

    def apply(self, page: Sequence[Entry]) -> None:
        if not self.only_opens(page):
            self._reported = None
        for group, run in groupby(page, _group_of):
            if group == "rows":
                self._learn_rows(run)
            elif group == "cases":
                self._apply_to_cases(run)
            else:
                for entry in run:
                    self._attempt(self._apply_one, entry)

    def lose(self, position: str, reason: str) -> None:
        """Report that the store has lost something."""
        self.generation, self.must_checkpoint = new_generation(), True
        self.losses.append(reason)
        self._sources = self._sources or [Entry(position, {}, False, None)]
        self.cases.hold_none_back()
        self.cases.lost_entries = True
        self.rejections.appendleft(Rejection(position, reason, {}, lost_at=timestamp()))
        self.model.reject()

    def _attempt(self, apply: Callable[[Entry, bytes], None], entry: Entry) -> None:
        try:
            if entry.payload is None:
                self.lose(entry.position, "the data of this entry was removed from the store")
            elif isinstance(entry.payload, Batch):
                self._learn(entry.payload, [entry])
            else:
                apply(entry, entry.payload)
        except DogvaneError as error:
            self._set_aside(entry.position, str(error), entry.fields)

    def _apply_to_cases(self, run: Iterable[Entry]) -> None:
        def apply(entry: Entry, payload: bytes) -> None:
            if entry.has(PASSED):
                self.cases.hold_back(entry.note, False)
                return
            time = entry.seconds or self.learner.book.now
            erased = self.cases.apply(entry.kind or "", payload, entry.note, entry.position, time)
            self.must_checkpoint |= erased
            self.grew_unchecked |= entry.kind in (Kind.REFIT, Kind.REMOVE)
            if entry.kind == Kind.VERDICTS and entry.has(AHEAD):
                self.cases.hold_back(entry.note, True)

        for entry in run:
            self._sources = [entry]
            self._attempt(apply, entry)
        self.cases.finish()

    def _apply_one(self, entry: Entry, payload: bytes) -> None:
        self._sources = [entry]
        if entry.kind != Kind.BATCH and self.learner.base is not None:
            self.cases.pass_time(entry.seconds or self.learner.book.now)
        match entry.kind:
            case Kind.BATCH:
                self._learn(unpack_batch(payload), [entry])
            case Kind.LABELS:
                self._learn_former_labels(entry, payload)
            case Kind.PATCH:
                self.learner.patch(entries.decode(payload, Patch))
                # Samples that a pause has kept back may bring again what the patch removed.
                self.grew_unchecked = True
            case Kind.SNAPSHOT:
                self._take_snapshot(entries.decode(payload, SnapshotOrder), entry.offset)
            case Kind.RESTORE:
                self.model.rollback(snapshot := unpack_model(payload))
                self.must_checkpoint = True
                self.cases.make_base(self.model, snapshot.version)
            case Kind.IMPORT:
                self.model, self.saved_bytes = unpack_model(payload), len(payload)
                self.generation, self.must_checkpoint = new_generation(), True
                self.cases.make_base(self.model, self.model.version)
                self.cases.hold_none_back()
            case other:
                raise UnreadableModel(f"the entry is of an unknown kind, {quoted(other)}")

    def _take_snapshot(self, order: SnapshotOrder, offset: int) -> None:
        model = self.model
        model.mark()
        note = SnapshotNote(
            version=model.version,
            samples=model.samples,
            offset=offset,
            **msgspec.structs.asdict(order),
        )
        self.snapshots.append((order.tag, msgspec.json.encode(note), pack_model(model)))
        self.scheduled |= order.scheduled
        self.must_checkpoint = True

    def _learn_former_labels(self, entry: Entry, payload: bytes) -> None:
        """An entry that an earlier release wrote. Its note lists ids that are not to be learned."""
        skipped = entries.decode(entry.note or b"[]", set[str])
        labels = entries.decode(payload, list[LabelledPrediction])
        labels = [late for late in labels if late.held.id not in skipped]
        version = min(entries.version_of(entry.fields) or VERSION, VERSION)

        def learn(start: int, stop: int) -> None:
            some = labels[start:stop]
            batch = batch_of([late.sample() for late in some], version=version)
            self.learner.learn_samples(batch, [late.held.served for late in some])

        def refuse(index: int, reason: str) -> None:
            self._set_aside(entry.position, reason, {b"id": labels[index].held.id.encode()})

        learn_what_fits(0, len(labels), learn, refuse)

    def _learn_rows(self, run: Iterable[Entry]) -> None:
        """Learn the few samples of each of many entries together, which is far quicker."""
        samples: list[Sample] = []
        sources: list[Entry] = []

        def learn(start: int, stop: int) -> None:
            batch = batch_of(samples[start:stop])
            batch = self._with_derived(batch, sources[start:stop])
            # Nobody has checked a plain XADD, so its values must suit their features.
            grows = self.model.schema.check(batch) is not None
            self._learn(batch, sources[start:stop])
            self.grew_unchecked |= grows

        def refuse(index: int, reason: str) -> None:
            self._set_aside(sources[index].position, reason, sources[index].fields)

        start = 0
        for entry in run:
            try:
                found = entry.samples()
            except DogvaneError as error:
                learn_what_fits(start, len(samples), learn, refuse)
                self._set_aside(entry.position, _reason(error), entry.fields)
                start = len(samples)
            else:
                samples += found
                sources += [entry] * len(found)
        learn_what_fits(start, len(samples), learn, refuse)

    def _learn(self, batch: Batch, sources: Sequence[Entry]) -> None:
        self._sources = sources
        self.learner.learn_samples(batch)
        if sources[0].kind == Kind.BATCH and sources[0].note:
            self._count_paused_labels(batch, sources[0].note)

    def _with_derived(self, batch: Batch, sources: Sequence[Entry]) -> Batch:
        """An entry that the owner could not enrich is at fault, and fails here or in its check."""
        schema, found = self.model.schema, [one.derived for one in sources if one.derived]
        if len(found) == len(sources):
            return with_derived(batch, found[0][0].take(np.array([row for _, row in found])))
        if not gets_features(batch, schema):
            return batch
        return with_derived(batch, without_history(read_events(batch, schema)))

    def _count_paused_labels(self, batch: Batch, note: bytes) -> None:
        """Samples that came during a pause are in history already, but without their labels."""
        derived = Derived.unpacked(b64decode(note))
        labels, codes = verdicts_of(batch.labels, self.model.settings, len(batch))
        if len(derived) == len(batch):
            self._revise(derived, [None] * len(batch), [labels[code] for code in codes.tolist()])

    def _revise(self, derived: Derived, before: list[Verdict], after: list[Verdict]) -> None:
        self.revisions.pending.append(Revision(derived.keys_only(), before, after))

    def _erase(self, derived: Derived, before: list[Verdict], features: Batch) -> None:
        events = read_numbers(features, self.model.schema)
        self.revisions.pending.append(Revision(derived, before, [VOID] * len(before), events))

    def _teach(self, batch: Batch, tokens: Sequence[bytes] | None) -> None:
        """Learn rows, and give each alarm that they raise the time of its row's entry."""
        before, sources = self.model.version, self._sources
        if tokens is not None:
            self.grew_unchecked |= self.model.schema.check(batch, lenient=True) is not None
        self.learn(batch, tokens)
        alarms = self.model.alarms
        for place in reversed(range(len(alarms))):
            if (rows := alarms[place].version - before) <= 0:
                break
            source = sources[min(rows, len(sources)) - 1]
            alarms[place] = msgspec.structs.replace(alarms[place], time=source.time)

    def _set_case_aside(self, id_: str, label: Label | None) -> None:
        reason = f"the model cannot take the label {quoted(label)}, so this case teaches nothing"
        self._set_aside(self._sources[-1].position, reason, {b"id": id_.encode()})

    def _set_aside(self, position: str, reason: str, fields: Mapping[bytes, bytes]) -> None:
        if b"features" in fields and self.model.schema.ignored:
            fields = {
                **fields,
                b"features": _without_ignored(fields[b"features"], self.model.schema),
            }
        shown = {_text(key): _text(value) for key, value in list(fields.items())[:_SHOWN_FIELDS]}
        self.rejections.appendleft(Rejection(position, reason, shown))
        self.model.reject()


def _group_of(entry: Entry) -> str:
    """Neighbouring entries of one group are applied together."""
    if not entry.ours or (entry.kind == Kind.ROWS and entry.payload is not None):
        return "rows"
    return "cases" if entry.kind in CASE_KINDS else "other"


def learn_what_fits(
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
        learn_what_fits(start, middle, learn, refuse)
        learn_what_fits(middle, stop, learn, refuse)


def _reason(error: DogvaneError) -> str:
    if not isinstance(error, InvalidSample):
        return str(error)
    return ("" if error.feature is None else f"feature {quoted(error.feature)}: ") + error.reason


def _without_ignored(features: bytes, schema: Schema) -> bytes:
    try:
        if isinstance(msgspec.json.decode(features), dict | list):
            return json_without_ignored(features, schema)
    except DECODE_ERRORS:
        pass
    return b"(not shown, since they may hold an ignored feature)"


def _text(raw: bytes) -> str:
    text = raw[:_SHOWN_BYTES].decode(errors="backslashreplace")
    return text + "…" if len(raw) > _SHOWN_BYTES else text
