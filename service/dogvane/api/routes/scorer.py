"""The route that gives a model as a formula, for the clients' local scorers."""

import asyncio
import time
from weakref import WeakKeyDictionary

import msgspec
from aiohttp import hdrs, web

from dogvane.api.access import Right
from dogvane.api.route import Call, NoQuery, Route
from dogvane.formats.bodies.decoder import JSON
from dogvane.journal.guarded import Guarded, compute
from dogvane.model.scorer import Scorer, characters, check_rule, scorer_of

_REUSE_FACTOR = 4
"""Making a scorer holds up its model, so it is reused for this many times as long as it took."""
_LONGEST_REUSE_SECONDS = 5

_recent = WeakKeyDictionary[Guarded, asyncio.Task[tuple[str, bytes]]]()


async def scorer(call: Call[NoQuery]) -> web.Response:
    """All that is needed to predict as the model does. With If-None-Match, 304 if unchanged."""
    held = {one.value for one in call.request.if_none_match or ()}
    # The state comes first: if an import falls between the two, the reader will only ask again.
    state = await call.replica.state(call.name)
    tag, body = f"{state.generation}-{state.version}", b""
    if held.isdisjoint((tag, "*")):
        await compute(lambda: check_rule(state.settings["rule"]), long=True)
        await compute(characters, long=True)
        found = await call.replica.serving.newest(call.name)
        if not (held and found in _recent):
            _recent[found] = asyncio.create_task(_document(found, state.generation))
        tag, body = await asyncio.shield(_recent[found])
    changed = held.isdisjoint((tag, "*"))
    response = web.Response(body=body, content_type=JSON) if changed else web.Response(status=304)
    response.etag = tag
    response.headers[hdrs.CACHE_CONTROL] = "no-cache"
    return response


async def _document(found: Guarded, generation: str) -> tuple[str, bytes]:
    began = time.monotonic()
    try:
        made = await found.read(lambda model: scorer_of(model, generation), long=found.large)
        body = await compute(lambda: msgspec.json.encode(made), long=found.large)
        return f"{generation}-{made.version}", body
    finally:
        seconds = min(_REUSE_FACTOR * (time.monotonic() - began), _LONGEST_REUSE_SECONDS)
        asyncio.get_running_loop().call_later(seconds, _recent.pop, found, None)


ROUTES = [Route("GET", "/v1/models/{name}/scorer", scorer, Right.READ, {200: Scorer, 304: None})]
