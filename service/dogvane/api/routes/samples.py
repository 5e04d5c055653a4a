"""The route that takes samples."""

from aiohttp import web
from msgspec import UNSET

from dogvane.api.access import Right
from dogvane.api.route import Call, Route, reply
from dogvane.api.routes.common import (
    NO_QUERY,
    SAMPLE_BODIES,
    Accepted,
    Waiting,
    is_long,
    is_small,
    once_learned,
)
from dogvane.errors import NotFound
from dogvane.features.schema import Schema
from dogvane.formats.bodies.decoder import decode_samples, decode_table, is_table, scan_at_once
from dogvane.formats.saved.batches import pack_batch
from dogvane.intake.samples import Outdated
from dogvane.journal.guarded import compute
from dogvane.samples.batch import Batch
from dogvane.samples.sample import Sample, batch_of
from dogvane.store.stream import Key

_QUICK_SCAN_BYTES = 1 << 19
"""About a millisecond. In a thread, the turns at the GIL would cost as much again."""


async def add_samples(call: Call[Waiting]) -> web.Response:
    """Add samples. They are accepted whole or refused whole; 202 means that they are durable."""
    key, wait, rows = call.key(), call.query.wait, None
    if is_small(call):
        rows = decode_samples(call.body, call.media_type, query=NO_QUERY, schema=None)
    if key is None and type(rows) is list:
        intake = call.replica.intake
        pooled = None if wait else call.replica.pool.offer(call.name, rows)
        if pooled is not None and (position := await pooled) is not None:
            notes = intake.notes_on(call.name, rows)
        else:
            stored, start = await intake.merger.add((call.name, wait), rows)
            position, notes = stored.position, [] if start else stored.notes
        accepted = Accepted(len(rows), position, notes or UNSET)
    elif rows is not None:
        accepted = await _store_alone(call, rows, key)
    else:
        predicting = call.replica.predicting.demand.high  # Then the loop is kept free for that.
        await call.replica.journal.shelf.let_catch_up(call.name, predicting=predicting)
        scanned = None if predicting else await _store_scanned(call, key)
        accepted = scanned or await _store_alone(call, None, key)
    return await once_learned(call, accepted) if wait else reply(accepted, 202)


async def _store_scanned(call: Call[Waiting], key: Key | None) -> Accepted | None:
    """A steady producer's batch needs no trip to a thread, and none to Redis for its types."""
    record = call.replica.journal.cached(call.name)
    if record is None or len(call.body) > _QUICK_SCAN_BYTES:
        return None
    batch = scan_at_once(call.body, call.media_type, call.request.query, record.schema)
    if batch is None:
        return None
    read_by = record if is_table(call.media_type) else None
    try:
        stored = await call.replica.intake.store(
            call.name, batch, pack_batch(batch), key, call.query.wait, read_by=read_by
        )
    except Outdated:
        return None
    return Accepted(len(batch), stored.position, stored.notes or UNSET)


async def _store_alone(
    call: Call[Waiting], decoded: list[Sample] | Batch | None, key: Key | None
) -> Accepted:
    replica, body, media_type, query = call.replica, call.body, call.media_type, call.request.query
    table = is_table(media_type)
    schema = await _known_schema(call) if table else None
    record = replica.journal.cached(call.name)
    most = max(call.api.config.max_features, record.limits.max_features if record else 0)

    def pack() -> tuple[Batch, bytes, list[str] | None]:
        rows, notes = (
            decode_table(body, media_type, query, schema, True) if table else (decoded, None)
        )
        rows = rows or decode_samples(
            body, media_type, query=query, schema=None, most_features=most
        )
        batch = rows if isinstance(rows, Batch) else batch_of(rows)
        return batch, pack_batch(batch), notes

    batch, payload, notes = await compute(pack, long=is_long(call))
    stored = await replica.intake.store(call.name, batch, payload, key, call.query.wait, notes)
    return Accepted(len(batch), stored.position, stored.notes or UNSET)


async def _known_schema(call: Call[Waiting]) -> Schema | None:
    """A table's cells are all text, so the types that the model knows decide how they are read."""
    try:
        return (await call.replica.journal.record(call.name)).schema
    except NotFound:
        return None


ROUTES = [
    Route(
        "POST",
        "/v1/models/{name}/samples",
        add_samples,
        Right.WRITE,
        {202: Accepted, 200: Accepted},
        Waiting,
        SAMPLE_BODIES,
        keyed=True,
    ),
]
