"""The routes on the health of the rows that a model is asked about."""

from aiohttp import web

from dogvane.api.access import Right
from dogvane.api.route import Call, NoQuery, Route, reply
from dogvane.monitors.inputs.shapes import Inputs


async def inputs(call: Call[NoQuery]) -> web.Response:
    """The active input alarms, and each feature's health, from predictions alone."""
    return reply(await call.replica.inputs.report(call.name))


async def restart_inputs(call: Call[NoQuery]) -> web.Response:
    """Clear the input alarms, and take the rows that come from now on as the usual ones."""
    await call.replica.inputs.restart(call.name)
    return web.Response(status=204)


ROUTES = [
    Route("GET", "/v1/models/{name}/inputs", inputs, Right.READ, {200: Inputs}),
    Route("DELETE", "/v1/models/{name}/inputs", restart_inputs, Right.WRITE, {204: None}),
]
