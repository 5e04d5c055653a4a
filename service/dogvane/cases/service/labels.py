"""Takes a request's labels: checks them all, then lets the store decide what becomes of each."""

import time
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import msgspec

from dogvane.cases.casebook import Verdict, default_of, plain_label
from dogvane.cases.service import entries
from dogvane.cases.service.index import stored_verdict
from dogvane.cases.service.writer import CaseWriter, NewCase, Recount
from dogvane.errors import InvalidSample
from dogvane.features.schema import Schema
from dogvane.formats.bodies.labels import LateLabel
from dogvane.formats.saved.entries import Kind
from dogvane.journal.guarded import compute
from dogvane.journal.journal import Maker, Record
from dogvane.samples.batch import Batch
from dogvane.samples.sample import Sample, batch_of
from dogvane.store import cases
from dogvane.store.cases import IDS_PER_CALL, Amend, Outcome, key_of
from dogvane.store.stream import Addition, Key, Receipt

_QUICK_LABELS = 256
_OUTCOMES = tuple(Outcome)
_AMEND = {None: Amend.UNLESS_REPLACED, True: Amend.ALWAYS, False: Amend.NEVER}


class Tally(msgspec.Struct):
    """What became of a request's labels."""

    accepted: int
    duplicate: list[str]
    unknown: list[str]
    corrected: list[str] = []
    held: int = 0


class Labelled(NamedTuple):
    tally: Tally
    position: str


async def take_labels(
    writer: CaseWriter, name: str, labels: Sequence[LateLabel], key: Key | None, awaited: bool
) -> Labelled:
    """A malformed label refuses them all. Otherwise each stands or falls alone."""
    carrying = any(one.features is not None for one in labels)
    if len(labels) <= IDS_PER_CALL and not carrying:
        receipt = await writer.append(name, _labelling(labels), key, awaited=awaited)
    else:
        repeated = await writer.journal.repeated(name, key)
        receipt = repeated or await _in_steps(writer, name, labels, key, awaited)
    return Labelled(_tally(labels, receipt.reply), receipt.position)


class LabellingSamples(NamedTuple):
    rows: set[int]
    position: str


async def label_known_cases(
    writer: CaseWriter, name: str, samples: Sequence[Sample], *, awaited: bool
) -> LabellingSamples:
    """Take each sample that has a kept case's id as its label, so that the event counts once."""
    rows = [row for row, one in enumerate(samples) if one.id is not None]
    numbers = await writer.find(name, [str(samples[row].id) for row in rows]) if rows else []
    if not (rows := list(compress(rows, numbers))):
        return LabellingSamples(set(), "")
    known = [samples[row] for row in rows]
    labels = [LateLabel(id=str(one.id), label=one.label, weight=one.weight) for one in known]
    taken = await take_labels(writer, name, labels, None, awaited)
    return LabellingSamples(set(rows), taken.position)


async def _in_steps(
    writer: CaseWriter, name: str, labels: Sequence[LateLabel], key: Key | None, awaited: bool
) -> Receipt:
    """If this is cut off, a repeat takes the rest, and finds the first ones to be duplicates."""
    schema = (await writer.journal.record(name)).schema.copy()
    await compute(lambda: _verdicts(labels, schema), long=len(labels) > _QUICK_LABELS)
    numbers = await writer.find(name, [str(one.id) for one in labels])
    carried: dict[str, tuple[int, LateLabel]] = {}
    for row, (one, number) in enumerate(zip(labels, numbers, strict=True)):
        if not number and one.features is not None and one.label is not None:
            carried.setdefault(str(one.id), (row, one))
    if carried:
        new, batch = await compute(lambda: _cases_of(carried, schema), long=len(carried) > 1)
        source = await writer.journal.history.look_up(name, batch, schema, time.time())
        try:
            await writer.open(name, new, source=source)
        except Recount:
            return await _in_steps(writer, name, labels, key, awaited)
    # A request's labels are learned in the order of their predictions, even across entries.
    order = sorted(range(len(labels)), key=lambda row: (not numbers[row], numbers[row]))
    outcomes = bytearray(len(labels))
    for start in range(0, len(order), IDS_PER_CALL):
        rows = order[start : start + IDS_PER_CALL]
        part = await writer.append(name, _labelling([labels[r] for r in rows]), awaited=awaited)
        for row, outcome in zip(rows, part.reply, strict=True):
            # A label that brings its features is learned at once, and so is never held.
            outcomes[row] = outcome if numbers[row] else ord(chr(outcome).lower())

    async def conclude(_: Record) -> Addition:
        return Addition(reply=bytes(outcomes))

    return await writer.append(name, conclude, key)


