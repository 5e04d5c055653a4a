"""Predictions that wait for their labels, and labels that wait for their turn."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import chain
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from dogvane.config import Config
from dogvane.errors import DogvaneError, StoreUnavailable
from dogvane.formats.saved import entries
from dogvane.formats.saved.entries import Held, Lineage
from dogvane.formats.saved.predictions import Unpacker
from dogvane.model.shapes import Prediction
from dogvane.settings import Settings
from dogvane.store.calls import run
from dogvane.store.link import Link
from dogvane.store.stream import Script

IDS_PER_CALL = 1000
"""Redis serves nobody else while a script runs."""

_DUE_BYTES = 1 << 20
_RECOUNT_SECONDS = 0.5


class Summary(NamedTuple):
    pending: int = 0
    """Predictions that have no label yet."""
    held: int = 0
    """Labels that wait for earlier predictions."""
    unstored: int = 0
    oldest_us: int | None = None
    """How long the oldest prediction has waited."""
    ready: bool = False
    """Whether the front of the queue needs a look, however long it has waited."""


class Standing(StrEnum):
    UNKNOWN = "unknown"
    WAITING = "waiting"
    HELD = "held"
    LABELLED = "labelled"
    UNDONE = "undone"
    """Labelled, but a rollback or an import has taken that out of the model."""


class Intent(StrEnum):
    """What is to become of a label, if its id still allows it."""

    HOLD = "hold"
    AMEND = "amend"
    LEARN = "learn"
    CARRY = "carry"
    """Learn it, even if its prediction has gone."""


class Kept(NamedTuple):
    id: str
    standing: Standing
    seen: bytes
    """For a script to tell whether the id still stands so."""
    place: int
    """Lower for an earlier prediction."""
    value: bytes
    unpacker: Unpacker

    def prediction(self) -> Held | None:
        return self.unpacker.held(self.id, self.value)

    def verdict(self) -> entries.Verdict:
        """The label that is held for it."""
        return entries.decode(self.seen.partition(b" ")[2], entries.Verdict)


class WaitingRoom:
    def __init__(self, link: Link, replica: str, config: Config) -> None:
        self._link = link
        self._replica = replica
        self._config = config
        self._uncounted: Counter[str] = Counter()
        self._counting: asyncio.Task[None] | None = None
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def hold(
        self, name: str, packed: Sequence[tuple[str, bytes]], shapes: Mapping[bytes, bytes]
    ) -> list[Prediction | bool]:
        """For each id and its packed prediction: whether it was kept, or the id's first answer."""
        named = {
            "replica": self._replica,
            "shapes": len(shapes),
            "max_pending": self._config.max_pending_bytes,
        }
        flat: chain[str | bytes] = chain(*shapes.items(), *packed)
        _, (outcomes, needed) = await run(self._link, "hold", name, named, *flat, purpose="durable")
        unpacker = _unpacker(needed)
        return [unpacker.answer(one) if type(one) is bytes else bool(one) for one in outcomes]

    def count_unstored(self, name: str, count: int) -> None:
        """Add predictions that the store could not take to the model's count, once it can."""
        self._uncounted[name] += count
        if self._counting is None or self._counting.done():
            self._counting = asyncio.create_task(self._count())

    async def recall(self, name: str, ids: Sequence[str]) -> list[Kept]:
        found = []
        for start in range(0, len(ids), IDS_PER_CALL):
            found += await self._look_up("recall", name, {}, ids[start : start + IDS_PER_CALL])
        return found

    async def due(self, name: str, settings: Settings) -> list[Kept]:
        """The next predictions whose turn has come, labelled or expired, oldest first."""
        named = {
            "ttl_us": settings.label_ttl_seconds * 1e6,
            "any_held": settings.label_order == "arrival",
            "most": IDS_PER_CALL,
            "most_bytes": _DUE_BYTES,
        }
        return sorted(await self._look_up("due", name, named, ()), key=lambda one: one.place)

    def turn(self, name: str) -> asyncio.Lock:
        """To settle. Two who do so at once do no harm, but one's work is wasted."""
        return self._turns.setdefault(name, asyncio.Lock())

    def labelling(self, labels: Sequence[tuple[str, Intent, bytes]], settings: Settings) -> Script:
        """Each label is its id, its intent, and what to hold or how the id was seen to stand."""
        flat = [part for id_, intent, detail in labels for part in (id_, intent.value, detail)]
        return Script("label", self._bounds(settings), flat)

    def settling(self, due: Sequence[Kept], settings: Settings) -> Script:
        flat = [part for one in due for part in (one.id, one.seen)]
        return Script("settle", self._bounds(settings), flat, when_full=True)

    def _bounds(self, settings: Settings) -> dict[str, object]:
        return {
            "ttl_us": settings.label_ttl_seconds * 1e6,
            "max_labelled": self._config.max_pending_bytes // 4,
            "most_settled": IDS_PER_CALL,
        }

    async def _look_up(
        self, script: str, name: str, named: Mapping[str, object], ids: Sequence[str]
    ) -> list[Kept]:
        _, (found, shapes, rollbacks) = await run(
            self._link, script, name, named, *ids, purpose="bulk"
        )
        unpacker, lineage = _unpacker(shapes), entries.decode(rollbacks, Lineage)
        return [
            Kept(id_.decode(), _standing(seen, lineage), seen, int(place), value, unpacker)
            for id_, seen, value, place in found
        ]

    async def _count(self) -> None:
        while self._uncounted:
            await asyncio.sleep(_RECOUNT_SECONDS)
            for name, count in list(self._uncounted.items()):
                with contextlib.suppress(DogvaneError):  # The model is gone.
                    try:
                        await run(self._link, "unstored", name, {"count": str(count)})
                    except StoreUnavailable:
                        continue
                self._uncounted -= Counter({name: count})


_STANDINGS = {standing.encode(): standing for standing in Standing}


def _standing(seen: bytes, lineage: Lineage) -> Standing:
    word, _, detail = seen.partition(b" ")
    standing = _STANDINGS[word]
    undone = standing is Standing.LABELLED and lineage.has_undone(int(detail))
    return Standing.UNDONE if undone else standing


def _unpacker(flat: list[Any]) -> Unpacker:
    return Unpacker(dict(zip(flat[::2], flat[1::2], strict=True)))
