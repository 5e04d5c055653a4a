"""What only a model's owner does to its history. Each write is fenced, and cannot happen twice."""

from collections.abc import Sequence
from typing import Any

from dogvane.history.sums import Layout
from dogvane.store.history import Change, change, layout_in
from dogvane.store.keys import model_key
from dogvane.store.link import Link
from dogvane.store.tenure import Tenure


async def revise(tenure: Tenure, what: Change, before: int, after: int) -> None:
    """Add an owner's revisions. Raises Raced unless history has had exactly `before` of them."""
    await _as_owner(tenure, what, **_counting(before, after))


async def hold(tenure: Tenure, data: bytes, before: int, after: int) -> None:
    """As `revise`, but only keep `data`, from which they can be added later."""
    await _as_owner(tenure, None, data, keep=f"held {after}", **_counting(before, after))


async def release(tenure: Tenure, what: Change, key: str) -> None:
    """Add revisions that were kept under `key`. Raises Raced on a second time."""
    await _as_owner(tenure, what, release=key)


async def add_run(tenure: Tenure, what: Change, key: str, data: bytes) -> None:
    """Add plain entries, and keep `data` for their replay. Raises Raced on a second time."""
    await _as_owner(tenure, what, data, keep=key)


def _counting(before: int, after: int) -> dict[str, Any]:
    return {"expected": {"revised": str(before or "")}, "fields": {"revised": str(after)}}


async def _as_owner(tenure: Tenure, what: Change | None, data: bytes = b"", **named: Any) -> None:
    await change(tenure.link, tenure.name, what, data, tenure=tenure.id, **named)


async def progress(tenure: Tenure) -> tuple[Layout, int]:
    """The layout, and how many of the owner's revisions history has had."""
    key = model_key(tenure.name, "history")
    ((layout, revised),) = await tenure.link.call(key, ("HMGET", key, "layout", "revised"))
    return layout_in(layout), int(revised or 0)


async def kept(link: Link, name: str) -> dict[str, bytes]:
    """All that `hold` and `add_run` have kept."""
    key = model_key(name, "history_kept")
    (flat,) = await link.call(key, ("HGETALL", key), purpose="bulk")
    return dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))


async def drop_kept(tenure: Tenure, keys: Sequence[str]) -> None:
    key = model_key(tenure.name, "history_kept")
    await tenure.link.call(key, ("HDEL", key, *keys))
