"""The route that gives a model as a formula, for the clients' local scorers."""

from aiohttp import hdrs, web

from dogvane.api.access import Right
from dogvane.api.routing import Call, NoQuery, Route, reply
from dogvane.model.scorer import Scorer, characters, scorer_of
from dogvane.owner.guarded import compute


async def scorer(call: Call[NoQuery]) -> web.Response:
    """All that is needed to predict as the model does. If-None-Match spares an unchanged one."""
    # The state comes first: if an import falls between the two, the reader will only ask again.
    state = await call.replica.state(call.name)
    tag = f"{state.generation}-{state.version}"
    if any(held.value in (tag, "*") for held in call.request.if_none_match or ()):
        response = web.Response(status=304)
    else:
        await compute(characters, long=True)
        found = await call.replica.serving.newest(call.name)
        made = await found.use(lambda model: scorer_of(model, state.generation), long=found.large)
        response = await compute(lambda: reply(made), long=found.large)
        tag = f"{made.generation}-{made.version}"
    response.etag = tag
    response.headers[hdrs.CACHE_CONTROL] = "no-cache"
    return response


ROUTES = [Route("GET", "/v1/models/{name}/scorer", scorer, Right.READ, {200: Scorer, 304: None})]
