"""The route that describes all the routes."""

from typing import Any

from aiohttp import web

from dogvane.api.access import Right
from dogvane.api.openapi import describe
from dogvane.api.route import Call, NoQuery, Route, reply


async def describe_api(call: Call[NoQuery]) -> web.Response:
    """This description, in OpenAPI 3.1."""
    return reply(describe(call.api.routes))


ROUTES = [Route("GET", "/openapi.json", describe_api, Right.NONE, {200: dict[str, Any]})]
