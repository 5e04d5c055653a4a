"""What the routes that write to a model have in common."""

from functools import partial
from typing import Annotated, Any, Protocol

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from dogvane.api.route import Call, reply
from dogvane.formats.bodies.decoder import decode_object
from dogvane.formats.state import State
from dogvane.intake.pipeline import is_slow
from dogvane.journal.guarded import SMALL_BYTES, compute

Timeout = Annotated[float, Meta(ge=0, le=3600, description="Seconds to wait at most.")]


class Patience(msgspec.Struct, frozen=True):
    timeout: Timeout = 30


class Waiting(msgspec.Struct, frozen=True):
    wait: Annotated[bool, Meta(description="Answer once it is learned, with the state.")] = False
    timeout: Timeout = 30


class Accepted(msgspec.Struct, gc=False):
    accepted: int
    position: str
    notes: list[str] | UnsetType = UNSET
    state: State | UnsetType = UNSET
    paused: bool | UnsetType = UNSET
    """True where a wait has ended because the model is paused."""


def is_long(call: Call[Any]) -> bool:
    return is_slow(call.content())


async def document(call: Call[Any]) -> object:
    """Decode a body that is one small object, such as settings."""
    decode = partial(decode_object, call.body, call.media_type, call.api.config.max_features)
    return await compute(decode, long=len(call.body) > SMALL_BYTES)


class Receipt(Protocol):
    position: str
    state: State | UnsetType
    paused: bool | UnsetType


async def once_learned(call: Call[Any], accepted: Receipt) -> web.Response:
    state = await call.replica.learned(call.name, accepted.position, call.query.timeout)
    accepted.state = state or UNSET
    if state is None and await call.replica.is_paused(call.name):
        accepted.paused = True
    return reply(accepted, 200 if state else 202)
