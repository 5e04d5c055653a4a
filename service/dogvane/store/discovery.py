"""Finds out from Sentinel or a cluster which primary holds which hash slots."""

import asyncio
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS
from redis.exceptions import ResponseError

from dogvane.errors import StoreUnavailable
from dogvane.store.address import Address, Endpoint, shown
from dogvane.store.lane import Command, Lane

Layout = list[tuple[int, Endpoint]]
"""For each range of slots, in order: its last slot and its primary."""

_LAST_SLOT = REDIS_CLUSTER_HASH_SLOTS - 1
_TIMEOUT_SECONDS = 1.0


class Discovery:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._sources = list(address.seeds)
        self._lanes: dict[Endpoint, Lane] = {}

    async def layout(self) -> Layout:
        if self._address.kind == "single":
            return [(_LAST_SLOT, self._address.seeds[0])]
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
        reply = await self._ask(source, ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service))
        if reply is None:
            raise StoreUnavailable(f"the Sentinel at {shown(source)} knows no service {service}")
        return [(_LAST_SLOT, (reply[0].decode(), int(reply[1])))]

    async def _ask_cluster(self, source: Endpoint) -> Layout:
        layout, members = [], set(self._address.seeds)
        for _, last, *nodes in await self._ask(source, ("CLUSTER", "SLOTS")):
            # An empty host means "the one that you asked".
            found = [((host or b"").decode() or source[0], port) for host, port, *_ in nodes]
            layout.append((last, found[0]))
            members.update(found)
        if not layout:
            raise StoreUnavailable(f"the cluster at {shown(source)} serves no slots")
        kept = [known for known in self._sources if known in members]
        self._sources = kept + sorted(members.difference(kept))
        for gone in self._lanes.keys() - members:
            await self._lanes.pop(gone).close()
        return sorted(layout)

    async def _ask(self, source: Endpoint, command: Command) -> Any:
        if source not in self._lanes:
            sentinel = self._address.kind == "sentinel"
            connection = self._address.connection(source, sentinel=sentinel)
            self._lanes[source] = Lane(connection, shown(source), _TIMEOUT_SECONDS)
        (reply,) = await self._lanes[source].send([command])
        if isinstance(reply, ResponseError):
            kind = self._address.kind
            raise StoreUnavailable(f"{shown(source)} does not answer as a {kind}: {reply}")
        return reply
