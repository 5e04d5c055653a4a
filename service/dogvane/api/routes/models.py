"""Routes that create, show and delete models."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import UNSET, UnsetType

from dogvane.api.access import Right
from dogvane.api.route import Call, NoQuery, Route, reply
from dogvane.api.routes.common import document
from dogvane.errors import BrokenModel, Conflict, InvalidSettings, NotFound, quoted
from dogvane.formats.bodies.decoder import JSON
from dogvane.formats.state import Rejection, State
from dogvane.journal.guarded import compute
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.model.shapes import History, Weights
from dogvane.monitors.inputs.shapes import InputAlarm
from dogvane.replica.listed_weights import with_weights
from dogvane.replica.replica import Replica
from dogvane.samples.batch import FeatureType
from dogvane.samples.limits import Limits
from dogvane.settings import Settings

_WEIGHTS = ("feature_names", "weights", "classes")
_LOSS_WARNED = timedelta(days=7)

Summary: Any = msgspec.defstruct(
    "Summary",
    [
        (field.name, field.type, field.default)
        for field in msgspec.structs.fields(State)
        if field.name not in _WEIGHTS
    ],
    namespace={"__doc__": "A state without its weights."},
    kw_only=True,
)


class Unreadable(msgspec.Struct):
    """A model of which not even the state can be read."""

    name: str
    problem: str


class Listing(msgspec.Struct):
    models: list[Summary]
    unreadable: list[Unreadable]
    next: str | None
    """Pass this as `after` for the next page."""


class PageQuery(msgspec.Struct, frozen=True):
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100
    after: Annotated[str, msgspec.Meta(description="List the names after this one.")] = ""


class WeightsQuery(msgspec.Struct, frozen=True):
    weights: Annotated[int, msgspec.Meta(ge=0, le=1 << 31)] | UnsetType = UNSET


class Feature(msgspec.Struct):
    name: str
    type: FeatureType | None
    """Null while it has had no value."""


class Input(msgspec.Struct):
    """What the model knows of its input, samples that are not yet learned included."""

    settings: dict[str, Any]
    limits: Limits
    width: int | None
    """The length of a list of features, once that is fixed."""
    features: list[Feature]
    classes: list[str]


class Rejected(msgspec.Struct):
    rejected: list[Rejection]


async def create(call: Call[NoQuery]) -> web.Response:
    """Create a model. 200 if it exists with the same settings, 409 if with others."""
    given, limits = await document(call), call.api.config.limits
    try:
        record = await call.replica.journal.record(call.name)
    except NotFound:
        if await call.replica.create(call.name, Model(parse_settings(given, limits), limits)):
            return reply(await call.replica.state(call.name), 201)
        record = await call.replica.journal.record(call.name)
    _compare(call.name, given, record.settings)
    return reply(await call.replica.state(call.name))


def _compare(name: str, given: object, declared: Settings) -> None:
    try:
        wanted = msgspec.convert(given, Settings)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidSettings(f"settings: {error}") from None
    if wanted.keep_cases_seconds == declared.keep_seconds:  # The state shows it, even if unset.
        declared = msgspec.structs.replace(declared, keep_cases_seconds=declared.keep_seconds)
    for key in given if isinstance(given, dict) else ():
        if getattr(wanted, key) != getattr(declared, key):
            raise Conflict(
                f"model {quoted(name)} exists with {quoted(key)} set to"
                f" {quoted(declared.shown().get(key))}, not {quoted(wanted.shown().get(key))}"
            )


async def listing(call: Call[PageQuery]) -> web.Response:
    """List the models by name, without their weights."""
    limit = call.query.limit
    names = await call.replica.names(call.query.after, limit + 1)
    alarms = await call.replica.inputs.active_alarms(names[:limit])
    found = await asyncio.gather(*(_summary(call.replica, n, alarms) for n in names[:limit]))
    following = names[limit - 1] if len(names) > limit else None
    states = [one for one in found if isinstance(one, Summary)]
    return reply(Listing(states, [one for one in found if isinstance(one, Unreadable)], following))


async def _summary(replica: Replica, name: str, alarms: dict[str, list[InputAlarm]]) -> Any:
    try:
        state = _with_warnings(await replica.state(name), alarms)
    except NotFound:
        return None
    except BrokenModel as error:
        return Unreadable(name, str(error))
    return Summary(**{field: getattr(state, field) for field in Summary.__struct_fields__})


async def show(call: Call[WeightsQuery]) -> web.Response:
    """The model's state."""
    state = await call.replica.state(call.name)
    if call.query.weights is not UNSET:
        state = await with_weights(call.replica.serving, state, call.query.weights)
    return reply(_with_warnings(state, await call.replica.inputs.active_alarms([call.name])))


