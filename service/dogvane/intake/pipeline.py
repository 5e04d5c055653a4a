"""The steps from a request's body to a durable stream entry: decode, merge, check, append."""

import time
from base64 import b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, cast

import msgspec
import numpy as np

from dogvane.cases.service.labels import label_known_cases
from dogvane.cases.service.writer import CaseWriter
from dogvane.errors import NotFound
from dogvane.features.date_columns import date_columns, with_iso_dates
from dogvane.features.fields import split_ahead
from dogvane.features.ignored import batch_without_ignored
from dogvane.features.notes import FEWEST_UNIQUE, Newcomers, guesses, sprawl
from dogvane.features.schema import Growth, Schema, settings_for
from dogvane.formats.bodies.blocks import is_block
from dogvane.formats.bodies.decoder import SMALL_BODY_BYTES, decode_rows, is_table, scan_rows
from dogvane.formats.bodies.rows import Body, Rows
from dogvane.formats.saved import entries
from dogvane.formats.saved.batches import pack_batch
from dogvane.formats.saved.entries import Kind
from dogvane.history.derived import with_derived
from dogvane.history.enrichment import Enrichment, derived_of, verdicts_of
from dogvane.intake.merger import Merger
from dogvane.intake.pool import Pool
from dogvane.journal.guarded import SMALL_BYTES, Demand, compute
from dogvane.journal.journal import Record, change_of
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.batch import Batch, Cells, Dense, is_heavy
from dogvane.samples.labels import Label
from dogvane.samples.rows import reordered
from dogvane.samples.sample import Sample
from dogvane.store.calls import Missing, Stale
from dogvane.store.history import Change
from dogvane.store.pooled import PooledAppender
from dogvane.store.stream import Addition, Key

_QUICK_SCAN_BYTES = 1 << 19
"""Scanning this much JSON takes about a millisecond. Handing it to a thread would double that."""
_QUICK_BLOCK_BYTES = 1 << 21
"""A block is only checked and copied, which up to this size is quicker than a trip to a thread."""
_QUICK_ENRICHED_ROWS = 1024
_SPLIT_AHEAD_BYTES = range(1 << 15, 1 << 22)
"""A smaller batch gains nothing, and the terms of a larger one would take too much memory."""
_MOST_WATCHED = 1024
"""The limit on new features that are watched, over all models. The oldest are dropped first."""


class _OutdatedError(Exception):
    """A table was read by the types of a model that has since been changed or replaced."""

    def __init__(self, body: Body) -> None:
        self.body = body


class Stored(NamedTuple):
    position: str
    notes: list[str]
    """Advice for the sender, such as that a new feature looks like an id."""


def is_slow(body: Body) -> bool:
    """Whether decoding it would hold the event loop up."""
    if is_table(body.media_type):
        return True
    block = "msgpack" in body.media_type and is_block(body.data)
    return len(body.data) > (_QUICK_BLOCK_BYTES if block else SMALL_BYTES)