async def take_together(
    writer: CaseWriter, name: str, requests: Sequence[Sequence[LateLabel]], awaited: bool
) -> list[Labelled]:
    """Take the labels of several requests in one step. None may bring features."""
    labels = [one for request in requests for one in request]
    position, outcomes, _ = await writer.append(name, _labelling(labels), awaited=awaited)
    taken, start = [], 0
    for request in requests:
        taken.append(Labelled(_tally(request, outcomes[start : start + len(request)]), position))
        start += len(request)
    return taken


def _labelling(labels: Sequence[LateLabel]) -> Maker:
    def addition(schema: Schema) -> Addition:
        settings, verdicts = schema.settings, _verdicts(labels, schema)
        given = [
            (key_of(str(one.id)), stored_verdict(verdict.label, verdict.void), _AMEND[one.amend])
            for one, verdict in zip(labels, verdicts, strict=True)
        ]
        default = b"" if (label := default_of(settings)) is None else stored_verdict(label)
        script = cases.labelling(given, default, settings.label_order == "prediction")
        return Addition(Kind.VERDICTS, entries.encode(verdicts), script=script)

    async def make(record: Record) -> Addition:
        if len(labels) <= _QUICK_LABELS:
            return addition(record.schema)
        schema = record.schema.copy()  # The record may grow while the thread reads it.
        return await compute(lambda: addition(schema), long=True)

    return make


def _verdicts(labels: Sequence[LateLabel], schema: Schema) -> list[Verdict]:
    """Raises InvalidSample for a label that the model cannot take."""
    verdicts, new_classes = [], dict[int | str, int]()
    # The type is part of the key, since 1 and True can be the names of different classes.
    plain: dict[tuple[type, object], int | str] = {}
    for row, one in enumerate(labels):
        label = plain.get(key := (type(one.label), one.label))
        if label is None and one.label is not None and one.label is not msgspec.UNSET:
            label = plain[key] = plain_label(schema.settings, one.label, row)
            if schema.class_of(label, row) is None:
                new_classes.setdefault(label, row)
        verdicts.append(Verdict(label, one.weight, one.void, one.time))
    if new_classes:
        samples = [Sample({}, label) for label in new_classes]
        _check(schema, samples, list(new_classes.values()), labels=True)
    return verdicts


def _cases_of(
    carried: dict[str, tuple[int, LateLabel]], schema: Schema
) -> tuple[list[NewCase], Batch]:
    samples = [Sample(one.features or {}) for _, one in carried.values()]
    batch = _check(schema, samples, [row for row, _ in carried.values()], labels=False)
    texts = ((id_, msgspec.json.encode(one.features)) for id_, (_, one) in carried.items())
    return [NewCase(id_, text, row=row) for row, (id_, text) in enumerate(texts)], batch


def _check(schema: Schema, samples: list[Sample], rows: list[int], *, labels: bool) -> Batch:
    """An error names the sample by its row in the request."""
    try:
        schema.check(batch := batch_of(samples, labels))
        return batch
    except InvalidSample as error:
        raise InvalidSample(error.reason, rows[error.row], error.feature) from None


def _tally(labels: Sequence[LateLabel], reply: bytes) -> Tally:
    if reply.startswith(b"{"):  # The reply to an idempotency key that an earlier release kept.
        return msgspec.json.decode(reply, type=Tally)
    outcomes = reply.decode()
    lists: dict[str, list[str]] = {outcome: [] for outcome in _OUTCOMES}
    for one, outcome in zip(labels, outcomes.lower(), strict=True):
        lists[outcome].append(str(one.id))
    corrected, held = lists[Outcome.CORRECTED], sum(map(str.isupper, outcomes))
    accepted = len(lists[Outcome.ACCEPTED]) + len(corrected)
    return Tally(accepted, lists[Outcome.DUPLICATE], lists[Outcome.UNKNOWN], corrected, held)
