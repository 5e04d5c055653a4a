"""Reading the predictions and labels that were kept in key formats 1 and 2, to make them cases."""

from collections.abc import Sequence
from typing import NamedTuple

from dogvane.store.calls import run
from dogvane.store.link import Link


class Former(NamedTuple):
    id: bytes
    at_us: int
    """When it was predicted, or for one that was learned, when that was."""
    value: bytes
    """The packed prediction. It may be empty for one that was learned."""
    answer: bytes
    """What was served, if format 1 kept it apart."""
    held_label: bytes
    learned_offset: int
    """Where in the stream its label was learned; −1 while it waits."""
    place: bytes
    """Its id in the queue, if it has one."""


class FormerPage(NamedTuple):
    predictions: list[Former]
    """Oldest first, those that were learned before those that wait. Empty when none is left."""
    shapes: dict[bytes, bytes]
    rollbacks: bytes
    last_seen_us: int
    """The last time at which the earlier release is known to have been running."""


async def read_page(link: Link, name: str, done: Sequence[Former]) -> FormerPage:
    """Delete the predictions that are `done`, and give the next."""
    finished = [part for one in done for part in (one.id, one.place)]
    _, (found, shapes, rollbacks, last_us) = await run(
        link, "former_predictions", name, {}, *finished, purpose="durable"
    )
    by_digest = dict(zip(shapes[::2], shapes[1::2], strict=True))
    return FormerPage([Former(*one) for one in found], by_digest, rollbacks, last_us)
