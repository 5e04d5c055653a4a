"""Sends each command to the right primary, on one server, under Sentinel or in a cluster.

redis-py's own clients retry writes, and cannot send WAIT on the connection that wrote. So this
module uses its bare connections: three to each primary, however many models there are.
"""

import asyncio
import bisect
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, get_args

from redis.crc import key_slot
from redis.exceptions import (
    AskError,
    MovedError,
    NoScriptError,
    OutOfMemoryError,
    ReadOnlyError,
    ResponseError,
)

from dogvane.errors import StoreUnavailable
from dogvane.loops import Waker, stop
from dogvane.store.address import Address, Endpoint, shown
from dogvane.store.discovery import Discovery, Layout
from dogvane.store.lane import Argument, Command, Lane
from dogvane.store.scripts import Script

log = logging.getLogger(__name__)

_SCRIPT_PLACE = re.compile(r" script: (?:[0-9a-f]{40}|on @).*")

Purpose = Literal["quick", "durable", "bulk"]
"""Each has its own connection, so large values and waits for replicas delay no heartbeat."""


class OutOfMemory(StoreUnavailable):
    """Redis has reached its `maxmemory`."""


class Node:
    """One primary. After a connection error, calls fail at once until it answers a PING again."""

    def __init__(self, link: "Link", endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.failure: StoreUnavailable | None = None
        self._link = link
        self._probe: asyncio.Task[None] | None = None
        self.lanes = {
            purpose: Lane(
                link.address.connection(endpoint),
                shown(endpoint),
                link.timeout_seconds,
                min_replicas=link.min_replicas if purpose == "durable" else 0,
                on_error=self._failed,
                diagnose=link.address.diagnose,
            )
            for purpose in get_args(Purpose)
        }

    async def send(self, commands: Sequence[Command], purpose: Purpose = "quick") -> list[Any]:
        if self.failure is not None:
            raise type(self.failure)(*self.failure.args)
        return await self.lanes[purpose].send(commands)

    async def close(self) -> None:
        self.failure = StoreUnavailable(f"Redis at {shown(self.endpoint)} is no longer in use")
        await stop(self._probe)
        await asyncio.gather(*(lane.close() for lane in self.lanes.values()))

    def _failed(self, failure: StoreUnavailable) -> None:
        if self.failure is None:
            log.warning("%s", failure)
            self._probe = asyncio.create_task(self._await_return())
        self.failure = failure
        self._link.layout_in_doubt.wake()

    async def _await_return(self) -> None:
        while self.failure is not None:
            try:
                await self.lanes["quick"].send([("PING",)])
            except StoreUnavailable:
                await asyncio.sleep(0.1)
            else:
                log.info("Redis at %s answers again", shown(self.endpoint))
                self.failure = None
                self._link.disturbances += 1


class Link:
    def __init__(self, address: Address, timeout_seconds: float, min_replicas: int = 0) -> None:
        self.address = address
        self.timeout_seconds = timeout_seconds
        self.min_replicas = min_replicas
        self.nodes: dict[Endpoint, Node] = {}
        self.disturbances = 0
        """Counts the times that a primary came back or was replaced, and so may have lost data."""
        self._discovery = Discovery(address)
        self._layout: Layout = []
        self.layout_in_doubt = Waker()
        self._refreshing = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None

    @property
    def up(self) -> bool:
        return bool(self.nodes) and all(node.failure is None for node in self.nodes.values())

    async def open(self) -> None:
        await self._refresh_layout()
        if self.address.kind != "single" and self._watcher is None:
            self._watcher = asyncio.create_task(self._watch_layout())

    async def close(self) -> None:
        await stop(self._watcher)
        await self._discovery.close()
        await asyncio.gather(*(node.close() for node in self.nodes.values()))

    def slot(self, key: str) -> int:
        """Return the key's hash slot. All the keys of one command must have the same slot."""
        return key_slot(key.encode()) if self.address.kind == "cluster" else 0

    def node(self, slot: int) -> Node:
        if not self._layout:
            raise StoreUnavailable("Redis has not been reached yet")
        index = bisect.bisect_left(self._layout, (slot,))
        return self.nodes[self._layout[min(index, len(self._layout) - 1)][1]]

    async def call(self, key: str, *commands: Command, purpose: Purpose = "quick") -> list[Any]:
        """Run commands on the primary that holds `key`."""
        return self._raise_errors(await self._routed(key, commands, purpose))

    async def run(
        self,
        script: Script,
        keys: Sequence[str],
        *arguments: Argument,
        purpose: Purpose = "quick",
        first: Sequence[Command] = (),
    ) -> Any:
        """Run a script, after the commands `first`, which must be safe to repeat."""
        tail = (len(keys), *keys, *arguments)
        replies = await self._routed(keys[0], [*first, ("EVALSHA", script.sha, *tail)], purpose)
        if isinstance(replies[-1], NoScriptError):
            replies = await self._routed(keys[0], [*first, ("EVAL", script.text, *tail)], purpose)
        return self._raise_errors(replies)[-1]

    async def scatter(self, commands: Sequence[tuple[int, Command]]) -> list[Any]:
        """Run reads, each paired with its slot. The reply of a failed read is its exception."""
        shares: defaultdict[Node, list[int]] = defaultdict(list)
        for index, (slot, _) in enumerate(commands):
            shares[self.node(slot)].append(index)
        replies: list[Any] = [None] * len(commands)

        async def ask(node: Node, share: list[int]) -> None:
            try:
                answers = await node.send([commands[index][1] for index in share])
            except StoreUnavailable as error:
                answers = [error] * len(share)
            for index, answer in zip(share, answers, strict=True):
                replies[index] = answer

        await asyncio.gather(*(ask(node, share) for node, share in shares.items()))
        return replies

    async def _routed(self, key: str, commands: Sequence[Command], purpose: Purpose) -> list[Any]:
        slot = self.slot(key)
        replies = await self.node(slot).send(commands, purpose)
        if isinstance(replies[-1], MovedError):
            await self._refresh_layout()
            replies = await self.node(slot).send(commands, purpose)
        return replies

    def _raise_errors(self, replies: list[Any]) -> list[Any]:
        for reply in replies:
            if isinstance(reply, OutOfMemoryError):
                raise OutOfMemory("Redis is out of memory (its maxmemory setting)")
            if isinstance(reply, AskError | ReadOnlyError):
                self.layout_in_doubt.wake()
                raise StoreUnavailable("Redis is changing its primary, or this one is a replica")
            if isinstance(reply, ResponseError):
                raise StoreUnavailable(f"Redis refused: {_SCRIPT_PLACE.sub('', str(reply))}")
        return replies

    async def _refresh_layout(self) -> None:
        async with self._refreshing:
            layout = await self._discovery.layout()
            if layout == self._layout:
                return
            primaries = {endpoint for _, endpoint in layout}
            retired = [node for node in self.nodes.values() if node.endpoint not in primaries]
            self.nodes = {at: self.nodes.get(at) or Node(self, at) for at in primaries}
            self._layout = layout
            self.disturbances += 1
            if self.address.kind != "single":
                log.info("Redis primaries: %s", ", ".join(sorted(map(shown, primaries))))
            await asyncio.gather(*(node.close() for node in retired))

    async def _watch_layout(self) -> None:
        while True:
            if await self.layout_in_doubt.wait(1.0):
                self._discovery.rotate()
            try:
                await self._refresh_layout()
            except StoreUnavailable as error:
                log.debug("%s", error)
            await asyncio.sleep(0.1)
