"""The routes about the server itself: liveness, readiness, Prometheus series and OpenAPI."""

import asyncio
from typing import Any, Literal

import msgspec
from aiohttp import hdrs, web
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.registry import Collector

from dogvane.api.access import Right
from dogvane.api.openapi import describe
from dogvane.api.route import Call, NoQuery, Route, reply
from dogvane.replica.model_status import model_statuses, refresh
from dogvane.store.link import Link
from dogvane.telemetry import Telemetry


class Liveness(msgspec.Struct):
    status: Literal["ok"]


class Readiness(msgspec.Struct):
    status: Literal["ready", "starting", "stopping"]
    store: Literal["up", "down"]


async def liveness(_: Call[NoQuery]) -> web.Response:
    """200 while the process answers."""
    return reply(Liveness("ok"))


async def readiness(call: Call[NoQuery]) -> web.Response:
    """200 once the server is ready. It stays so while the store is down, to serve predictions."""
    status = call.api.status
    up = status != "starting" and call.replica.link.up
    return reply(Readiness(status, "up" if up else "down"), 200 if status == "ready" else 503)


async def metrics(call: Call[NoQuery]) -> web.Response:
    """This replica's Prometheus series, and those of the models that it owns."""
    telemetry, fleet = call.api.telemetry, call.replica.fleet
    telemetry.subscribers.set(len(call.api.subscribers))
    _measure_store(telemetry, call.replica.link)
    telemetry.models.set(fleet.listed)
    telemetry.owned_models.set(len(fleet.owners))
    models = call.api.model_series.scrape(every := model_statuses(fleet))
    await refresh(call.replica, every, models.named)
    call.api.traffic.forget_deleted()
    collectors: tuple[Collector, ...] = (models, call.api.traffic, telemetry.registry)
    body = await asyncio.to_thread(lambda: b"".join(map(generate_latest, collectors)))
    return web.Response(body=body, headers={hdrs.CONTENT_TYPE: CONTENT_TYPE_PLAIN_0_0_4})


def _measure_store(telemetry: Telemetry, link: Link) -> None:
    telemetry.store_up.set(link.up)
    telemetry.accept_loss.set(link.accept_loss)
    telemetry.store_unsafe.clear()
    for setting in link.unsafe:
        telemetry.store_unsafe.labels(setting).set(1)
    telemetry.awaited_replicas.clear()
    for node in link.nodes.values():
        telemetry.awaited_replicas.labels(node.where).set(node.awaited_replicas)


async def describe_api(call: Call[NoQuery]) -> web.Response:
    """This description, in OpenAPI 3.1."""
    return reply(describe(call.api.routes))


ROUTES = [
    Route("GET", "/healthz", liveness, Right.NONE, {200: Liveness}),
    Route("GET", "/readyz", readiness, Right.NONE, {200: Readiness, 503: Readiness}),
    Route("GET", "/metrics", metrics, Right.READ, {200: "text/plain"}),
    Route("GET", "/openapi.json", describe_api, Right.NONE, {200: dict[str, Any]}),
]