class Intake:
    def __init__(
        self,
        cases: CaseWriter,
        pooled: PooledAppender,
        create: Callable[[str, Model], Awaitable[bool]],
        predictions: Demand,
    ) -> None:
        """`create` makes a model. While `predictions` are in demand, large bodies give way."""
        self._cases = cases
        self._journal = journal = cases.journal
        self._create = create
        self._predictions = predictions
        self._pool = Pool(journal, pooled)
        self._merger = Merger[tuple[str, bool], Rows, Stored](self._append_merged)
        self._newcomers: dict[str, Newcomers] = {}
        """New features that may turn out to be ids, by model name. Only the replica that added
        a feature to the record watches it, so each note is given once."""

    async def decode(self, name: str, body: Body, predictor: Model | None = None) -> Rows:
        """Decode samples for the model `name`, or rows for the model `predictor` to score."""
        rows = await self._decoded(name, body, predictor)
        if rows.laid_out is not None and date_columns(rows.laid_out.features):
            schema = predictor.schema if predictor else await self._newest_schema(name)
            rows.laid_out = await compute(partial(with_iso_dates, rows.batch, schema), long=True)
        return rows

    async def _decoded(self, name: str, body: Body, predictor: Model | None) -> Rows:
        labelled, table = predictor is None, is_table(body.media_type)
        if len(body.data) <= SMALL_BODY_BYTES and not table:
            return decode_rows(body, labelled=labelled)
        predicting = self._predictions.high
        if labelled:
            await self._journal.shelf.let_catch_up(name, predicting=predicting)
        record = self._journal.cached(name)
        schema = predictor.schema if predictor else record.schema if record else None
        quick = len(body.data) <= _QUICK_SCAN_BYTES and not predicting
        if quick and (rows := scan_rows(body, labelled, schema, on_loop=True)):
            rows.read_from = (body, schema) if table and schema else None
            return rows
        if table and labelled:
            schema = await self._newest_schema(name)
        most = max(self._journal.config.max_features, schema.limits.max_features if schema else 0)
        decode = partial(decode_rows, body, labelled=labelled, schema=schema, most_features=most)
        rows = await compute(decode, long=(slow := is_slow(body)))
        rows.slow = slow and (predicting or len(body.data) > _QUICK_SCAN_BYTES)
        return rows

    async def append(self, name: str, rows: Rows, key: Key | None, awaited: bool) -> Stored:
        """Check samples and store them durably, all or none.

        A small request without an idempotency key shares the work with those that came with it.
        `awaited` says that the sender waits until the samples are learned.
        """
        if (record := await self._record_with_entities(name, rows)) is not None:
            rows, labelled_at = await self._label_cases(name, record, rows, awaited)
            if not len(rows):
                return Stored(labelled_at, [])
        if key is not None or rows.laid_out is not None:
            try:
                return await self._append(name, rows, key, awaited)
            except _OutdatedError as error:
                return await self.append(name, await self.decode(name, error.body), key, awaited)
        pooled = None if awaited else self._pool.offer(name, rows)
        if pooled is not None and (position := await pooled) is not None:
            return Stored(position, self._watch(name, rows))
        return await self._merger.add((name, awaited), rows)

    async def _record_with_entities(self, name: str, rows: Rows) -> Record | None:
        """The model's record, if it has entities and some of the rows have ids."""
        record = self._journal.cached(name)
        if (record is not None and not record.settings.entities) or not rows.has_ids:
            return None
        with suppress(NotFound):
            record = record or await self._journal.record(name)
        return record if record is not None and record.settings.entities else None

    async def _label_cases(
        self, name: str, record: Record, rows: Rows, awaited: bool
    ) -> tuple[Rows, str]:
        """Samples of kept cases label those. Gives the other rows, and the labels' position."""
        batch = rows.batch
        await _check(record.schema, batch)
        labels, codes = verdicts_of(batch.labels, record.settings, len(batch))
        weights, sent = batch.weights, rows.with_ids(record.schema)
        samples = [
            Sample(
                {},
                cast(Label, labels[codes[one.row]]),
                id=one.id,
                weight=1.0 if weights is None else float(weights[one.row]),
            )
            for one in sent
        ]
        taken = await label_known_cases(self._cases, name, samples, awaited=awaited)
        if not taken.rows:
            return rows, ""
        others = np.setdiff1d(np.arange(len(batch)), [sent[at].row for at in taken.rows])
        return Rows(True, laid_out=reordered(batch, others), notes=rows.notes), taken.position

    async def _append_merged(self, key: tuple[str, bool], parts: list[Rows]) -> list[Stored]:
        name, awaited = key
        stored = await self._append(name, Rows.merged(parts), None, awaited)
        return [stored, *[Stored(stored.position, [])] * (len(parts) - 1)]

    async def _append(self, name: str, rows: Rows, key: Key | None, awaited: bool) -> Stored:
        long = rows.slow or is_heavy(rows.batch)
        new_features: Newcomers | None = None
        cached = self._journal.cached(name) is not None

        async def checked(record: Record) -> Addition:
            nonlocal new_features, cached
            was_cached, cached = cached, False
            if rows.read_from and rows.read_from[1] is not record.schema:
                raise _OutdatedError(rows.read_from[0])
            notes: list[str] = []
            batch = rows.batch
            history, note, settings = None, None, record.settings
            if settings.derives:
                batch, history, note = await self._enriched(name, batch, record.schema)
            growth, new_features = await _check(record.schema, batch), None
            if growth and was_cached:
                raise Stale  # What it adds must be checked against the newest record anyway.
            if growth and growth.fields:
                explain = partial(_notes_on_growth, growth, record.schema, rows)
                notes, new_features = await compute(
                    explain, long=long or len(batch) >= FEWEST_UNIQUE
                )
            # The notes are stored, so that a request that is sent again gets the same reply.
            reply = msgspec.json.encode(notes) if notes else b""
            batch, payload = await compute(partial(_packed, batch, record.schema), long=long)
            if not growth and len(payload) in _SPLIT_AHEAD_BYTES and self._may_work_ahead(name):
                await compute(partial(_split_ahead, batch, record.schema), long=long)
            change = change_of(growth)
            return Addition(
                Kind.BATCH,
                payload,
                change=change,
                reply=reply,
                note=note,
                history=history,
                batch=batch,
            )

        try:
            receipt = await self._journal.append(name, checked, key, awaited=awaited)
        except Missing:
            if rows.read_from:
                raise _OutdatedError(rows.read_from[0]) from None
            if not self._journal.config.auto_create:
                raise
            limits = self._journal.config.limits
            model = Model(parse_settings(settings_for(rows.batch), limits), limits)
            await _check(model.schema, rows.batch)  # A request that is refused creates nothing.
            await self._create(name, model)
            receipt = await self._journal.append(name, checked, key, awaited=awaited)
        notes = entries.decode(receipt.reply, list[str]) if receipt.reply else []
        if not receipt.repeated:
            notes += self._watch(name, rows, new_features)
        return Stored(receipt.position, notes)

    def _may_work_ahead(self, name: str) -> bool:
        """A model learns on one core, so others help it, unless predictions need them."""
        return self._journal.shelf.is_short(name) and not self._predictions.high

    async def _enriched(
        self, name: str, batch: Batch, schema: Schema
    ) -> tuple[Batch, Change | None, str | None]:
        """The batch with its derived features, what it adds to history, and the entry's note.

        A paused model's labels must not count yet. The note lets the owner add them later.
        """
        shared, settings = self._journal.history, schema.settings
        if settings.entities:
            await _check(schema, batch)  # History needs labels that are sound.
        seen = Batch(batch.features) if settings.paused else batch
        made = await shared.look_up(name, seen, schema, time.time())

        def finish() -> tuple[Batch, Change | None, str | None]:
            enriched = with_derived(batch, derived_of(made))
            if not isinstance(made, Enrichment):
                return enriched, None, None
            note = (
                b64encode(made.derived.keys_only().packed()).decode() if settings.paused else None
            )
            return enriched, shared.adding(made.addition(), settings), note

        return await compute(finish, long=len(batch) > _QUICK_ENRICHED_ROWS)

    async def _newest_schema(self, name: str) -> Schema | None:
        """A table's cells are all text, so the types that the model knows say how to read them."""
        try:
            return (await self._journal.record(name)).schema
        except NotFound:
            return None

    def _watch(self, name: str, rows: Rows, new: Newcomers | None = None) -> list[str]:
        """Show stored rows to the features that are being watched, and start watching `new`."""
        if not new and name not in self._newcomers:
            return []
        known = self._newcomers.pop(name, None) or Newcomers(Growth())
        # A feature that is new again belongs to a new model of the same name.
        for feature in new.watched if new else ():
            known.watched.pop(feature, None)
        notes = known.observe(rows.batch)
        if new:
            known.watched |= new.watched
        if known.watched:
            self._newcomers[name] = known
        while new and sum(len(one.watched) for one in self._newcomers.values()) > _MOST_WATCHED:
            del self._newcomers[next(iter(self._newcomers))]
        return notes


