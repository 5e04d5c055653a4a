"""The histories of a model's entities in Redis. lua/history.lua describes the keys."""

from collections.abc import AsyncIterator, Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np

from dogvane.errors import UnreadableModel
from dogvane.history import record as r
from dogvane.history.saved import RECORDS_PER_PART, stored_overall, stored_records
from dogvane.history.sums import Distinct, Layout, Sums, empty_records
from dogvane.store.calls import run
from dogvane.store.keys import model_key
from dogvane.store.lane import Command
from dogvane.store.link import Link

_QUICK_KEYS = 2048


class _Plan(msgspec.Struct, omit_defaults=True):
    keep_only: list[str] | None = None
    entities: list[str] | None = None
    counts: list[int] | None = None
    width: int | None = None
    most: int | None = None


class Change(NamedTuple):
    """A change of history, which a script makes in the same step as its other writes."""

    plan: _Plan
    sums: bytes = b""


def keeping_only(entities: Sequence[str]) -> Change:
    """Drops the history of all other entity features."""
    return Change(_Plan(keep_only=list(entities)))


def adding(sums: Sums, entities: Collection[str], most: int) -> Change:
    """Adds the sums of these `entities`, of each of which Redis keeps the `most` freshest."""
    layout, keys = sums.layout, sums.distinct.keys
    rows = np.empty((len(keys), 1 + layout.width))
    rows.view(np.uint64)[:, 0], rows[:, 1:] = keys, sums.records[:, : layout.width]
    spans = {entity: span for entity, span in sums.distinct.spans() if entity in entities}
    counts = [span.stop - span.start for span in spans.values()]
    plan = _Plan(entities=list(spans), counts=counts, width=layout.width, most=most)
    parts = [sums.overall.tobytes(), *(rows[span].tobytes() for span in spans.values())]
    return Change(plan, b"".join(parts))


def sums_in(change: Change, layout: Layout) -> Sums:
    """What `adding` was given. `layout` is the stored one, which may have grown since."""
    plan, numbers = change.plan, np.frombuffer(change.sums)
    rows = numbers[r.OVERALL_WIDTH :].reshape(-1, 1 + (plan.width or 0))
    records = empty_records(len(rows))
    records[:, : plan.width] = rows[:, 1:]
    bounds = list(accumulate(plan.counts or (), initial=0))
    distinct = Distinct(tuple(plan.entities or ()), rows[:, 0].view(np.uint64), bounds)
    return Sums(layout, numbers[: r.OVERALL_WIDTH], distinct, records)


async def read(link: Link, name: str, distinct: Distinct) -> Sums:
    """The records of these entities, in one trip."""
    key, fields = model_key(name, "history"), distinct.keys.view("V8").tolist()
    commands: list[Command] = [
        ("HMGET", f"{key}:{entity}", *fields[span])
        for entity, span in distinct.spans()
        if span.start < span.stop
    ]
    # The layout comes last, so that it covers every column of the records.
    *found, (layout, overall) = await link.call(
        key,
        *commands,
        ("HMGET", key, "layout", "overall"),
        purpose="quick" if len(fields) <= _QUICK_KEYS else "bulk",
    )
    records = stored_records([record for some in found for record in some])
    return Sums(layout_in(layout), stored_overall(overall), distinct, records)


async def replace_layout(link: Link, name: str, before: Layout | None, after: Layout) -> None:
    """Raises Raced if `before` is given, and is no longer the stored layout."""
    expected = None if before is None else {"layout": _text_of(before)}
    await change(link, name, None, expected=expected, fields={"layout": _text_of(after)})


async def change(
    link: Link, name: str, what: Change | None, kept: bytes = b"", **named: object
) -> None:
    """Make a change that goes with no entry. change_history.lua describes `kept` and `named`."""
    named, sums = named | {"history": what and what.plan}, what.sums if what else b""
    await run(link, "change_history", name, named, sums, kept, purpose="durable")


async def erase(link: Link, name: str, entity: str, key: int) -> bool:
    """False if there was no such record."""
    records = model_key(name, f"history:{entity}")
    command = ("HDEL", records, key.to_bytes(8, "little"))
    return bool((await link.call(records, command, purpose="durable"))[0])


async def counts(link: Link, name: str, entities: Sequence[str]) -> dict[str, int]:
    """How many values of each entity feature have a history."""
    key = model_key(name, "history")
    found = await link.call(key, *(("HLEN", f"{key}:{entity}") for entity in entities))
    return dict(zip(entities, found, strict=True))


async def parts(link: Link, name: str, entities: Sequence[str]) -> AsyncIterator[Sums]:
    """The whole history, as additions that rebuild it from empty."""
    key, counted = model_key(name, "history"), False
    for entity in entities:
        cursor, seen = None, set[bytes]()
        while cursor != b"0":
            scan = ("HSCAN", f"{key}:{entity}", cursor or b"0", "COUNT", RECORDS_PER_PART)
            (cursor, flat), (layout, totals) = await link.call(
                key, scan, ("HMGET", key, "layout", "overall"), purpose="bulk"
            )
            # A scan may give a key twice.
            new = {
                k: record for k, record in zip(flat[::2], flat[1::2], strict=True) if k not in seen
            }
            seen.update(new)
            if new:
                keys, overall = np.frombuffer(b"".join(new), np.uint64), stored_overall(totals)
                overall[r.ALL_LABELS :] *= not counted
                distinct, counted = Distinct((entity,), keys, [0, len(keys)]), True
                yield Sums(layout_in(layout), overall, distinct, stored_records([*new.values()]))


def _text_of(layout: Layout) -> str:
    return msgspec.json.encode(layout).decode() if layout.numbers or layout.classes else ""


def layout_in(text: bytes | None) -> Layout:
    try:
        return _decode_layout(text) if text else Layout()
    except msgspec.DecodeError as error:
        raise UnreadableModel(f"a stored history is corrupt: {error}") from None


_decode_layout = msgspec.json.Decoder(Layout).decode
