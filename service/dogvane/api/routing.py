"""Routes: each declares its types once, for its handler and for the API description."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Protocol, TypeVar

import msgspec
import xxhash
from aiohttp import hdrs, web

from dogvane.api.access import Right
from dogvane.api.subscribers import Subscriber
from dogvane.config import Config
from dogvane.errors import InvalidInput, quoted
from dogvane.replica.replica import Replica
from dogvane.store.appending import Key
from dogvane.telemetry import Telemetry

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
LONGEST_KEY = 255

_is_name = re.compile(NAME_PATTERN).fullmatch
_encode = msgspec.json.Encoder().encode
_JSON = {hdrs.CONTENT_TYPE: "application/json"}


class NoQuery(msgspec.Struct, frozen=True):
    pass


Q = TypeVar("Q", bound=msgspec.Struct)


class Host(Protocol):
    """What a route may know of the server that it runs in."""

    config: Config
    telemetry: Telemetry
    routes: Sequence["Route"]
    status: Literal["starting", "ready", "stopping"]
    subscribers: set[Subscriber]


@dataclass(slots=True)
class Call(Generic[Q]):
    """A request that has been let in, with its path, query and body read."""

    api: Host
    replica: Replica
    request: web.BaseRequest
    right: Right
    name: str
    tag: str
    query: Q
    cors: dict[str, str] | None
    media_type: str
    body: bytes = b""

    def key(self) -> Key | None:
        """The idempotency key, with a digest of what it was sent for."""
        text = self.request.headers.get("Idempotency-Key")
        if text is None:
            return None
        if not (0 < len(text) <= LONGEST_KEY and text.isascii() and text.isprintable()):
            raise InvalidInput(
                f"an Idempotency-Key is 1 to {LONGEST_KEY} printable ASCII characters"
            )
        digest = xxhash.xxh3_128(f"{self.request.method} {self.request.path}\n".encode())
        digest.update(self.body)
        return Key(text, digest.hexdigest())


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
    """Whether it heeds an Idempotency-Key."""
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
