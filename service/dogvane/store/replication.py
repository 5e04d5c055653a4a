"""How many of a primary's replicas a write must reach before it is acknowledged.

A failover may promote any replica, so a write waits for all of them. But a replica that has died
must not stop writes for good. The primary alone cannot tell a dead replica from one that is being
promoted in its place, so the count falls only after a delay, and only while Sentinel or the cluster
confirms that it is still the primary. The count rises as soon as a replica is in sync.
"""

import math
from typing import NamedTuple

from dogvane.store.address import Endpoint

_DOWN_SECONDS = 5.0
"""How long writes wait for a replica that is known to be down."""
_OUT_OF_SYNC_SECONDS = 30.0
"""How long they wait for one that is up, but does not follow the primary."""
_LONGEST_GAP_SECONDS = 3.0


class Replicas(NamedTuple):
    """What Sentinel or the cluster says of one primary's replicas. One address says nothing."""

    endpoints: tuple[Endpoint, ...] = ()
    """The replicas that are not known to be down."""
    confirmed_until: float = math.inf
    """The monotonic time until which the primary counts as confirmed by a majority."""


class AwaitedReplicas:
    def __init__(self, listed: Replicas) -> None:
        self.count = len(listed.endpoints)
        self._short_since = -math.inf
        self._updated_at = -math.inf

    def update(self, in_sync: int | None, listed: Replicas, now: float) -> None:
        """Take the primary's own count of its replicas, which is None if it does not show it."""
        in_sync = len(listed.endpoints) if in_sync is None else in_sync
        # Time in which the primary was not seen proves nothing: its replicas may be reconnecting.
        interrupted = now - self._updated_at > _LONGEST_GAP_SECONDS
        self._updated_at = now
        if in_sync >= self.count or interrupted or now > listed.confirmed_until:
            self.count, self._short_since = max(self.count, in_sync), now
        elif now - self._short_since >= _OUT_OF_SYNC_SECONDS:
            self.count = in_sync
        elif now - self._short_since >= _DOWN_SECONDS:
            fewer = max(in_sync, len(listed.endpoints))
            if fewer < self.count:
                self.count, self._short_since = fewer, now
