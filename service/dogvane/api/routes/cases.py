"""Routes that read and erase cases, replay a history as cases, and refit a model from them."""

from functools import partial
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from dogvane.api.access import Right
from dogvane.api.route import Call, NoQuery, Route, reply
from dogvane.api.routes.common import Accepted, Patience, Waiting, is_long
from dogvane.api.routes.labels import LabelsAccepted, answer, check_count
from dogvane.cases.answers import Case
from dogvane.cases.block import Status
from dogvane.cases.service.labels import Tally, take_labels
from dogvane.formats.bodies.decoder import JSON, MSGPACK
from dogvane.formats.bodies.labels import Replay, decode_replay
from dogvane.formats.state import State, ordinal
from dogvane.journal.guarded import compute

_Status = Literal["open", "labelled", "default", "void"]


class CasesQuery(msgspec.Struct, frozen=True):
    status: Annotated[_Status | UnsetType, Meta(description="List only these cases.")] = UNSET
    after: Annotated[str, Meta(description="The `next` of the page before, or an id.")] = ""
    limit: Annotated[int, Meta(ge=1, le=10_000, description="The most cases on a page.")] = 100


class Cases(msgspec.Struct):
    cases: list[Case]
    next: str | None


class Replayed(LabelsAccepted, kw_only=True):
    opened: int
    unstored: int


async def get_case(call: Call[NoQuery]) -> web.Response:
    """One case: what was sent, what was answered, and what has been said of it since."""
    return reply(await call.replica.case_reader.get(call.name, call.item))


async def list_cases(call: Call[CasesQuery]) -> web.Response:
    """A page of cases, oldest first."""
    query = call.query
    found, bookmark = await call.replica.case_reader.page(
        call.name, Status(query.status) if query.status else None, query.after or None, query.limit
    )
    return reply(Cases(found, bookmark))


async def erase_case(call: Call[NoQuery]) -> web.Response:
    """Erase a case. The model forgets it at the next refit."""
    await call.replica.case_writer.erase(call.name, call.item)
    await call.replica.case_reader.catch_up(call.name)
    return web.Response(status=204)


async def replay(call: Call[Waiting]) -> web.Response:
    """Replay a stretch of history: score its events, keep them as cases, and take its labels."""
    name, replica, key = call.name, call.replica, call.key()
    past = await compute(partial(decode_replay, call.content()), long=is_long(call))
    check_count(past.labels, call.api.config.max_labels)
    found = await replica.model(name, 0, call.query.timeout)
    opening = await replica.predictor.replay(name, found, past)
    tally = Tally(0, [], [])
    if past.labels:
        tally = (await take_labels(replica.case_writer, name, past.labels, key, False)).tally
    accepted = Replayed(
        *msgspec.structs.astuple(tally),
        position=await replica.case_writer.tick(name, awaited=call.query.wait),
        opened=opening.opened,
        unstored=len(opening.unstored),
    )
    if call.query.wait:
        await _await_refit(call, accepted.position)
    return await answer(call, accepted)


async def _await_refit(call: Call[Waiting], position: str) -> None:
    """Live, a refit that this stretch calls for would have ended long before the next one began."""
    reached = ordinal(position)

    def is_settled(state: State) -> bool:
        ended = ordinal(state.labels.refit_position) >= reached
        return state.furthest >= reached and (ended or not state.labels.refitting)

    await call.replica.updates.until(call.name, is_settled, call.query.timeout)


async def refit(call: Call[Patience]) -> web.Response:
    """Train the model again on its cases as they now stand."""
    position = await call.replica.case_writer.begin_refit(call.name, call.key())
    state = await call.replica.updates.until(
        call.name,
        lambda state: ordinal(state.labels.refit_position) >= ordinal(position),
        call.query.timeout,
    )
    return reply(Accepted(1, position), 202) if state is None else reply(state)


_CASES = "/v1/models/{name}/cases"
_REPLAYED = {202: Replayed, 200: Replayed}
_REFITTED = {200: State, 202: Accepted}
_REPLAY = {JSON: Replay, MSGPACK: bytes}
ROUTES = [
    Route("GET", _CASES, list_cases, Right.WRITE, {200: Cases}, CasesQuery),
    Route("POST", _CASES, replay, Right.WRITE, _REPLAYED, Waiting, _REPLAY, keyed=True),
    Route("GET", _CASES + "/{id}", get_case, Right.WRITE, {200: Case}),
    Route("DELETE", _CASES + "/{id}", erase_case, Right.WRITE, {204: None}),
    Route("POST", "/v1/models/{name}/refit", refit, Right.WRITE, _REFITTED, Patience, keyed=True),
]
