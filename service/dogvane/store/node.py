"""One primary: its connections, and a watch on whether it is up and safe to write to."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, get_args

from redis.exceptions import ReadOnlyError, ResponseError

from dogvane.errors import StoreUnavailable
from dogvane.loops import Waker, stop
from dogvane.store import durability
from dogvane.store.address import Address, Endpoint, shown
from dogvane.store.lane import Command, Lane
from dogvane.store.replication import AwaitedReplicas, Replicas

log = logging.getLogger(__name__)

Purpose = Literal["quick", "durable", "bulk"]
"""Each has its own connection, so large values and waits for replicas delay no heartbeat.

A write that will be acknowledged is `durable`: it waits for the replicas, and is refused by a
server that could lose it.
"""

_INSPECT_SECONDS = 1.0
_RETRY_SECONDS = 0.1
_INFO: Command = ("INFO",)
_WAIT: Command = ("WAIT", 0, 1)
"""Returns at once. A replica refuses it, which shows its role even where INFO is denied."""


@dataclass(frozen=True)
class Terms:
    """The flags that govern the use of Redis."""

    address: Address
    timeout_seconds: float
    min_replicas: int | None
    accept_loss: bool


class Node:
    """Once a primary has failed, calls to it fail at once until it passes an inspection.

    It is inspected every second, and on each new connection before a durable write is sent.
    """

    def __init__(
        self,
        terms: Terms,
        endpoint: Endpoint,
        replicas: Replicas,
        on_failure: Callable[[], None],
        on_return: Callable[[], None],
    ) -> None:
        self.endpoint = endpoint
        self.where = shown(endpoint)
        self.replicas = replicas
        self.failure: StoreUnavailable | None = None
        self.health = durability.Health()
        self._terms = terms
        self._on_failure = on_failure
        self._on_return = on_return
        self._awaited = AwaitedReplicas(replicas)
        self._denied: set[Command] = set()
        self._logged_unsafe: dict[str, str] = {}
        self._lanes = {
            purpose: Lane(
                terms.address.connection(endpoint),
                self.where,
                terms.timeout_seconds,
                before_write=self._before_write if purpose == "durable" else None,
                on_error=self._failed,
                diagnose=terms.address.diagnose,
            )
            for purpose in get_args(Purpose)
        }
        self._inspect_now = Waker()
        self._watcher = asyncio.create_task(self._watch())

    @property
    def awaited_replicas(self) -> int:
        """How many replicas a durable write must reach now."""
        terms = self._terms
        if terms.min_replicas is not None:
            return terms.min_replicas
        # Some managed services list replicas and forbid waiting for them.
        if _WAIT in self._denied and (terms.address.kind == "single" or terms.accept_loss):
            return 0
        return self._awaited.count

    async def send(self, commands: Sequence[Command], purpose: Purpose = "quick") -> list[Any]:
        self._raise_failure()
        replies = await self._lanes[purpose].send(commands)
        if isinstance(replies[-1], ReadOnlyError):
            self._became_replica()
        return replies

    async def inspect(self) -> durability.Health:
        """Read the server's role, settings and replicas. Raise unless it answers as a primary."""
        failure = self.failure
        wanted = [durability.READ_SETTINGS, _INFO, _WAIT]
        asked = [command for command in wanted if command not in self._denied] or [("PING",)]
        replies = dict(zip(asked, await self._lanes["quick"].send(asked), strict=True))
        for command, reply in replies.items():
            if not isinstance(reply, ResponseError):
                continue
            if str(reply).startswith("BUSY"):
                self._fail(f"Redis at {self.where} is busy with a script")
            if command is _WAIT and "replica instances" in str(reply):
                self._became_replica()
            self._denied.add(command)  # Asking every second would fill its log of errors.
        health = durability.health_of(replies.get(_INFO), replies.get(durability.READ_SETTINGS))
        if health.is_replica:
            self._became_replica()
        self.health = health
        self._count_replicas()
        if failure is not None and failure is self.failure:
            log.info("Redis at %s answers again", self.where)
            self.failure = None
            self._on_return()
        return health

    def log_safety(self) -> None:
        """Log the unsafe settings, if they have changed."""
        if (unsafe := self.health.unsafe) == self._logged_unsafe:
            return
        self._logged_unsafe = unsafe
        if not unsafe:
            log.info("Redis at %s has safe settings again", self.where)
        elif self._terms.accept_loss:
            log.warning("Redis at %s %s", self.where, durability.risk_in_brief(unsafe))
        else:
            log.error("%s", self._refusal())

    def log_doubts(self) -> None:
        """Warn of what could not be checked, and of a --min-replicas that does not fit."""
        if unseen := self.health.unseen:
            lines = ", ".join(durability.safe_lines(unseen))
            log.warning("Redis at %s does not show its settings; it needs %s", self.where, lines)
        present, awaited = self._awaited.count, self.awaited_replicas
        counts = f"Redis at {self.where} has {present} replicas, and a write waits for {awaited}"
        if awaited > present and self.health.replicas_in_sync is not None:
            log.warning("%s: writes fail until --min-replicas is met", counts)
        elif awaited < present:
            log.warning("%s (--min-replicas): a failover can lose acknowledged samples", counts)

    async def close(self) -> None:
        await stop(self._watcher)
        self.failure = StoreUnavailable(f"Redis at {self.where} is no longer in use")
        await asyncio.gather(*(lane.close() for lane in self._lanes.values()))

    async def _before_write(self, reconnected: bool) -> int:
        if reconnected:  # It may have been restarted with other settings, or be another server.
            self._denied.clear()
            await self.inspect()
        self._raise_failure()
        if not self._terms.accept_loss and self.health.unsafe:
            raise StoreUnavailable(self._refusal())
        return self.awaited_replicas

    def _refusal(self) -> str:
        risk = durability.risk_in_brief(self.health.unsafe)
        return f"writes are refused without --accept-loss: Redis at {self.where} {risk}"

    def _count_replicas(self) -> None:
        before = self.awaited_replicas
        self._awaited.update(self.health.replicas_in_sync, self.replicas, time.monotonic())
        if (after := self.awaited_replicas) != before:
            level = logging.WARNING if after < before else logging.INFO
            log.log(level, "writes to Redis at %s now wait for %d replicas", self.where, after)

    def _raise_failure(self) -> None:
        if self.failure is not None:
            raise type(self.failure)(*self.failure.args)

    def _became_replica(self) -> NoReturn:
        self._fail(f"Redis at {self.where} is a replica now; reconnecting until a primary answers")

    def _fail(self, message: str) -> NoReturn:
        # A failover may first cut the connection. The true cause is then worth a line of its own.
        if self.failure is not None and str(self.failure) != message:
            log.warning("%s", message)
        self._failed(StoreUnavailable(message))
        raise StoreUnavailable(message)

    def _failed(self, failure: StoreUnavailable) -> None:
        if self.failure is None:
            log.warning("%s", failure)
            self._inspect_now.wake()
        self.failure = failure
        self._denied.clear()
        # After a managed failover, only a new connection to the address finds the new primary.
        for lane in self._lanes.values():
            lane.reconnect_before_next_use()
        self._on_failure()

    async def _watch(self) -> None:
        while True:
            await self._inspect_now.wait(_RETRY_SECONDS if self.failure else _INSPECT_SECONDS)
            with contextlib.suppress(StoreUnavailable):
                await self.inspect()
                self.log_safety()
