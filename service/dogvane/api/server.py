"""What happens to every request: it is routed, checked for access, read, handled and timed."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import unquote

from aiohttp import hdrs, web

from dogvane.api import access
from dogvane.api.access import Gate
from dogvane.api.metrics import ModelSeries
from dogvane.api.openapi import table_parameters
from dogvane.api.refusals import Internal, MethodNotAllowed, refusal
from dogvane.api.route import EVENT_STREAM, AnyQuery, Call, Route, checked_name, parse_query
from dogvane.api.routes import ROUTES
from dogvane.api.subscribers import Subscriber
from dogvane.api.traffic import Traffic
from dogvane.api.uploads import Pacer, Upload, Uploads
from dogvane.config import Config
from dogvane.errors import DogvaneError, InvalidInput, NotFound, quoted
from dogvane.formats.bodies.decoder import CSV, is_table
from dogvane.replica.replica import Replica
from dogvane.telemetry import Telemetry

log = logging.getLogger(__name__)

_BY_PATH: defaultdict[tuple[str, ...], dict[str, Route]] = defaultdict(dict)
for _route in ROUTES:
    _BY_PATH[tuple(_route.path.split("/"))][_route.method] = _route
    if _route.method == "GET":
        _BY_PATH[tuple(_route.path.split("/"))]["HEAD"] = _route


class Api:
    def __init__(self, config: Config, replica: Replica, telemetry: Telemetry) -> None:
        self.config = config
        self.telemetry = telemetry
        self.traffic = Traffic(config.max_metric_models, replica.fleet.knows)
        self.model_series = ModelSeries(config.max_metric_models)
        self.routes: Sequence[Route] = ROUTES
        self.status: Literal["starting", "ready", "stopping"] = "starting"
        self.started = asyncio.Event()
        self.subscribers: set[Subscriber] = set()
        self._replica = replica
        self._gate = Gate(config)
        self._uploads = Uploads(config)
        self._pacer = Pacer(replica.predictor.demand)
        self._no_queries = {route.query: route.query() for route in ROUTES}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        started, route, name, cors = time.perf_counter(), None, "", None
        response: web.StreamResponse
        try:
            if origin := self._gate.foreign_origin(request):
                cors = access.cors_headers(origin)
            if cors and request.method == "OPTIONS":
                response = access.preflight()
            else:
                route, name, item = _resolve(request.method, request.rel_url.raw_path)
                response = await self._dispatch(
                    route, self._admit(route, request, name, item, cors)
                )
        except DogvaneError as error:
            response = self._refuse(error, route, "" if _is_trial(request) else name)
        except Exception:
            log.exception("%s %s failed", request.method, route and route.path)
            response = self._refuse(Internal("the server failed; its log says why"), route, name)
        if cors and not response.prepared:
            response.headers.update(cors)
        if route and not (response.prepared and response.content_type == EVENT_STREAM):
            seconds = time.perf_counter() - started
            self.telemetry.requests.observe(route.method, route.path, response.status, seconds)
        return response

    def _refuse(self, error: DogvaneError, route: Route | None, name: str) -> web.Response:
        if route and name:
            self.traffic.refused(name, route.path, error.code)
        return refusal(error)

    def _admit(
        self,
        route: Route,
        request: web.BaseRequest,
        name: str,
        item: str,
        cors: dict[str, str] | None,
    ) -> Call[Any]:
        right = route.right and self._gate.right(request)
        access.require(route.right, right)
        query = self._no_queries[route.query]
        if request.rel_url.raw_query_string and route.query is not AnyQuery:
            _refuse_unknown_parameters(request, route)
            query = parse_query(request, route.query)
        media_type = request.headers.get(hdrs.CONTENT_TYPE, "")
        return Call(self, self._replica, request, right, name, item, query, cors, media_type)

    def _dispatch(self, route: Route, call: Call[Any]) -> Awaitable[web.StreamResponse]:
        if (
            self.status != "starting"
            and (body := self._uploads.already_received(call.request)) is not None
        ):
            if route.bodies:
                call.body = body
            return route.handler(call)
        return self._await_and_serve(route, call)

    async def _await_and_serve(self, route: Route, call: Call[Any]) -> web.StreamResponse:
        if route.right:
            await self.started.wait()
        upload = Upload(self._uploads, route.body_limit)
        try:
            if route.bodies:
                call.body = await upload.read(call.request)
            async with self._pacer.turn(len(call.body)):
                return await route.handler(call)
        finally:
            upload.release()


def _is_trial(request: web.BaseRequest) -> bool:
    """A trial is no part of its model's traffic, even if it is refused."""
    return request.query.get("trial") == "true"


def _refuse_unknown_parameters(request: web.BaseRequest, route: Route) -> None:
    """A misspelt parameter must not pass for one that took effect."""
    known = route.query.__struct_encode_fields__
    for name in request.query:
        if name in known:
            continue
        for_tables = table_parameters() if CSV in route.bodies else ()
        if name not in for_tables:
            taken = ", ".join([*known, *for_tables]) or "none"
            raise InvalidInput(f"unknown query parameter {quoted(name)}; this route takes {taken}")
        if not is_table(request.headers.get(hdrs.CONTENT_TYPE, "")):
            raise InvalidInput(
                f"the query parameter {quoted(name)} is for tables only, such as {CSV}"
            )


@lru_cache(maxsize=4096)
def _resolve(method: str, path: str) -> tuple[Route, str, str]:
    """The route, the model's name, and the snapshot's tag or the case's id."""
    parts, name, item = [unquote(part) for part in path.split("/")], None, ""
    if len(parts) > 3 and parts[1] == "v1":
        name, parts[3] = parts[3], "{name}"
        if len(parts) == 7 and parts[4] == "entities":
            parts[5:] = "{feature}", "{value}"
        elif len(parts) > 5:
            item, parts[5] = parts[5], "{id}" if parts[4] == "cases" else "{tag}"
    methods = _BY_PATH.get(tuple(parts))
    if methods is None:
        raise NotFound(f"there is nothing at {quoted(path)}; see /openapi.json")
    if method not in methods:
        raise MethodNotAllowed(method, sorted(methods))
    return (
        methods[method],
        "" if name is None else checked_name(name, "model name"),
        checked_name(item, "tag") if "{tag}" in parts else item,
    )
