"""The route that takes late labels."""

import msgspec
from aiohttp import web
from msgspec import UNSET, UnsetType

from dogvane.api.access import Right
from dogvane.api.routes.common import Waiting, is_long, once_learned
from dogvane.api.routing import Call, Route, reply
from dogvane.errors import TooLarge
from dogvane.owner.guarded import compute
from dogvane.replica import late_labels
from dogvane.wire.bodies import (
    JSON,
    MSGPACK,
    NDJSON,
    LateLabel,
    decode_labels,
)
from dogvane.wire.state import State


class LabelsAccepted(msgspec.Struct):
    accepted: int
    duplicate: list[str]
    unknown: list[str]
    position: str
    state: State | UnsetType = UNSET


async def add_labels(call: Call[Waiting]) -> web.Response:
    """Label predictions that were made with an id. The first label of each wins."""
    labels = await compute(lambda: decode_labels(call.body, call.media_type), long=is_long(call))
    if len(labels) > (most := call.api.config.max_labels):
        raise TooLarge(f"the request has {len(labels)} labels; the most is {most} (--max-labels)")
    journal, wait = call.replica.journal, call.query.wait
    tally, receipt = await late_labels.label(journal, call.name, labels, call.key(), wait)
    accepted = LabelsAccepted(tally.accepted, tally.duplicate, tally.unknown, receipt.position)
    return await once_learned(call, accepted) if wait else reply(accepted, 202)


_LABELS = {JSON: LateLabel | list[LateLabel], NDJSON: str, MSGPACK: bytes}

ROUTES = [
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
