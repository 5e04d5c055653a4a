"""Routes that export a model, with its cases or alone, and import it again."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from dogvane.api.access import Right
from dogvane.api.route import Call, Route, reply, stream_reply
from dogvane.api.routes.common import Accepted, Patience
from dogvane.api.routes.controls import once_applied
from dogvane.cases.service.backup import backup_parts, begin_restore, finish_restore, read_backup
from dogvane.errors import NotFound
from dogvane.formats.bodies.decoder import JSON
from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.formats.state import SettingChange, State
from dogvane.history.saved import document_item, history_in
from dogvane.replica.history_backup import history_parts
from dogvane.store.cases import has_cases


class ExportQuery(msgspec.Struct, frozen=True):
    cases: Annotated[bool, Meta(description="False gives the model alone.")] = True


class Imported(State, frozen=True, kw_only=True):
    """The state, and how the import changed the settings of the model that it replaced."""

    changes: dict[str, SettingChange] | UnsetType = UNSET


async def export(call: Call[ExportQuery]) -> web.StreamResponse:
    """A backup, as versioned JSON: the model, its cases, and all else that was acknowledged."""
    if not call.query.cases:
        found = await call.replica.serving.newest(call.name)
        # Only the packing holds the learner up. Compressing takes far longer.
        packed = await found.read(pack_model, long=True)
        body = await asyncio.to_thread(lambda: export_model(unpack_model(packed)))
        return web.Response(body=body, content_type=JSON)
    settings = (await call.replica.journal.record(call.name)).settings
    saved, backlog = await call.replica.case_reader.everything(call.name)
    parts = backup_parts(saved, [kept.payload for kept in backlog])

    async def written() -> AsyncIterator[bytes]:
        # Each part is sent once the next is made, so that history can go before the last brace.
        last = b""
        while part := await asyncio.to_thread(next, parts, b""):
            if last:
                yield last
            last = part
        opening = last[:-1] + b',"history":['
        async for some in history_parts(call.replica.link, call.name, settings, backlog):
            yield opening + await asyncio.to_thread(document_item, some)
            opening, last = b",", b"]}"
        yield last

    return await stream_reply(call, written())


async def import_(call: Call[Patience]) -> web.Response:
    """Create the model from an export, or replace it under a new generation."""
    name, replica, key, limits = call.name, call.replica, call.key(), call.api.config.limits
    model = await asyncio.to_thread(import_model, call.body, limits)
    backup = await asyncio.to_thread(read_backup, call.body, limits)
    histories = await asyncio.to_thread(history_in, call.body)
    changes: dict[str, SettingChange] = {}
    position, had_cases = None, False
    try:
        await replica.journal.record(name)
    except NotFound:
        created = await replica.create(name, model)
    else:
        created = False
    if created:
        await replica.controls.remember(name, key)
    else:
        await replica.case_writer.migrate(name)
        had_cases = await has_cases(replica.link, name)
        position, changes = await replica.controls.replace(name, model, key)
    await begin_restore(replica.case_writer, name, backup, key)
    if histories and not had_cases:
        await replica.journal.history.restore(name, histories, model.settings)
    last = await finish_restore(replica.case_writer, name, backup, key)
    state = await once_applied(call, position) if position else await replica.state(name)
    if state is not None and last is not None:
        state = await replica.changed(name, last, call.query.timeout)
    if state is None:
        return reply(Accepted(1, last or position or ""), 202)
    return reply(
        Imported(**msgspec.structs.asdict(state), changes=changes or UNSET), 201 if created else 200
    )


_MODEL = "/v1/models/{name}"
ROUTES = [
    Route("GET", f"{_MODEL}/export", export, Right.WRITE, {200: dict[str, Any]}, ExportQuery),
    Route(
        "PUT",
        f"{_MODEL}/import",
        import_,
        Right.WRITE,
        {201: Imported, 200: Imported, 202: Accepted},
        Patience,
        {JSON: dict[str, Any]},
        keyed=True,
        body_limit="max_import_bytes",
    ),
]
