"""The open event streams, and freeing those whose reader has gone or is stuck."""

import asyncio
import time
from dataclasses import dataclass, field

from dogvane.formats.state import State
from dogvane.loops import Waker
from dogvane.monitors.inputs.shapes import Cause, InputAlarm

_HEARTBEAT_SECONDS = 10
_STALLED_SECONDS = 30


@dataclass(eq=False, slots=True)
class Subscriber:
    transport: asyncio.Transport
    waker: Waker
    written_at: float
    sent: State | None = None
    alarms: int = 0
    """The number of the last drift alarm that it was sent, or that came before it connected."""
    input_alarms: dict[tuple[str | None, Cause, str], InputAlarm] = field(default_factory=dict)
    """The active input alarms that it was sent, by feature, cause and time."""


async def watch_subscribers(subscribers: set[Subscriber]) -> None:
    """aiohttp does not tell a handler that its peer has gone, nor free one that is stuck."""
    while True:
        await asyncio.sleep(0.5)
        now = time.monotonic()
        for subscriber in subscribers:
            silent_seconds = now - subscriber.written_at
            if silent_seconds > _STALLED_SECONDS and subscriber.transport.get_write_buffer_size():
                subscriber.transport.abort()
            if silent_seconds > _HEARTBEAT_SECONDS or subscriber.transport.is_closing():
                subscriber.waker.wake()
