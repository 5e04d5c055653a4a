"""The route that takes labels for cases."""

from functools import partial
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from dogvane.api.access import Right
from dogvane.api.route import Call, Route, reply
from dogvane.api.routes.common import Waiting, is_long
from dogvane.cases.service.labels import Labelled, Tally
from dogvane.errors import TooLarge
from dogvane.formats.bodies.decoder import JSON, MSGPACK, NDJSON
from dogvane.formats.bodies.labels import LateLabel, decode_labels
from dogvane.formats.state import State
from dogvane.journal.guarded import compute

_NO_REFIT_NOTE = (
    "The cases were corrected, but the setting 'refit' is never, so the model keeps what it learned"
    " from them until you ask for a refit."
)


class LabelsQuery(Waiting, frozen=True):
    amend: Annotated[
        bool | UnsetType, Meta(description="As `amend` in a label, for those that do not have it.")
    ] = UNSET


class LabelsAccepted(Tally, kw_only=True):
    position: str
    notes: list[str] | UnsetType = UNSET
    state: State | UnsetType = UNSET
    paused: bool | UnsetType = UNSET
    """True where a wait has ended because the model is paused."""


async def add_labels(call: Call[LabelsQuery]) -> web.Response:
    """Label cases, correct or withdraw their labels, or void them."""
    writer, config = call.replica.case_writer, call.api.config
    decode = partial(decode_labels, call.content(), config.max_features)
    labels = await compute(decode, long=is_long(call))
    if isinstance(labels, float):
        taken = Labelled(Tally(0, [], []), await writer.tick(call.name, labels, call.key()))
    else:
        check_count(labels, config.max_labels)
        if (amend := call.query.amend) is not UNSET:
            for late in labels:
                late.amend = amend if late.amend is None else late.amend
        taken = await call.replica.labels.take(call.name, labels, call.key(), call.query.wait)
    accepted = LabelsAccepted(*msgspec.structs.astuple(taken.tally), position=taken.position)
    return await answer(call, accepted)


def check_count(labels: list[LateLabel], most: int) -> None:
    if len(labels) > most:
        raise TooLarge(f"the request has {len(labels)} labels; the most is {most} (--max-labels)")


async def answer(call: Call[LabelsQuery] | Call[Waiting], accepted: LabelsAccepted) -> web.Response:
    """With `wait`, answer once the labels are learned or held."""
    record = call.replica.journal.cached(call.name)
    if accepted.corrected and record is not None and record.settings.refit == "never":
        accepted.notes = [_NO_REFIT_NOTE]
    if not call.query.wait:
        return reply(accepted, 202)
    state = await call.replica.changed(call.name, accepted.position, call.query.timeout)
    if state is not None and state.settings["paused"]:
        accepted.paused = True
        if state.settings["label_order"] == "arrival":
            state = None
    accepted.state = state or UNSET
    return reply(accepted, 200 if state else 202)


ROUTES = [
    Route(
        "POST",
        "/v1/models/{name}/labels",
        add_labels,
        Right.WRITE,
        {202: LabelsAccepted, 200: LabelsAccepted},
        LabelsQuery,
        {JSON: LateLabel | list[LateLabel], NDJSON: str, MSGPACK: bytes},
        keyed=True,
    ),
]
