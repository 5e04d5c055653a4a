"""What the routes that take rows have in common."""

from functools import partial
from typing import Annotated, Any, Protocol

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from dogvane.api.route import Call, reply
from dogvane.formats.bodies.blocks import is_block
from dogvane.formats.bodies.decoder import (
    ARROW,
    CSV,
    JSON,
    MSGPACK,
    NDJSON,
    PARQUET,
    decode_object,
    is_table,
)
from dogvane.formats.state import State
from dogvane.journal.guarded import SMALL_BYTES, compute
from dogvane.samples.sample import Sample

Timeout = Annotated[float, Meta(ge=0, le=3600, description="Seconds to wait at most.")]

NO_QUERY: dict[str, str] = {}
_MERGED_BYTES = 4096
_QUICK_BLOCK_BYTES = 1 << 21
"""A block is only checked and copied, which takes less time than a trip to a thread."""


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


def is_small(call: Call[Any]) -> bool:
    return len(call.body) <= _MERGED_BYTES and not is_table(call.media_type)


def is_long(call: Call[Any]) -> bool:
    if is_table(call.media_type):
        return True
    block = "msgpack" in call.media_type and is_block(call.body)
    return len(call.body) > (_QUICK_BLOCK_BYTES if block else SMALL_BYTES)


async def document(call: Call[Any]) -> object:
    """A body of settings, or the like."""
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


SAMPLE_BODIES = {
    JSON: Sample | list[Sample],
    NDJSON: str,
    CSV: str,
    MSGPACK: bytes,
    PARQUET: bytes,
    ARROW: bytes,
}
