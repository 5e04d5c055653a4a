"""Routes that take samples and labels, and give predictions."""

from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from dogvane.api.access import Right, require
from dogvane.api.routing import Call, Route, reply
from dogvane.core.batch import Batch
from dogvane.core.report import Prediction
from dogvane.core.samples import Sample, batch_of
from dogvane.core.schema import Schema
from dogvane.errors import NotFound
from dogvane.formats.blocks import is_block
from dogvane.formats.bodies import (
    CSV,
    JSON,
    MSGPACK,
    NDJSON,
    LateLabel,
    decode_labels,
    decode_queries,
    decode_samples,
)
from dogvane.formats.packed import pack_batch
from dogvane.formats.state import State
from dogvane.learner.guarded import SMALL_BYTES, compute
from dogvane.replica import late

Timeout = Annotated[float, Meta(ge=0, le=3600, description="Seconds to wait at most.")]

_MERGED_BYTES = 4096
_QUICK_BLOCK_BYTES = 1 << 21
"""A block is only checked and copied, which takes less time than a trip to a thread."""


class Waiting(msgspec.Struct, frozen=True):
    wait: Annotated[bool, Meta(description="Answer once it is learned, with the state.")] = False
    timeout: Timeout = 30


class Asking(msgspec.Struct, frozen=True):
    explain: Annotated[bool, Meta(description="Add the largest contributions.")] = False
    min_version: Annotated[int, Meta(ge=0, description="Wait for this version.")] = 0
    timeout: Timeout = 30


class Accepted(msgspec.Struct, gc=False):
    accepted: int
    position: str
    state: State | UnsetType = UNSET


class LabelsAccepted(msgspec.Struct):
    accepted: int
    duplicate: list[str]
    unknown: list[str]
    position: str
    state: State | UnsetType = UNSET


async def add_samples(call: Call[Waiting]) -> web.Response:
    """Add samples. They are accepted whole or refused whole; 202 means that they are durable."""
    name, body, media_type, wait = call.name, call.body, call.media_type, call.query.wait
    intake, key = call.replica.intake, call.key()
    schema = await _schema_for_table(call) if "text/" in media_type or "csv" in media_type else None

    def decode() -> list[Sample] | Batch:
        return decode_samples(body, media_type, query=call.request.query, schema=schema)

    def pack(decoded: list[Sample] | Batch) -> tuple[Batch, bytes]:
        batch = decoded if isinstance(decoded, Batch) else batch_of(decoded)
        return batch, pack_batch(batch)

    small = len(body) <= _MERGED_BYTES and "csv" not in media_type
    decoded = decode() if small else None
    if isinstance(decoded, list) and key is None:
        accepted = Accepted(len(decoded), await intake.merge(name, decoded, wait))
    else:
        batch, payload = await compute(lambda: pack(decoded or decode()), long=_is_long(call))
        accepted = Accepted(len(batch), await intake.store(name, batch, payload, key, wait))
    return await _once_learned(call, accepted) if wait else reply(accepted, 202)


async def add_labels(call: Call[Waiting]) -> web.Response:
    """Label predictions that were made with an id. The first label of each wins."""
    labels = await compute(lambda: decode_labels(call.body, call.media_type), long=_is_long(call))
    journal, wait = call.replica.journal, call.query.wait
    tally, receipt = await late.label(journal, call.name, labels, call.key(), wait)
    accepted = LabelsAccepted(tally.accepted, tally.duplicate, tally.unknown, receipt.position)
    return await _once_learned(call, accepted) if wait else reply(accepted, 202)


async def predict(call: Call[Asking]) -> web.Response:
    """Predict one row or a list. One with an id is kept for its label, which needs write access."""
    query, long = call.query, len(call.body) > SMALL_BYTES
    found = await call.replica.model(call.name, query.min_version, query.timeout)

    def decode() -> tuple[list[Sample], Batch, bool]:
        rows, single = decode_queries(
            call.body, call.media_type, query=call.request.query, schema=found.model.schema
        )
        if isinstance(rows, Batch):
            return [], rows, single
        return rows, batch_of(rows, labelled=False), single

    samples, batch, single = await compute(decode, long=long)
    if any(sample.id is not None for sample in samples):
        require(Right.WRITE, call.right)
        predictions, served = await found.use(lambda m: m.serve(batch, query.explain), long=long)
        await late.hold(call.replica.journal, call.name, samples, predictions, served)
    else:
        predictions = await found.use(lambda model: model.predict(batch, query.explain), long=long)
    return reply(predictions[0] if single else predictions)


def _is_long(call: Call[Any]) -> bool:
    block = "msgpack" in call.media_type and is_block(call.body)
    return len(call.body) > (_QUICK_BLOCK_BYTES if block else SMALL_BYTES)


async def _schema_for_table(call: Call[Waiting]) -> Schema | None:
    """A table's cells are all text, so the types that the model knows decide how they are read."""
    try:
        return (await call.replica.journal.record(call.name)).schema
    except NotFound:
        return None


async def _once_learned(call: Call[Waiting], accepted: Accepted | LabelsAccepted) -> web.Response:
    state = await call.replica.learned(call.name, accepted.position, call.query.timeout)
    accepted.state = state or UNSET
    return reply(accepted, 200 if state else 202)


_SAMPLES = {JSON: Sample | list[Sample], NDJSON: str, CSV: str, MSGPACK: bytes}
_LABELS = {JSON: LateLabel | list[LateLabel], NDJSON: str, MSGPACK: bytes}
ROUTES = [
    Route(
        "POST",
        "/v1/models/{name}/samples",
        add_samples,
        Right.WRITE,
        {202: Accepted, 200: Accepted},
        Waiting,
        _SAMPLES,
        keyed=True,
    ),
    Route(
        "POST",
        "/v1/models/{name}/predict",
        predict,
        Right.READ,
        {200: Prediction | list[Prediction]},
        Asking,
        _SAMPLES,
    ),
    Route(
        "POST",
        "/v1/models/{name}/labels",
        add_labels,
        Right.WRITE,
        {202: LabelsAccepted, 200: LabelsAccepted},
        Waiting,
        _LABELS,
        keyed=True,
    ),
]
