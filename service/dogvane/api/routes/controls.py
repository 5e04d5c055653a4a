"""Routes that change a model in order with its samples: patch, import, snapshot and restore."""

import asyncio
from typing import Annotated, Any

import msgspec
from aiohttp import web

from dogvane.api.access import Right
from dogvane.api.route import NAME_PATTERN, Call, NoQuery, Route, checked_name, reply
from dogvane.api.routes.common import Accepted, Timeout, document
from dogvane.errors import Conflict, InvalidInput, NotFound
from dogvane.formats.bodies.decoder import JSON
from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.formats.state import Snapshot, State
from dogvane.model.settings_checks import parse_patch
from dogvane.settings import Patch


class Patience(msgspec.Struct, frozen=True):
    timeout: Timeout = 30


class Tagged(msgspec.Struct, forbid_unknown_fields=True):
    tag: Annotated[str, msgspec.Meta(pattern=f"^{NAME_PATTERN}$")]


class Snapshots(msgspec.Struct):
    snapshots: list[Snapshot]


async def patch(call: Call[Patience]) -> web.Response:
    """Change settings, from the next sample on."""
    changes = parse_patch(await document(call))
    return await _applied(call, await call.replica.controls.patch(call.name, changes, call.key()))


async def export(call: Call[NoQuery]) -> web.Response:
    """The whole model, as versioned JSON."""
    found = await call.replica.serving.newest(call.name)
    # Only the packing holds the learner up. Compressing takes far longer.
    packed = await found.read(pack_model, long=True)
    body = await asyncio.to_thread(lambda: export_model(unpack_model(packed)))
    return web.Response(body=body, content_type=JSON)


async def import_(call: Call[Patience]) -> web.Response:
    """Create the model from an export, or replace it under a new generation."""
    replica, key = call.replica, call.key()
    model = await asyncio.to_thread(import_model, call.body, call.api.config.limits)
    try:
        position = await replica.controls.replace(call.name, model, key)
    except NotFound:
        if await replica.create(call.name, model):
            await replica.controls.remember(call.name, key)
            return reply(await replica.state(call.name), 201)
        position = await replica.controls.replace(call.name, model, key)
    return await _applied(call, position)


async def snapshots(call: Call[NoQuery]) -> web.Response:
    """List the snapshots, oldest first."""
    return reply(Snapshots(await call.replica.controls.snapshots(call.name)))


async def take_snapshot(call: Call[Patience]) -> web.Response:
    """Keep the model as it is after all the samples accepted so far."""
    given = await document(call)
    if not isinstance(given, dict) or given.keys() != {"tag"} or not isinstance(given["tag"], str):
        raise InvalidInput('the body must be {"tag": "a-name"}')
    tag, controls = checked_name(given["tag"], "tag"), call.replica.controls
    position = await controls.take_snapshot(call.name, tag, call.key())
    if await call.replica.changed(call.name, position, call.query.timeout):
        for snapshot in await controls.snapshots(call.name):
            if snapshot.tag == tag:
                return reply(snapshot, 201)
    return reply(Accepted(1, position), 202)


async def restore(call: Call[Patience]) -> web.Response:
    """Roll the model back to a snapshot. Its version and counters go on rising."""
    position = await call.replica.controls.restore(call.name, call.tag, call.key())
    return await _applied(call, position)


async def delete_snapshot(call: Call[NoQuery]) -> web.Response:
    """Delete a snapshot."""
    await call.replica.controls.delete_snapshot(call.name, call.tag)
    return web.Response(status=204)


async def _applied(call: Call[Patience], position: str) -> web.Response:
    state = await call.replica.changed(call.name, position, call.query.timeout)
    if state is None:
        return reply(Accepted(1, position), 202)
    for rejection in await call.replica.rejections(call.name) if state.rejected else ():
        if rejection.position == position and rejection.entry:
            raise Conflict(f"the change was set aside: {rejection.reason}")
    return reply(state)


def _control(
    method: str, path: str, handler: Any, replies: dict[int, object], **more: Any
) -> Route:
    return Route(
        method, path, handler, Right.WRITE, replies | {202: Accepted}, Patience, keyed=True, **more
    )


_MODEL = "/v1/models/{name}"
_SNAPSHOTS = f"{_MODEL}/snapshots"
ROUTES = [
    _control("PATCH", _MODEL, patch, {200: State}, bodies={JSON: Patch}),
    Route("GET", f"{_MODEL}/export", export, Right.WRITE, {200: dict[str, Any]}),
    _control(
        "PUT",
        f"{_MODEL}/import",
        import_,
        {201: State, 200: State},
        bodies={JSON: dict[str, Any]},
        body_limit="max_import_bytes",
    ),
    Route("GET", _SNAPSHOTS, snapshots, Right.READ, {200: Snapshots}),
    _control("POST", _SNAPSHOTS, take_snapshot, {201: Snapshot}, bodies={JSON: Tagged}),
    _control("POST", _SNAPSHOTS + "/{tag}/restore", restore, {200: State}),
    Route("DELETE", _SNAPSHOTS + "/{tag}", delete_snapshot, Right.WRITE, {204: None}),
]
