"""The two routes that take rows: to learn them, and to predict them."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta

from dogvane.api.access import Right, require
from dogvane.api.route import Call, Route, reply, reply_in_parts
from dogvane.api.routes.common import Accepted, Timeout, Waiting, once_learned
from dogvane.errors import InvalidInput
from dogvane.formats.bodies.decoder import ARROW, CSV, JSON, MSGPACK, NDJSON, PARQUET
from dogvane.model.shapes import Prediction
from dogvane.samples.sample import Sample


class PredictQuery(msgspec.Struct, frozen=True):
    explain: Annotated[bool, Meta(description="Add the largest contributions.")] = False
    trial: Annotated[
        bool, Meta(description="Do not count it as traffic or among the inputs. It takes no `id`.")
    ] = False
    min_version: Annotated[int, Meta(ge=0, description="Wait for this version.")] = 0
    timeout: Timeout = 30


async def add_samples(call: Call[Waiting]) -> web.Response:
    """Add samples. They are accepted whole or refused whole; 202 means that they are durable."""
    intake, key, wait = call.replica.intake, call.key(), call.query.wait
    rows = await intake.decode(call.name, call.content())
    position, notes = await intake.append(call.name, rows, key, wait)
    accepted = Accepted(len(rows), position, notes or UNSET)
    return await once_learned(call, accepted) if wait else reply(accepted, 202)


async def predict(call: Call[PredictQuery]) -> web.StreamResponse:
    """Predict one row or a list. One with an id is kept for its label, which needs write access."""
    name, query, replica = call.name, call.query, call.replica
    found = None if query.min_version else replica.serving.at_hand(name)
    found = found or await replica.model(name, query.min_version, query.timeout)
    rows = await replica.intake.decode(name, call.content(), found.model)
    if query.trial and rows.has_ids:
        raise InvalidInput("a trial keeps nothing, so its rows can have no 'id'")
    rows.read_only = query.trial or call.right < Right.WRITE
    # Contributions would show the history of the row's entities.
    if rows.read_only and (rows.has_ids or (query.explain and found.model.settings.entities)):
        require(Right.WRITE, call.right)
    count = len(rows)
    step = await replica.predictor.check(name, found, rows, query.explain) if count > 1 else 1

    async def score(start: int) -> list[Prediction]:
        part = rows.part(start, start + step) if step < count else rows
        made = await replica.predictor.score(name, found, part, query.explain)
        if made and made[0].history is False and not query.trial:
            call.api.telemetry.without_history.inc(len(made))
        if not rows.read_only:
            call.api.traffic.predicted(name, made)
        return made

    first = await score(0)
    if step < count:
        return await reply_in_parts(call, first, map(score, range(step, count, step)))
    return reply(first[0] if rows.single else first)


_MODEL = "/v1/models/{name}"
_BODIES = {
    JSON: Sample | list[Sample],
    NDJSON: str,
    CSV: str,
    MSGPACK: bytes,
    PARQUET: bytes,
    ARROW: bytes,
}
_ACCEPTED = {202: Accepted, 200: Accepted}
_PREDICTED = {200: Prediction | list[Prediction]}
ROUTES = [
    Route("POST", f"{_MODEL}/samples", add_samples, Right.WRITE, _ACCEPTED, Waiting, _BODIES, True),
    Route("POST", f"{_MODEL}/predict", predict, Right.READ, _PREDICTED, PredictQuery, _BODIES),
]