async def _check(schema: Schema, batch: Batch) -> Growth | None:
    if not is_heavy(batch):
        return schema.check(batch)
    # The thread gets a copy, since the record may grow meanwhile.
    return await compute(partial(schema.copy().check, batch), long=True)


def _packed(batch: Batch, schema: Schema) -> tuple[Batch, bytes]:
    batch = batch_without_ignored(batch, schema)
    return batch, pack_batch(batch)


def _split_ahead(batch: Batch, schema: Schema) -> None:
    if isinstance(batch.features, Cells) and not is_heavy(batch):
        split_ahead(batch.features, schema)


def _notes_on_growth(
    growth: Growth, schema: Schema, rows: Rows
) -> tuple[list[str], Newcomers | None]:
    """What to tell the sender about new features now, and those that must be watched for longer."""
    batch, notes = rows.batch, guesses(growth, schema)
    if rows.notes and len(batch) >= FEWEST_UNIQUE:
        return [*notes, *rows.notes], None
    values = batch.features
    # Features given by position are never taken for ids.
    named = values.names is not None if isinstance(values, Dense) else values.widths.min() < 0
    watched = Newcomers(growth if named else Growth(), schema.settings.implied_types)
    return notes + sprawl(growth, schema, batch) + watched.observe(batch), watched
