"""Late labels: keeping predictions by their ids, and learning each once when its label comes."""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from dogvane.cases.deadlines import settle
from dogvane.errors import InvalidSample, Overloaded, StoreUnavailable, quoted
from dogvane.features.schema import Growth, Schema
from dogvane.formats.bodies.decoder import LateLabel
from dogvane.formats.saved import entries
from dogvane.formats.saved.entries import FORMAT, Held, Kind, Labelled, Verdict
from dogvane.formats.saved.predictions import Packer
from dogvane.journal.guarded import SMALL_BYTES, compute
from dogvane.journal.journal import Journal, Record, change_of
from dogvane.model.shapes import Prediction
from dogvane.samples.sample import Sample, batch_of
from dogvane.store.stream import Addition, Key, Receipt
from dogvane.store.waiting import IDS_PER_CALL, Intent, Kept, Standing, WaitingRoom

LABELS_PER_SCRIPT = 10_000
"""More would hold Redis up for so long that other models would be refused."""


class Tally(msgspec.Struct, omit_defaults=True):
    """What became of a request's labels. The store adds the last two."""

    accepted: int
    duplicate: list[str]
    unknown: list[str]
    held: int = 0
    fallen: dict[str, Standing] = {}
    """Ids that were looked up as accepted, and how they stood when the labels came to be stored."""


class _Choice(NamedTuple):
    row: int
    kept: Kept
    intent: Intent
    labelled: Labelled


async def hold(
    journal: Journal,
    name: str,
    samples: Sequence[Sample],
    predictions: list[Prediction],
    served: Sequence[bytes],
) -> None:
    """Keep the predictions that have an id, and put the first in the place of a repeated one."""
    ids = [(row, str(sample.id)) for row, sample in enumerate(samples) if sample.id is not None]
    outcomes: list[Prediction | bool] = []
    try:
        for start in range(0, len(ids), IDS_PER_CALL):
            packer = Packer()
            packed = [
                (id_, packer.pack(predictions[row], samples[row].features, served[row]))
                for row, id_ in ids[start : start + IDS_PER_CALL]
            ]
            outcomes += await journal.waiting.hold(name, packed, packer.shapes)
    except StoreUnavailable:
        journal.waiting.count_unstored(name, missed := len(ids) - len(outcomes))
        outcomes += [False] * missed
    for (row, id_), outcome in zip(ids, outcomes, strict=True):
        if isinstance(outcome, Prediction):
            predictions[row] = outcome
        predictions[row].id, predictions[row].stored = id_, outcome is not False
    journal.on_append(name, False)


async def label(
    journal: Journal, name: str, labels: Sequence[LateLabel], key: Key | None, awaited: bool
) -> tuple[Tally, str]:
    """Also gives the stream's position once they are taken."""

    async def make(record: Record) -> Addition:
        known = await journal.waiting.recall(name, [str(late.id) for late in labels])
        size = sum(len(one.value) + len(one.id) for one in known)
        carried = any(late.features is not None for late in labels)
        long = size > SMALL_BYTES or (carried and len(labels) > 1)
        schema = record.schema.copy() if long else record.schema
        return await compute(
            lambda: _addition(journal.waiting, schema, *_choose(labels, known, schema)), long=long
        )

    if len(labels) <= LABELS_PER_SCRIPT:
        receipt = await journal.append(name, make, key, awaited=awaited)
    else:
        receipt = await journal.repeated(name, key) or await _in_parts(journal, name, labels, key)
    tally = entries.decode(receipt.reply, Tally)
    for id_, standing in sorted(tally.fallen.items()):
        first_won = standing in (Standing.HELD, Standing.LABELLED)
        (tally.duplicate if first_won else tally.unknown).append(id_)
    tally.accepted -= len(tally.fallen)
    return tally, receipt.position


