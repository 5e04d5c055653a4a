"""How an operation is written down, so that one text serves both clients.

An operation is a plan: a generator that yields calls, is sent each reply or thrown its error,
and returns the result. It does no I/O. `Client` and `AsyncClient` only carry out its steps.
"""

import functools
import inspect
import json
import re
import uuid
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args
from urllib.parse import quote

from dogvane_client.errors import InvalidInput
from dogvane_client.values import builtin

JSON = "application/json"
MSGPACK = "application/msgpack"


@dataclass(frozen=True, slots=True)
class Call:
    """One request that is safe to repeat."""

    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    content_type: str = JSON
    key: str | None = None
    waits: bool = False
    """A 202 means "stored, not yet applied", so the call is repeated until it is."""
    raw: bool = False
    """The reply is its bytes, not parsed JSON."""
    once: bool = False
    """A probe: its failure is the answer, so it is not retried."""
    unless: str | None = None
    """An ETag. If it is still current, the reply is None."""


T = TypeVar("T")
Plan = Generator[Call, Any, T]
Method = TypeVar("Method", bound=Callable[..., Any])


def as_method(method: Method, plan: Callable[..., Any]) -> Method:
    """Give a method the name, the text and the arguments of its plan, for `help()`."""
    functools.update_wrapper(method, plan)
    signature = inspect.signature(plan)
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__dict__["__signature__"] = signature.replace(
        parameters=[own, *signature.parameters.values()],
        return_annotation=get_args(signature.return_annotation)[-1],
    )
    return method


def model_path(name: str, *rest: str) -> str:
    parts = (name, *rest)
    for part in parts:
        # A URL drops such a part: deleting the snapshot ".." would delete its model.
        if not isinstance(part, str) or part in ("", ".", ".."):
            raise InvalidInput(f"{part!r} cannot be the name of a model or a snapshot")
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
