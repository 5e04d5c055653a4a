"""What a route is. It declares its types once, for its handler and for the OpenAPI document."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Protocol, TypeVar

import msgspec
from aiohttp import hdrs, web

from dogvane.api.access import Right
from dogvane.api.idempotency import key_of
from dogvane.api.metrics import ModelSeries
from dogvane.api.subscribers import Subscriber
from dogvane.api.traffic import Traffic
from dogvane.config import Config
from dogvane.errors import DogvaneError, InvalidInput, quoted
from dogvane.formats.bodies.rows import Body
from dogvane.replica.replica import Replica
from dogvane.store.stream import Key
from dogvane.telemetry import Telemetry

EVENT_STREAM = "text/event-stream"
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"

_is_name = re.compile(NAME_PATTERN).fullmatch
_encode = msgspec.json.Encoder().encode
_JSON = {hdrs.CONTENT_TYPE: "application/json"}


class NoQuery(msgspec.Struct, frozen=True):
    pass


class AnyQuery(msgspec.Struct, frozen=True):
    """For the page's files: links to a page gain parameters on their way, which mean nothing."""


Q = TypeVar("Q", bound=msgspec.Struct)


class Host(Protocol):
    """What a route may know of the server that it runs in."""

    config: Config
    telemetry: Telemetry
    traffic: Traffic
    model_series: ModelSeries
    routes: Sequence["Route"]
    status: Literal["starting", "ready", "stopping"]
    subscribers: set[Subscriber]


@dataclass(slots=True)
class Call(Generic[Q]):
    """A request that has passed the access check, with its path, query and body read."""

    api: Host
    replica: Replica
    request: web.BaseRequest
    right: Right
    name: str
    item: str
    """What the path names within the model: a snapshot's tag, or a case's id."""
    query: Q
    cors: dict[str, str] | None
    media_type: str
    body: bytes = b""

    def key(self) -> Key | None:
        """The idempotency key, with a digest of what it was sent for."""
        return key_of(self.request, self.body)

    def content(self) -> Body:
        url = self.request.rel_url
        return Body(self.body, self.media_type, url.query if url.raw_query_string else {})


class OneOf(tuple[object, ...]):
    """A reply that has one of several shapes, which a union of msgspec types cannot say."""

    def __new__(cls, *shapes: object) -> "OneOf":
        return super().__new__(cls, shapes)


Handler = Callable[[Call[Any]], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    """Its docstring describes the route."""
    right: Right
    replies: Mapping[int, object]
    """For each status of success: the type of the JSON, or a media type, or None for no body."""
    query: type[msgspec.Struct] = NoQuery
    bodies: Mapping[str, object] = field(default_factory=dict)
    """The type of the body, for each media type."""
    keyed: bool = False
    """Whether it honours an Idempotency-Key."""
    body_limit: str = "max_body_bytes"


def checked_name(text: str, what: str) -> str:
    if not _is_name(text):
        raise InvalidInput(
            f"{quoted(text)} is no {what}: use up to 64 letters, digits and _ . -,"
            " beginning with a letter or a digit"
        )
    return text


def parse_query(request: web.BaseRequest, shape: type[Q]) -> Q:
    try:
        return msgspec.convert(dict(request.query), shape, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidInput(f"the query: {str(error).replace('$.', '')}") from None


def reply(value: object, status: int = 200) -> web.Response:
    return web.Response(body=_encode(value), status=status, headers=_JSON)


async def reply_in_parts(
    call: Call[Any], first: Sequence[object], rest: Iterable[Awaitable[Sequence[object]]]
) -> web.StreamResponse:
    """Reply with one JSON list, of which only a part is in memory at a time."""

    async def parts() -> AsyncIterator[bytes]:
        yield _encode(first)[:-1]
        for part in rest:
            yield b"," + _encode(await part)[1:-1]
        yield b"]"

    return await stream_reply(call, parts())


async def stream_reply(call: Call[Any], parts: AsyncIterator[bytes]) -> web.StreamResponse:
    """Reply with a JSON document that is made a part at a time."""
    response = web.StreamResponse(headers=call.cors)
    response.content_type = "application/json"

    async def write(data: bytes) -> None:
        async with asyncio.timeout(call.api.config.upload_timeout_seconds):
            await response.write(data)

    whole = False
    try:
        with contextlib.suppress(DogvaneError, ConnectionError, TimeoutError):
            await response.prepare(call.request)
            if call.request.method != hdrs.METH_HEAD:
                async for part in parts:
                    await write(part)
            whole = True
    finally:
        # The status has been sent, so breaking the connection is the only way to report a failure.
        if not whole and call.request.transport is not None:
            call.request.transport.abort()
    return response