async def release(journal: Journal, name: str, labels: int, position: str) -> str:
    """Do now what the owner would do soon for so many labels whose turn has come.

    Gives the position at which they are learned.
    """
    with contextlib.suppress(Overloaded):
        for _ in range(labels // IDS_PER_CALL + 3):
            count, position = await settle(journal, name, awaited=True)
            if not count:
                break
    return position


async def _in_parts(
    journal: Journal, name: str, labels: Sequence[LateLabel], key: Key | None
) -> Receipt:
    """Checked whole, and stored in order. If it is cut off, a repeat finds some duplicates."""
    schema = (await journal.record(name)).schema.copy()
    known = await journal.waiting.recall(name, [str(late.id) for late in labels])
    tally, choices = await asyncio.to_thread(_choose, labels, known, schema)
    await asyncio.to_thread(_growth, schema, choices)

    async def store(part: list[_Choice], record: Record) -> Addition:
        room, now = journal.waiting, record.schema.copy()
        return await asyncio.to_thread(_addition, room, now, Tally(0, [], []), part)

    async def conclude(_: Record) -> Addition:
        return Addition(reply=msgspec.json.encode(tally))

    for start in range(0, len(choices), LABELS_PER_SCRIPT):
        part = choices[start : start + LABELS_PER_SCRIPT]
        receipt = await journal.append(name, partial(store, part))
        outcome = entries.decode(receipt.reply, Tally)
        tally.held, tally.fallen = tally.held + outcome.held, tally.fallen | outcome.fallen
        if schema.settings.label_order == "prediction":
            # Or the next part would be counted as held behind this one.
            await release(journal, name, len(part) - outcome.held, receipt.position)
    return await journal.append(name, conclude, key)


def _choose(
    labels: Sequence[LateLabel], known: list[Kept], schema: Schema
) -> tuple[Tally, list[_Choice]]:
    """The labels to take, in the order of their predictions. Those without one come last."""
    tally = Tally(0, [], [])
    chosen: dict[str, _Choice] = {}
    for row, (late, one) in enumerate(zip(labels, known, strict=True)):
        schema.class_of(late.label, row)
        if (intent := _intent(late, one, schema)) is None or one.id in chosen:
            tally.duplicate.append(one.id)
            if intent is None or not late.amend:
                continue
        prediction = one.prediction()
        if prediction is None and late.features is not None:
            prediction = Held(FORMAT, one.id, late.features)
        if prediction is not None:
            labelled = Labelled(prediction, late.label, late.weight)
            chosen[one.id] = _Choice(row, one, intent, labelled)
        elif one.id not in chosen:
            tally.unknown.append(one.id)
    tally.accepted = len(chosen)
    return tally, sorted(chosen.values(), key=lambda one: (not one.kept.value, one.kept.place))


def _addition(room: WaitingRoom, schema: Schema, tally: Tally, choices: list[_Choice]) -> Addition:
    held, learned, orders = [], [], []
    for one in choices:
        if one.intent in (Intent.HOLD, Intent.AMEND):
            held.append(one)
            detail = msgspec.json.encode(Verdict(one.labelled.label, one.labelled.weight))
        else:
            learned.append(one)
            detail = one.kept.seen
        orders.append((one.kept.id, one.intent, detail))
    # A held label may yet be amended, so it adds nothing to the record until it is learned.
    _growth(schema, held)
    addition = Addition(
        change=change_of(_growth(schema, learned)),
        reply=msgspec.json.encode(tally),
        script=room.labelling(orders, schema.settings),
    )
    if learned:
        addition.kind = Kind.LABELS
        addition.payload = msgspec.json.encode([one.labelled for one in learned])
    return addition


def _intent(late: LateLabel, one: Kept, schema: Schema) -> Intent | None:
    """None for a duplicate."""
    match one.standing:
        case Standing.LABELLED:
            return None
        case Standing.HELD:
            return Intent.AMEND if late.amend else None
        case Standing.WAITING if schema.settings.label_order == "prediction":
            return Intent.AMEND if late.amend else Intent.HOLD
        case Standing.WAITING if late.features is None:
            return Intent.LEARN
    return Intent.CARRY


def _growth(schema: Schema, choices: list[_Choice]) -> Growth | None:
    if not choices:
        return None
    try:
        return schema.check(batch_of([one.labelled.sample() for one in choices]))
    except InvalidSample as error:
        one = choices[error.row]
        reason = f"{error.reason} (id {quoted(one.kept.id)})"
        raise InvalidSample(reason, one.row, error.feature) from None
