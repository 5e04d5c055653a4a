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
from typing import Any

from redis.crc import key_slot
from redis.exceptions import (
    AskError,
    ClusterDownError,
    MovedError,
    NoScriptError,
    OutOfMemoryError,
    ResponseError,
)

from dogvane.errors import InvalidInput, StoreUnavailable
from dogvane.loops import Waker, stop
from dogvane.store import durability, keys
from dogvane.store.address import Address, Endpoint, shown
from dogvane.store.discovery import Discovery
from dogvane.store.lane import Argument, Command, Lane
from dogvane.store.node import Node, Purpose, Terms
from dogvane.store.scripts import Script

log = logging.getLogger(__name__)

_SCRIPT_PLACE = re.compile(r" script: (?:[0-9a-f]{40}|on @).*")


class OutOfMemory(StoreUnavailable):
    """Redis has reached its `maxmemory`."""


class Link:
    """The connections to the store.

    Args:
        address: Where Redis, its Sentinels or its cluster are.
        timeout_seconds: How long Redis may take to answer.
        min_replicas: How many replicas a durable write must reach. None means all that are up.
        accept_loss: Whether to write to a server whose settings let it lose writes.
    """

    def __init__(
        self,
        address: Address,
        timeout_seconds: float,
        min_replicas: int | None = None,
        accept_loss: bool = False,
    ) -> None:
        self.address = address
        self.timeout_seconds = timeout_seconds
        self.accept_loss = accept_loss
        self.nodes: dict[Endpoint, Node] = {}
        self.disturbances = 0
        """Counts the times that a primary came back or was replaced, and so may have lost data."""
        self._terms = Terms(address, timeout_seconds, min_replicas, accept_loss)
        self._discovery = Discovery(address)
        self._ranges: list[tuple[int, Endpoint]] = []
        self._sharded = address.kind == "cluster"
        self._layout_in_doubt = Waker()
        self._refreshing = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None

    @property
    def up(self) -> bool:
        return bool(self.nodes) and all(node.failure is None for node in self.nodes.values())

    @property
    def min_replicas(self) -> int:
        """The most replicas that a durable write waits for now, on any primary."""
        return max((node.awaited_replicas for node in self.nodes.values()), default=0)

    @property
    def unsafe(self) -> dict[str, str]:
        """The settings with which some primary can lose writes, and their values."""
        return {k: v for node in self.nodes.values() for k, v in node.health.unsafe.items()}

    @property
    def evicted_keys(self) -> int:
        return sum(node.health.evicted_keys for node in self.nodes.values())

    async def open(self) -> None:
        """Connect, and check the store. After `StoreUnavailable` it may be called again.

        Raises:
            InvalidInput: The store cannot do the job, or can lose writes without `accept_loss`.
        """
        await self._refresh_layout()
        if self.address.kind != "single" and self._watcher is None:
            self._watcher = asyncio.create_task(self._watch_layout())
        nodes = list(self.nodes.values())
        servers = {node.where: await node.inspect() for node in nodes}
        await self._probe()
        # A replica's settings matter from the moment that it is promoted.
        replicas = [replica for node in nodes for replica in node.replicas.endpoints]
        found = await asyncio.gather(*map(self._health_of_replica, replicas))
        servers.update(zip(map(shown, replicas), found, strict=True))
        unsafe = {where: health.unsafe for where, health in servers.items() if health.unsafe}
        if unsafe and not self.accept_loss:
            raise InvalidInput(durability.refusal_to_start(unsafe))
        for node in nodes:
            node.log_safety()
            node.log_doubts()

    async def close(self) -> None:
        await stop(self._watcher)
        await self._discovery.close()
        await asyncio.gather(*(node.close() for node in self.nodes.values()))

    def slot(self, key: str) -> int:
        """Return the key's hash slot. All the keys of one command must have the same slot."""
        return key_slot(key.encode()) if self._sharded else 0

    def node(self, slot: int) -> Node:
        if not self._ranges:
            raise StoreUnavailable("Redis has not been reached yet")
        index = bisect.bisect_left(self._ranges, (slot,))
        return self.nodes[self._ranges[min(index, len(self._ranges) - 1)][1]]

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

    async def run_each(
        self, script: Script, calls: Sequence[tuple[Sequence[str], Sequence[Argument]]]
    ) -> list[Any]:
        """Run a script durably for each pair of keys and arguments, in one trip to each primary.

        The reply of a call that failed is its exception.
        """

        async def send(head: Command, places: Sequence[int]) -> list[Any]:
            commands = [
                (self.slot(used[0]), (*head, len(used), *used, *arguments))
                for used, arguments in map(calls.__getitem__, places)
            ]
            return await self.scatter(commands, "durable")

        replies = await send(("EVALSHA", script.sha), range(len(calls)))
        if again := [n for n, reply in enumerate(replies) if isinstance(reply, NoScriptError)]:
            for place, reply in zip(again, await send(("EVAL", script.text), again), strict=True):
                replies[place] = reply
        return replies

    async def scatter(
        self, commands: Sequence[tuple[int, Command]], purpose: Purpose = "quick"
    ) -> list[Any]:
        """Run commands, each paired with its slot. The reply of one that fails is its exception."""
        shares: defaultdict[Node, list[int]] = defaultdict(list)
        for index, (slot, _) in enumerate(commands):
            shares[self.node(slot)].append(index)
        replies: list[Any] = [None] * len(commands)

        async def ask(node: Node, share: list[int]) -> None:
            try:
                answers = await node.send([commands[index][1] for index in share], purpose)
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
            if isinstance(reply, AskError):
                self._layout_in_doubt.wake()
                raise StoreUnavailable("Redis is moving this model to another shard")
            if isinstance(reply, ResponseError):
                raise StoreUnavailable(f"Redis refused: {_SCRIPT_PLACE.sub('', str(reply))}")
        return replies

    async def _probe(self) -> None:
        """Try the newest feature in use, and see whether one command may span hash slots."""
        node = self.node(self.slot(keys.MODELS))
        if self.address.kind == "single" and node.health.in_cluster:
            raise InvalidInput(
                f"Redis at {node.where} is part of a cluster: begin the URL with redis+cluster://"
            )
        streams = keys.model_key("_a", "probe"), keys.model_key("_b", "probe")
        # Version numbers say little: Valkey gives Redis 7.2.4. Some services want a key in EVAL.
        scripted, spanning = await node.send(
            [
                ("EVAL", "#!lua flags=no-writes\nreturn 1", 1, keys.MODELS),
                ("XREAD", "STREAMS", *streams, 0, 0),
            ]
        )
        passing = isinstance(scripted, ClusterDownError | MovedError | AskError)
        if isinstance(scripted, ResponseError) and not passing:
            raise InvalidInput(
                f"Redis at {node.where} cannot run the scripts; 7.0 or later is needed ({scripted})"
            )
        self._sharded |= isinstance(spanning, ResponseError)

    async def _health_of_replica(self, endpoint: Endpoint) -> durability.Health:
        """A replica that cannot be reached, or shows nothing, is checked when it is promoted."""
        lane = Lane(self.address.connection(endpoint), shown(endpoint), self.timeout_seconds)
        try:
            return durability.health_of(*await lane.send([("INFO",), durability.READ_SETTINGS]))
        except StoreUnavailable:
            return durability.Health()
        finally:
            await lane.close()

    def _count_disturbance(self) -> None:
        self.disturbances += 1

    async def _refresh_layout(self) -> None:
        async with self._refreshing:
            ranges, primaries = await self._discovery.layout()
            for endpoint in primaries.keys() & self.nodes.keys():
                self.nodes[endpoint].replicas = primaries[endpoint]
            if ranges == self._ranges:
                return
            retired = [node for node in self.nodes.values() if node.endpoint not in primaries]
            callbacks = self._layout_in_doubt.wake, self._count_disturbance
            self.nodes = {
                endpoint: self.nodes.get(endpoint)
                or Node(self._terms, endpoint, listed, *callbacks)
                for endpoint, listed in primaries.items()
            }
            self._ranges = ranges
            self._count_disturbance()
            if self.address.kind != "single":
                log.info("Redis primaries: %s", ", ".join(sorted(map(shown, primaries))))
            await asyncio.gather(*(node.close() for node in retired))

    async def _watch_layout(self) -> None:
        while True:
            if await self._layout_in_doubt.wait(1.0):
                self._discovery.rotate()
            try:
                await self._refresh_layout()
            except StoreUnavailable as error:
                log.debug("%s", error)
            await asyncio.sleep(0.1)
