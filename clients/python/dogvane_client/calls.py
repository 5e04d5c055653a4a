"""How a method is written once, for both the blocking and the asyncio client.

Each method is a *plan*: a generator that yields a `Call` for each request that it needs. The
client sends it the reply, or throws the error into it, and the plan returns the method's result.
A plan does no network I/O itself, so either client can run it.
"""

import functools
import inspect
import json
import re
import uuid
from collections.abc import Callable, Coroutine, Generator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, get_args, overload
from urllib.parse import quote

from dogvane_client.errors import InvalidInput
from dogvane_client.files import FileBody
from dogvane_client.values import builtin

JSON = "application/json"
MSGPACK = "application/msgpack"

P = ParamSpec("P")
T = TypeVar("T")
Plan = Generator["Call", Any, T]


@dataclass(frozen=True, slots=True)
class Call:
    """One request that is safe to repeat."""

    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes | FileBody | None = None
    content_type: str = JSON
    key: str | None = None
    """The idempotency key, under which the server recognizes a repeat."""
    waits: bool = False
    """A 202 means "stored, not yet applied", so the call is repeated until it is applied."""
    raw: bool = False
    """Give the reply as bytes, without parsing it as JSON."""
    once: bool = False
    """Do not retry, because the caller wants to hear of a failure."""
    unless: str | None = None
    """An ETag. If it is still current, the reply is None."""
    into: IO[bytes] | None = None
    """A file to which the reply is written as it comes."""

    def reply(self, key: str | None = None) -> Plan[Any]:
        """The plan that makes only this call, and returns the reply or one `key` of it."""
        reply = yield self
        return reply if key is None else reply[key]


class _Blocking(Protocol):
    def close(self) -> None: ...


class _Asynchronous(Protocol):
    async def close(self) -> None: ...


class operation(Generic[P, T]):
    """Marks a plan as a method: a plain one on `Client`, and a coroutine on `AsyncClient`."""

    def __init__(self, plan: Callable[Concatenate[Any, P], Plan[T]]) -> None:
        self._plan = plan

    @overload
    def __get__(
        self, client: _Asynchronous, owner: type
    ) -> Callable[P, Coroutine[None, None, T]]: ...

    @overload
    def __get__(self, client: _Blocking, owner: type) -> Callable[P, T]: ...

    def __get__(self, client: object, owner: type) -> object:
        # The overloads are for type checkers. At run time each client replaces this by `method`.
        return self

    def method(self, asynchronous: bool) -> Callable[..., object]:
        """A real function that runs the plan, so that `help()` and mocks see an ordinary method."""

        def blocking(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> object:
            return client._run(self._plan(client, *args, **kwargs))

        async def awaitable(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> object:
            return await client._run(self._plan(client, *args, **kwargs))

        method = functools.wraps(self._plan)(awaitable if asynchronous else blocking)
        signature = inspect.signature(self._plan)
        result = get_args(signature.return_annotation)[-1]
        vars(method)["__signature__"] = signature.replace(return_annotation=result)
        return method


def change(method: str, path: str, body: bytes | FileBody | None = None) -> Plan[Any]:
    """Ask for a change that takes its turn among the samples, and wait until it is applied."""
    return Call(method, path, body=body, key=key_for(), waits=True).reply()


def model_path(name: str, *rest: str) -> str:
    parts = (name, *rest)
    for part in parts:
        # URLs resolve dots, so deleting a snapshot named ".." would delete its model.
        if not isinstance(part, str) or part in ("", ".", ".."):
            raise InvalidInput(f"{part!r} cannot be a name or an id in a URL")
    return "/v1/models/" + "/".join(quote(part, safe="", errors="replace") for part in parts)


def query_of(**values: object) -> dict[str, str]:
    """A query string's pairs, without those that are None or False."""
    given = ((key, value) for key, value in values.items() if value is not None)
    return {k: "true" if value is True else str(value) for k, value in given if value is not False}


def key_for(given: str | None = None, batch: int = 0) -> str:
    """A fresh idempotency key, or the one that a caller's key gives to this batch."""
    if given is None:
        return uuid.uuid4().hex
    if not re.fullmatch(r"[!-~]{1,100}", given):
        raise InvalidInput("a key must be 1 to 100 visible ASCII characters")
    return given if batch == 0 else f"{given}#{batch}"


def json_body(document: object, what: str) -> bytes:
    try:
        return json.dumps(document, allow_nan=False, default=builtin).encode()
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{what} cannot be sent: {error}") from None
