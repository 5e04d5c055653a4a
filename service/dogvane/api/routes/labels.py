"""The route that takes late labels."""

from functools import partial
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from dogvane.api.access import Right
from dogvane.api.route import Call, Route, reply
from dogvane.api.routes.common import Waiting, is_long, once_learned
from dogvane.cases.labels import label, release
from dogvane.errors import TooLarge
from dogvane.formats.bodies.decoder import (
    JSON,
    MSGPACK,
    NDJSON,
    LateLabel,
    decode_labels,
)
from dogvane.formats.state import State
from dogvane.journal.guarded import compute


class Labelling(Waiting, frozen=True):
    amend: Annotated[bool, Meta(description="Replace labels that are still held.")] = False


class LabelsAccepted(msgspec.Struct):
    accepted: int
    duplicate: list[str]
    unknown: list[str]
    held: int
    position: str
    state: State | UnsetType = UNSET
    paused: bool | UnsetType = UNSET
    """True where a wait has ended because the model is paused."""


async def add_labels(call: Call[Labelling]) -> web.Response:
    """Label predictions that were made with an id. The first label of each wins."""
    decode = partial(decode_labels, call.body, call.media_type, call.api.config.max_features)
    labels = await compute(decode, long=is_long(call))
    if len(labels) > (most := call.api.config.max_labels):
        raise TooLarge(f"the request has {len(labels)} labels; the most is {most} (--max-labels)")
    for late in labels if call.query.amend else ():
        late.amend = True
    journal, wait, timeout = call.replica.journal, call.query.wait, call.query.timeout
    tally, position = await label(journal, call.name, labels, call.key(), wait)
    accepted = LabelsAccepted(tally.accepted, tally.duplicate, tally.unknown, tally.held, position)
    if not wait:
        return reply(accepted, 202)
    settings = (journal.cached(call.name) or await journal.record(call.name)).settings
    if settings.label_order == "arrival":
        return await once_learned(call, accepted)
    if (ready := tally.accepted - tally.held) and not settings.paused:
        position = await release(journal, call.name, ready, position)
        await call.replica.learned(call.name, position, timeout)
    accepted.state = await call.replica.state(call.name)
    return reply(accepted)


_LABELS = {JSON: LateLabel | list[LateLabel], NDJSON: str, MSGPACK: bytes}

ROUTES = [
    Route(
        "POST",
        "/v1/models/{name}/labels",
        add_labels,
        Right.WRITE,
        {202: LabelsAccepted, 200: LabelsAccepted},
        Labelling,
        _LABELS,
        keyed=True,
    ),
]