def _with_warnings(state: State, alarms: dict[str, list[InputAlarm]]) -> State:
    """Add the warnings that come and go while the model stands still, which its owner cannot."""
    added = {}
    if active := alarms.get(state.name):
        more = f" It is one of {len(active):,} input alarms." if len(active) > 1 else ""
        added["input_alarm"] = active[0].message + more
    if state.lost_at and datetime.fromisoformat(state.lost_at) + _LOSS_WARNED > datetime.now(UTC):
        added["data_lost"] = (
            f"The store was found to have lost some of this model's data at {state.lost_at[:16]}Z."
            " The rejected entries say what."
        )
    return msgspec.structs.replace(
        state,
        warnings=[*state.warnings, *added.values()],
        warning_codes=[*state.warning_codes, *added],
    )


async def delete(call: Call[NoQuery]) -> web.Response:
    """Delete the model and all that is stored for it."""
    await call.replica.delete(call.name)
    return web.Response(status=204)


async def weights(call: Call[WeightsQuery]) -> web.Response:
    """All the weights by name, or the largest, and each number's curve."""
    found = await call.replica.serving.newest(call.name)
    most = None if call.query.weights is UNSET else call.query.weights
    listed = await found.read(lambda model: model.weights(most), long=found.large)
    return reply(await compute(lambda: _encoded_by_class(listed), long=found.large))


def _encoded_by_class(listed: Weights) -> Weights:
    """Encode each class by itself, since the encoder holds the GIL for the whole of a call."""
    if not listed.classes:
        return listed
    encoded = {name: msgspec.Raw(msgspec.json.encode(one)) for name, one in listed.classes.items()}
    return msgspec.structs.replace(listed, classes=encoded)


async def schema(call: Call[NoQuery]) -> web.Response:
    """The features, their types and the classes, against which new samples are checked."""
    record = await call.replica.journal.record(call.name)
    known = record.schema
    features = [Feature(name, known.type_of(name)) for name in known.names]
    return reply(
        Input(record.settings.shown(), record.limits, known.width, features, known.classes)
    )


async def history(call: Call[NoQuery]) -> web.Response:
    """A thinned record of the angle and the error, and the newest drift alarms."""
    found = await call.replica.serving.newest(call.name)
    return reply(await found.read(Model.history, long=False))


async def rejected(call: Call[NoQuery]) -> web.Response:
    """The newest stream entries that could not be learned, newest first."""
    return reply(Rejected(await call.replica.rejections(call.name)))


_MODEL = "/v1/models/{name}"
ROUTES = [
    Route("GET", "/v1/models", listing, Right.READ, {200: Listing}, PageQuery),
    Route("PUT", _MODEL, create, Right.WRITE, {201: State, 200: State}, bodies={JSON: Settings}),
    Route("GET", _MODEL, show, Right.READ, {200: State}, WeightsQuery),
    Route("DELETE", _MODEL, delete, Right.WRITE, {204: None}),
    Route("GET", f"{_MODEL}/weights", weights, Right.READ, {200: Weights}, WeightsQuery),
    Route("GET", f"{_MODEL}/schema", schema, Right.READ, {200: Input}),
    Route("GET", f"{_MODEL}/history", history, Right.READ, {200: History}),
    Route("GET", f"{_MODEL}/rejected", rejected, Right.WRITE, {200: Rejected}),
]
