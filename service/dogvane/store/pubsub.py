"""The one pub/sub connection of a replica.

Messages are only hints, and may be lost. So each listener also reads the store from time to time,
and whenever its subscription is renewed.
"""

import asyncio
import logging
from collections.abc import Callable

from redis.asyncio.connection import AbstractConnection

from dogvane.errors import StoreUnavailable
from dogvane.loops import Waker
from dogvane.store.lane import CONNECTION_ERRORS
from dogvane.store.link import Link
from dogvane.store.node import Node

log = logging.getLogger(__name__)

Handler = Callable[[bytes | None], None]
"""Is called with each message, and with None whenever the subscription begins."""

_PING_SECONDS = 1.0
_LOST = (*CONNECTION_ERRORS, StoreUnavailable)


class Listener:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._handlers: dict[bytes, Handler] = {}
        self._changed: set[bytes] = set()
        self._waker = Waker()

    def listen(self, channel: str, handler: Handler) -> None:
        self._handlers[channel.encode()] = handler
        self._mark_changed(channel)

    def ignore(self, channel: str) -> None:
        self._handlers.pop(channel.encode(), None)
        self._mark_changed(channel)

    async def run(self) -> None:
        while True:
            # A cluster passes each message to all of its nodes, so any will do.
            for node in [node for node in self._link.nodes.values() if node.failure is None][:1]:
                connection = self._link.address.connection(node.endpoint)
                try:
                    await self._stay_subscribed(connection, node)
                except* _LOST as errors:
                    log.debug("the subscription was lost: %s", errors.exceptions[0])
                finally:
                    await connection.disconnect(nowait=True)
            await asyncio.sleep(0.1)

    def _mark_changed(self, channel: str) -> None:
        self._changed.add(channel.encode())
        self._waker.wake()

    async def _stay_subscribed(self, connection: AbstractConnection, node: Node) -> None:
        async with asyncio.timeout(self._link.timeout_seconds):
            await connection.connect()  # type: ignore[no-untyped-call]
        self._changed, disturbances = set(self._handlers), self._link.disturbances
        async with asyncio.TaskGroup() as group:
            group.create_task(self._receive(connection))
            # After a disturbance, this connection may lead to a server that is no longer in use.
            while connection.is_connected and self._link.disturbances == disturbances:
                if node.failure is not None:
                    break
                changed, self._changed = self._changed, set()
                commands = [
                    ("SUBSCRIBE" if channel in self._handlers else "UNSUBSCRIBE", channel)
                    for channel in changed
                ]
                await connection.send_packed_command(
                    connection.pack_commands(commands or [("PING",)]), check_health=False
                )
                await self._waker.wait(_PING_SECONDS)
            raise StoreUnavailable("the node has failed or was replaced")

    async def _receive(self, connection: AbstractConnection) -> None:
        while True:
            async with asyncio.timeout(_PING_SECONDS + self._link.timeout_seconds):
                kind, channel, *rest = await connection.read_response()
            if (handler := self._handlers.get(channel)) is None:
                continue
            if kind == b"message":
                handler(rest[0])
            elif kind == b"subscribe":
                handler(None)
