"""The way to Redis, be it one server, Sentinel or a cluster.

redis-py's own clients retry writes, and cannot send WAIT down the connection that wrote. So this
routes over its bare connections: three to each primary, however many models there are.
"""

import asyncio
import bisect
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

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
"""Large transfers and waits for replication never hold up a heartbeat or a read."""


class OutOfMemory(StoreUnavailable):
    """Redis has reached its `maxmemory`."""


class Node:
    """A primary. Once it has failed, calls fail at once until it answers a PING again."""

    def __init__(self, link: "Link", endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.failure: StoreUnavailable | None = None
        self._link = link
        self._probe: asyncio.Task[None] | None = None
        self.lanes: dict[Purpose, Lane] = {
            "quick": self._lane(0),
            "bulk": self._lane(0),
            "durable": self._lane(link.min_replicas),
        }

    async def send(self, commands: Sequence[Command], purpose: Purpose = "quick") -> list[Any]:
        if self.failure is not None:
            raise type(self.failure)(*self.failure.args)
        return await self.lanes[purpose].send(commands)

    async def close(self) -> None:
        self.failure = StoreUnavailable(f"Redis at {shown(self.endpoint)} is no longer in use")
        await stop(self._probe)
        await asyncio.gather(*(lane.close() for lane in self.lanes.values()))

    def _lane(self, min_replicas: int) -> Lane:
        return Lane(
            self._link.address.connection(self.endpoint),
            shown(self.endpoint),
            self._link.timeout_seconds,
            min_replicas=min_replicas,
            on_error=self._failed,
            trouble=self._link.address.trouble,
        )

    def _failed(self, failure: StoreUnavailable) -> None:
        if self.failure is None:
            log.warning("%s", failure)
            self._probe = asyncio.create_task(self._await_return())
        self.failure = failure
        self._link.suspect()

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
        """Rises when a primary returns or is replaced: what was read before may be gone."""
        self._discovery = Discovery(address)
        self._layout: Layout = []
        self._doubt = Waker()
        self._looking = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None

    @property
    def up(self) -> bool:
        return bool(self.nodes) and all(node.failure is None for node in self.nodes.values())

    async def open(self) -> None:
        await self._look()
        if self.address.kind != "single" and self._watcher is None:
            self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        await stop(self._watcher)
        await self._discovery.close()
        await asyncio.gather(*(node.close() for node in self.nodes.values()))

    def suspect(self) -> None:
        self._doubt.wake()

    def slot(self, key: str) -> int:
        """Keys may share a command only if they share this."""
        return key_slot(key.encode()) if self.address.kind == "cluster" else 0

    def node(self, slot: int) -> Node:
        if not self._layout:
            raise StoreUnavailable("Redis has not been reached yet")
        index = bisect.bisect_left(self._layout, (slot,))
        return self.nodes[self._layout[min(index, len(self._layout) - 1)][1]]

    async def call(self, key: str, *commands: Command, purpose: Purpose = "quick") -> list[Any]:
        """Run commands on the primary that holds `key`."""
        return self._accepted(await self._routed(key, commands, purpose))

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
        return self._accepted(replies)[-1]

    async def scatter(self, commands: Sequence[tuple[int, Command]]) -> list[Any]:
        """Run reads, each given with its slot. One that fails gives its exception as its reply."""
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
            await self._look()
            replies = await self.node(slot).send(commands, purpose)
        return replies

    def _accepted(self, replies: list[Any]) -> list[Any]:
        for reply in replies:
            if isinstance(reply, OutOfMemoryError):
                raise OutOfMemory("Redis is out of memory (its maxmemory setting)")
            if isinstance(reply, AskError | ReadOnlyError):
                self.suspect()
                raise StoreUnavailable("Redis is changing its primary, or this one is a replica")
            if isinstance(reply, ResponseError):
                raise StoreUnavailable(f"Redis refused: {_SCRIPT_PLACE.sub('', str(reply))}")
        return replies

    async def _look(self) -> None:
        async with self._looking:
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

    async def _watch(self) -> None:
        while True:
            if await self._doubt.wait(1.0):
                self._discovery.doubt()
            try:
                await self._look()
            except StoreUnavailable as error:
                log.debug("%s", error)
            await asyncio.sleep(0.1)
