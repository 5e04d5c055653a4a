"""Late labels: keeping predictions by their ids, and learning each once when its label comes."""

import contextlib
from collections.abc import Sequence

import msgspec

from dogvane.errors import InvalidSample, StoreUnavailable, quoted
from dogvane.model.report import Prediction
from dogvane.owner.journal import Journal, Record, change_of
from dogvane.samples.building import Sample, batch_of
from dogvane.store.appending import Addition, Key, Receipt
from dogvane.stored import entries
from dogvane.stored.entries import FORMAT, Held, Kind, Labelled
from dogvane.wire.bodies import LateLabel

_IDS_PER_CALL = 1000
"""Redis serves nobody else while a script runs."""


class Tally(msgspec.Struct):
    accepted: int
    duplicate: list[str]
    unknown: list[str]


async def hold(
    journal: Journal,
    name: str,
    samples: Sequence[Sample],
    predictions: list[Prediction],
    served: Sequence[bytes],
) -> None:
    """Keep the predictions that have an id, and put the first in the place of a repeated one."""
    encode = msgspec.json.encode
    rows, items = [], []
    for row, (sample, prediction) in enumerate(zip(samples, predictions, strict=True)):
        if sample.id is not None:
            prediction.id, prediction.stored = str(sample.id), False
            held = Held(FORMAT, prediction.id, sample.features, served[row])
            rows.append(row)
            items.append((prediction.id, encode(prediction), encode(held)))
    with contextlib.suppress(StoreUnavailable):
        for start in range(0, len(rows), _IDS_PER_CALL):
            some = slice(start, start + _IDS_PER_CALL)
            outcomes = await journal.appender.hold(name, items[some])
            for row, outcome in zip(rows[some], outcomes, strict=True):
                if isinstance(outcome, bytes):
                    predictions[row] = entries.decode(outcome, Prediction)
                predictions[row].stored = outcome != 0
    journal.on_append(name, False)


async def label(
    journal: Journal, name: str, labels: Sequence[LateLabel], key: Key | None, awaited: bool
) -> tuple[Tally, Receipt]:
    async def make(record: Record) -> Addition:
        return await _addition(journal, name, labels, record)

    receipt = await journal.append(name, make, key, awaited=awaited)
    return entries.decode(receipt.reply, Tally), receipt


async def _addition(
    journal: Journal, name: str, labels: Sequence[LateLabel], record: Record
) -> Addition:
    ids = [str(late.id) for late in labels]
    for row, late in enumerate(labels):
        record.schema.class_of(late.label, row)
    known = [
        one
        for start in range(0, len(ids), _IDS_PER_CALL)
        for one in await journal.appender.recall(name, ids[start : start + _IDS_PER_CALL])
    ]
    tally, taken = Tally(0, [], []), set()
    waiting: list[tuple[float, int, Held]] = []
    carried: list[tuple[int, Held]] = []
    for row, (late, one) in enumerate(zip(labels, known, strict=True)):
        if one.labelled or one.id in taken:
            tally.duplicate.append(one.id)
            continue
        if one.held is not None:
            waiting.append((one.since_us, row, entries.decode(one.held, Held)))
        elif late.features is not None:
            carried.append((row, Held(FORMAT, one.id, late.features)))
        else:
            tally.unknown.append(one.id)
            continue
        taken.add(one.id)
    chosen = [(row, held) for _, row, held in sorted(waiting, key=lambda w: w[0])] + carried
    tally.accepted = len(chosen)
    addition = Addition(
        reply=msgspec.json.encode(tally),
        waiting_ids=[held.id for _, held in chosen[: len(waiting)]],
        unknown_ids=[held.id for _, held in carried],
        ttl_seconds=record.settings.label_ttl_seconds,
    )
    if chosen:
        learned = [Labelled(held, labels[row].label, labels[row].weight) for row, held in chosen]
        try:
            batch = batch_of([Sample(one.held.features, one.label, one.weight) for one in learned])
            addition.change = change_of(record.schema.check(batch))
        except InvalidSample as error:
            row, held = chosen[error.row]
            raise InvalidSample(
                f"{error.reason} (id {quoted(held.id)})", row, error.feature
            ) from None
        addition.kind, addition.payload = Kind.LABELS, msgspec.json.encode(learned)
    return addition
