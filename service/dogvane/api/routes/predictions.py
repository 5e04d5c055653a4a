"""The route that gives predictions."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from dogvane.api.access import Right, require
from dogvane.api.route import Call, Route, reply, reply_in_parts
from dogvane.api.routes.common import NO_QUERY, SAMPLE_BODIES, Timeout, is_long, is_small
from dogvane.formats.bodies.decoder import (
    decode_queries,
)
from dogvane.intake.predictions import has_ids
from dogvane.journal.guarded import Guarded, compute
from dogvane.model.shapes import Prediction
from dogvane.samples.batch import Batch
from dogvane.samples.sample import Sample, batch_of


class Asking(msgspec.Struct, frozen=True):
    explain: Annotated[bool, Meta(description="Add the largest contributions.")] = False
    min_version: Annotated[int, Meta(ge=0, description="Wait for this version.")] = 0
    timeout: Timeout = 30


async def predict(call: Call[Asking]) -> web.StreamResponse:
    """Predict one row or a list. One with an id is kept for its label, which needs write access."""
    name, query, replica = call.name, call.query, call.replica
    found = replica.serving.at_hand(name)
    if found is None or query.min_version:
        found = await replica.model(name, query.min_version, query.timeout)
    if is_small(call) and not query.explain:
        rows, single = decode_queries(call.body, call.media_type, query=NO_QUERY, schema=None)
        if type(rows) is list:
            _check_right(call, rows)
            made = await replica.predicting.few(name, found, rows)
            call.api.traffic.predicted(name, made)
            return reply(made[0] if single else made)
    return await _predict_alone(call, found)


async def _predict_alone(call: Call[Asking], found: Guarded) -> web.StreamResponse:
    def decode() -> tuple[list[Sample], Batch, bool]:
        rows, single = decode_queries(
            call.body, call.media_type, query=call.request.query, schema=found.model.schema
        )
        if isinstance(rows, Batch):
            return [], rows, single
        return rows, batch_of(rows, labelled=False), single

    async def counted() -> AsyncGenerator[list[Prediction], None]:
        predicting, explain = call.replica.predicting, call.query.explain
        async for made in predicting.in_slices(call.name, found, batch, samples, explain):
            call.api.traffic.predicted(call.name, made)
            yield made

    samples, batch, single = await compute(decode, long=is_long(call))
    _check_right(call, samples)
    async with contextlib.aclosing(counted()) as slices:
        first = await anext(slices)
        if len(first) < len(batch):
            return await reply_in_parts(call, first, slices)
    return reply(first[0] if single else first)


def _check_right(call: Call[Asking], samples: list[Sample]) -> None:
    if has_ids(samples):
        require(Right.WRITE, call.right)


ROUTES = [
    Route(
        "POST",
        "/v1/models/{name}/predict",
        predict,
        Right.READ,
        {200: Prediction | list[Prediction]},
        Asking,
        SAMPLE_BODIES,
    ),
]
