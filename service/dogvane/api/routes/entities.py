"""The routes on one entity's history."""

from urllib.parse import unquote

from aiohttp import web

from dogvane.api.access import Right
from dogvane.api.route import Call, NoQuery, Route, reply
from dogvane.history.reports import EntityHistory
from dogvane.replica import entities


async def entity(call: Call[NoQuery]) -> web.Response:
    """What is kept of one customer, card or other entity."""
    return reply(await entities.read(call.replica.journal, call.name, *_named(call)))


async def erase_entity(call: Call[NoQuery]) -> web.Response:
    """Erase one entity's history. Its next event is its first."""
    await entities.erase(call.replica.journal, call.name, *_named(call))
    return web.Response(status=204)


def _named(call: Call[NoQuery]) -> tuple[str, str]:
    *_, feature, value = map(unquote, call.request.rel_url.raw_path.split("/"))
    return feature, value


_PATH = "/v1/models/{name}/entities/{feature}/{value}"
ROUTES = [
    Route("GET", _PATH, entity, Right.WRITE, {200: EntityHistory}),
    Route("DELETE", _PATH, erase_entity, Right.WRITE, {204: None}),
]
