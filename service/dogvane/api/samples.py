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
from dogvane.errors import NotFound, TooLarge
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
    is_table,
)
from dogvane.formats.packed import pack_batch
from dogvane.formats.state import State
from dogvane.learner.guarded import SMALL_BYTES, Guarded, compute
from dogvane.replica import late
from dogvane.replica.predicting import has_ids
from dogvane.store.appending import Key

Timeout = Annotated[float, Meta(ge=0, le=3600, description="Seconds to wait at most.")]

_NO_QUERY: dict[str, str] = {}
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
    key, wait, rows = call.key(), call.query.wait, None
    if _is_small(call):
        rows = decode_samples(call.body, call.media_type, query=_NO_QUERY, schema=None)
    if key is None and type(rows) is list:
        position, _ = await call.replica.intake.merger.add((call.name, wait), rows)
        accepted = Accepted(len(rows), position)
    else:
        accepted = await _store_alone(call, rows, key)
    return await _once_learned(call, accepted) if wait else reply(accepted, 202)


async def _store_alone(
    call: Call[Waiting], decoded: list[Sample] | Batch | None, key: Key | None
) -> Accepted:
    schema = await _known_schema(call) if is_table(call.media_type) else None

    def pack() -> tuple[Batch, bytes]:
        rows = decoded or decode_samples(
            call.body, call.media_type, query=call.request.query, schema=schema
        )
        batch = rows if isinstance(rows, Batch) else batch_of(rows)
        return batch, pack_batch(batch)

    batch, payload = await compute(pack, long=_is_long(call))
    position = await call.replica.intake.store(call.name, batch, payload, key, call.query.wait)
    return Accepted(len(batch), position)


async def add_labels(call: Call[Waiting]) -> web.Response:
    """Label predictions that were made with an id. The first label of each wins."""
    labels = await compute(lambda: decode_labels(call.body, call.media_type), long=_is_long(call))
    if len(labels) > (most := call.api.config.max_labels):
        raise TooLarge(f"the request has {len(labels)} labels; the most is {most} (--max-labels)")
    journal, wait = call.replica.journal, call.query.wait
    tally, receipt = await late.label(journal, call.name, labels, call.key(), wait)
    accepted = LabelsAccepted(tally.accepted, tally.duplicate, tally.unknown, receipt.position)
    return await _once_learned(call, accepted) if wait else reply(accepted, 202)


async def predict(call: Call[Asking]) -> web.Response:
    """Predict one row or a list. One with an id is kept for its label, which needs write access."""
    name, query, replica = call.name, call.query, call.replica
    found = replica.serving.at_hand(name)
    if found is None or query.min_version:
        found = await replica.model(name, query.min_version, query.timeout)
    if _is_small(call) and not query.explain:
        rows, single = decode_queries(call.body, call.media_type, query=_NO_QUERY, schema=None)
        if type(rows) is list:
            held = _may_hold(call, rows)
            group, start = await replica.predicting.merger.add((name, found, held), rows)
            return reply(group[start] if single else group[start : start + len(rows)])
    return await _predict_alone(call, found)


async def _predict_alone(call: Call[Asking], found: Guarded) -> web.Response:
    def decode() -> tuple[list[Sample], Batch, bool]:
        rows, single = decode_queries(
            call.body, call.media_type, query=call.request.query, schema=found.model.schema
        )
        if isinstance(rows, Batch):
            return [], rows, single
        return rows, batch_of(rows, labelled=False), single

    samples, batch, single = await compute(decode, long=_is_long(call))
    _may_hold(call, samples)
    made = await call.replica.predicting.predict(
        call.name, found, batch, samples, call.query.explain
    )
    return reply(made[0] if single else made)


def _may_hold(call: Call[Asking], samples: list[Sample]) -> bool:
    """Whether there are ids, for which the caller must have write access."""
    if held := has_ids(samples):
        require(Right.WRITE, call.right)
    return held


def _is_small(call: Call[Any]) -> bool:
    return len(call.body) <= _MERGED_BYTES and not is_table(call.media_type)


def _is_long(call: Call[Any]) -> bool:
    if is_table(call.media_type):
        return True
    block = "msgpack" in call.media_type and is_block(call.body)
    return len(call.body) > (_QUICK_BLOCK_BYTES if block else SMALL_BYTES)


async def _known_schema(call: Call[Waiting]) -> Schema | None:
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
