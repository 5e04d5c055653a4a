"""Counting the rows that this replica predicts, for the input alarms.

Each replica counts by itself, and regularly adds its counts to the watch that is kept in Redis.
"""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from dogvane.errors import DogvaneError
from dogvane.formats.saved import entries
from dogvane.formats.state import timestamp
from dogvane.model.model import Model
from dogvane.model.shapes import Prediction
from dogvane.monitors.inputs.shapes import InputAlarm, Inputs
from dogvane.monitors.inputs.tally import Tally, Windows
from dogvane.monitors.inputs.watch import Watch
from dogvane.samples.batch import Batch
from dogvane.store import inputs
from dogvane.store.calls import Missing, Raced
from dogvane.store.link import Link

_TICK_SECONDS = 0.5
_BUSY_SECONDS = 0.05
"""The most time spent in each tick. The models that have waited longest go first."""
_PART_SECONDS = 10.0
"""Counts are flushed after this long, even if they do not fill a window."""
_MOST_BYTES = 64 << 20
_ATTEMPTS = 8


@dataclass(slots=True)
class _Counted:
    tally: Tally = field(default_factory=Tally)
    flushed_at: float = field(default_factory=time.monotonic)
    flushing: asyncio.Lock = field(default_factory=asyncio.Lock)


class InputWatch:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._seen: dict[str, _Counted] = {}

    def saw(self, name: str, model: Model, batch: Batch, made: Sequence[Prediction]) -> None:
        """Count rows that were predicted. Call it while the model is still held, on any thread."""
        seen = self._seen.get(name) or self._seen.setdefault(name, _Counted())
        labels = [prediction.label for prediction in made]
        seen.tally.add(model.schema, batch, labels, model.usual_features)

    def forget(self, name: str) -> None:
        self._seen.pop(name, None)

    async def report(self, name: str) -> Inputs:
        """The health of the inputs, including all that this replica has predicted so far."""
        if seen := self._seen.get(name):
            await self._flush(name, seen)
        _, stored = await inputs.load(self._link, name)
        return await asyncio.to_thread(lambda: Watch.unpack(stored).report())

    async def restart(self, name: str) -> None:
        """Take the rows that come from now on as the usual ones."""
        self.forget(name)
        await inputs.replace(self._link, name, None, Watch(restarted=True).pack(), b"[]")

    async def active_alarms(self, names: Sequence[str]) -> dict[str, list[InputAlarm]]:
        found = await inputs.alarms(self._link, names)
        return {name: entries.decode(alarms, list[InputAlarm]) for name, alarms in found.items()}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            waiting = sorted(self._seen.copy().items(), key=lambda item: item[1].flushed_at)
            self._limit_memory(waiting)
            for name, seen in waiting:
                overdue = seen.tally.has_rows and now - seen.flushed_at > _PART_SECONDS
                if (seen.tally.has_window or overdue) and self._link.up:
                    await self._flush(name, seen)
                    if time.monotonic() - now > _BUSY_SECONDS:
                        break

    def _limit_memory(self, waiting: list[tuple[str, _Counted]]) -> None:
        excess = sum(seen.tally.bytes for _, seen in waiting) - _MOST_BYTES
        for name, seen in waiting:
            if excess > 0:
                excess -= seen.tally.bytes
                self.forget(name)

    async def _flush(self, name: str, seen: _Counted) -> None:
        """Add the counts to the shared watch. If that fails, an alarm is only delayed."""
        async with seen.flushing:
            seen.flushed_at, windows = time.monotonic(), seen.tally.take()
            try:
                for _ in range(_ATTEMPTS if windows else 0):
                    revision, stored = await inputs.load(self._link, name)
                    judged = await asyncio.to_thread(_updated_watch, stored, windows)
                    with contextlib.suppress(Raced):
                        return await inputs.replace(self._link, name, revision, *judged)
            except Missing:
                self.forget(name)
            except DogvaneError:
                pass


def _updated_watch(stored: bytes, windows: list[Windows]) -> tuple[bytes, bytes]:
    watch = Watch.unpack(stored)
    watch.take(windows, timestamp())
    return watch.pack(), msgspec.json.encode(watch.alarms)
