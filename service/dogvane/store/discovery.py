"""Finds out from Sentinel or a cluster which primary holds which hash slots, and its replicas."""

import asyncio
import math
import time
from typing import Any, NamedTuple

from redis.crc import REDIS_CLUSTER_HASH_SLOTS
from redis.exceptions import ResponseError

from dogvane.errors import StoreUnavailable
from dogvane.store.address import Address, Endpoint, shown
from dogvane.store.lane import Command, Lane
from dogvane.store.replication import Replicas

_LAST_SLOT = REDIS_CLUSTER_HASH_SLOTS - 1
_TIMEOUT_SECONDS = 1.0
_CONFIRMATION_SECONDS = 3.0
_LONGEST_SILENCE_MS = 2500
"""A Sentinel pings every server and every other Sentinel once a second."""


class Layout(NamedTuple):
    ranges: list[tuple[int, Endpoint]]
    """For each range of slots, in order: its last slot and its primary."""
    replicas: dict[Endpoint, Replicas]
    """By primary."""


class Discovery:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._sources = list(address.seeds)
        self._lanes: dict[Endpoint, Lane] = {}

    async def layout(self) -> Layout:
        if self._address.kind == "single":
            return _unsharded(self._address.seeds[0], Replicas())
        ask = self._ask_sentinel if self._address.kind == "sentinel" else self._ask_cluster
        failures = []
        for source in list(self._sources):
            try:
                return await ask(source)
            except StoreUnavailable as error:
                failures.append(error)
                self._sources.sort(key=source.__eq__)
        raise failures[0]

    def rotate(self) -> None:
        """Ask another server next time, as one that is cut off would repeat an old layout."""
        self._sources.append(self._sources.pop(0))

    async def close(self) -> None:
        await asyncio.gather(*(lane.close() for lane in self._lanes.values()))

    async def _ask_sentinel(self, source: Endpoint) -> Layout:
        service = self._address.service
        questions = ("GET-MASTER-ADDR-BY-NAME", "MASTER", "REPLICAS", "SENTINELS")
        address, *details = await self._ask(source, *(("SENTINEL", q, service) for q in questions))
        if address is None:
            raise StoreUnavailable(f"the Sentinel at {shown(source)} knows no service {service}")
        primary = address[0].decode(), int(address[1])
        if any(isinstance(reply, ResponseError) for reply in details):  # An ACL denies them.
            return _unsharded(primary, Replicas())
        return _unsharded(primary, _replicas_by_sentinel(primary, *details))

    async def _ask_cluster(self, source: Endpoint) -> Layout:
        slots, info = await self._ask(source, ("CLUSTER", "SLOTS"), ("CLUSTER", "INFO"))
        confirmed = isinstance(info, ResponseError) or b"cluster_state:ok" in info
        ranges, replicas, members = [], {}, set(self._address.seeds)
        # A replica is left out of this reply once a majority of the primaries find it down.
        for _, last, *nodes in slots:
            # An empty host means "the one that you asked".
            found = [((host or b"").decode() or source[0], port) for host, port, *_ in nodes]
            ranges.append((last, found[0]))
            replicas[found[0]] = Replicas(tuple(found[1:]), _confirmed_until(confirmed))
            members.update(found)
        if not ranges:
            raise StoreUnavailable(f"the cluster at {shown(source)} serves no slots")
        kept = [known for known in self._sources if known in members]
        self._sources = kept + sorted(members.difference(kept))
        for gone in self._lanes.keys() - members:
            await self._lanes.pop(gone).close()
        return Layout(sorted(ranges), replicas)

    async def _ask(self, source: Endpoint, *commands: Command) -> list[Any]:
        """Only the first command must succeed. Another's reply may be its error."""
        if source not in self._lanes:
            sentinel = self._address.kind == "sentinel"
            connection = self._address.connection(source, sentinel=sentinel)
            self._lanes[source] = Lane(connection, shown(source), _TIMEOUT_SECONDS)
        replies = await self._lanes[source].send(commands)
        if isinstance(replies[0], ResponseError):
            kind = self._address.kind
            raise StoreUnavailable(f"{shown(source)} does not answer as a {kind}: {replies[0]}")
        return replies


def _unsharded(primary: Endpoint, replicas: Replicas) -> Layout:
    return Layout([(_LAST_SLOT, primary)], {primary: replicas})


def _confirmed_until(confirmed: bool) -> float:
    return time.monotonic() + _CONFIRMATION_SECONDS if confirmed else -math.inf


class _Instance(NamedTuple):
    """A server or another Sentinel, as one Sentinel sees it."""

    endpoint: Endpoint
    answers: bool


def _instance(reply: list[bytes]) -> _Instance:
    fields = dict(zip(reply[::2], reply[1::2], strict=True))
    troubled = {b"s_down", b"disconnected", b"failover_in_progress"} & set(
        fields[b"flags"].split(b",")
    )
    answers = not troubled and int(fields[b"last-ok-ping-reply"]) < _LONGEST_SILENCE_MS
    return _Instance((fields[b"ip"].decode(), int(fields[b"port"])), answers)


def _replicas_by_sentinel(
    primary: Endpoint, master: list[bytes], replicas: list[list[bytes]], others: list[list[bytes]]
) -> Replicas:
    """Believe that a replica is down only from a Sentinel that hears a majority of the others.

    One that is cut off with the primary finds all replicas down while one is being promoted.
    """
    in_touch = 1 + sum(_instance(other).answers for other in others)
    confirmed = _instance(master) == (primary, True) and 2 * in_touch > 1 + len(others)
    listed = [one for one in map(_instance, replicas) if one.endpoint != primary]
    endpoints = tuple(one.endpoint for one in listed if one.answers or not confirmed)
    return Replicas(endpoints, _confirmed_until(confirmed))
