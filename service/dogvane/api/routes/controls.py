"""Routes that change a model in order with its samples: patch, snapshot and restore."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from dogvane.api.access import Right
from dogvane.api.route import NAME_PATTERN, Call, NoQuery, OneOf, Route, checked_name, reply
from dogvane.api.routes.common import Accepted, Patience, document
from dogvane.cases.preview import Preview
from dogvane.errors import Conflict, InvalidInput
from dogvane.formats.bodies.decoder import JSON
from dogvane.formats.state import SettingChange, Snapshot, State, changed_settings
from dogvane.model.settings_checks import parse_patch
from dogvane.settings import Patch


class PatchQuery(Patience, frozen=True):
    dry_run: Annotated[bool, Meta(description="Say what would change, and change nothing.")] = False


class DryRun(msgspec.Struct):
    """What a patch would do."""

    dry_run: bool
    changes: dict[str, SettingChange]
    cases: Preview


class Tagged(msgspec.Struct, forbid_unknown_fields=True):
    tag: Annotated[str, msgspec.Meta(pattern=f"^{NAME_PATTERN}$")]


class Snapshots(msgspec.Struct):
    snapshots: list[Snapshot]


async def patch(call: Call[PatchQuery]) -> web.Response:
    """Change settings, from the next sample on."""
    changes, replica = parse_patch(await document(call)), call.replica
    if not call.query.dry_run:
        return await _applied(call, await replica.controls.patch(call.name, changes, call.key()))
    old, new = await replica.controls.try_patch(call.name, changes)
    cases = await replica.case_reader.preview(call.name, old, new)
    return reply(DryRun(True, changed_settings(old, new), cases))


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
    position = await call.replica.controls.restore(call.name, call.item, call.key())
    return await _applied(call, position)


async def delete_snapshot(call: Call[NoQuery]) -> web.Response:
    """Delete a snapshot."""
    await call.replica.controls.delete_snapshot(call.name, call.item)
    return web.Response(status=204)


async def once_applied(call: Call[Patience] | Call[PatchQuery], position: str) -> State | None:
    """The state after a change, or None if it takes too long. Raises Conflict if it failed."""
    state = await call.replica.changed(call.name, position, call.query.timeout)
    for rejection in await call.replica.rejections(call.name) if state and state.rejected else ():
        if rejection.position == position and rejection.entry:
            raise Conflict(f"the change was set aside: {rejection.reason}")
    return state


async def _applied(call: Call[Patience] | Call[PatchQuery], position: str) -> web.Response:
    state = await once_applied(call, position)
    return reply(Accepted(1, position), 202) if state is None else reply(state)


_MODEL = "/v1/models/{name}"
_SNAPSHOTS = f"{_MODEL}/snapshots"
_RESTORE = _SNAPSHOTS + "/{tag}/restore"
_PATCHED = {200: OneOf(State, DryRun), 202: Accepted}
_TAKEN = {201: Snapshot, 202: Accepted}
ROUTES = [
    Route("PATCH", _MODEL, patch, Right.WRITE, _PATCHED, PatchQuery, {JSON: Patch}, keyed=True),
    Route("GET", _SNAPSHOTS, snapshots, Right.READ, {200: Snapshots}),
    Route("POST", _SNAPSHOTS, take_snapshot, Right.WRITE, _TAKEN, Patience, {JSON: Tagged}, True),
    Route(
        "POST", _RESTORE, restore, Right.WRITE, {200: State, 202: Accepted}, Patience, keyed=True
    ),
    Route("DELETE", _SNAPSHOTS + "/{tag}", delete_snapshot, Right.WRITE, {204: None}),
]
