"""The models that this replica owns, and how it shares them with the other replicas.

A lease only tells the others when a replica may be presumed dead. Safety does not depend on it:
each read and write of an owner is checked against its tenure, which the next claim replaces.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping
from itertools import starmap

from dogvane.errors import BrokenModel, StoreUnavailable
from dogvane.loops import Waker, stop
from dogvane.owner.owner import Owner
from dogvane.owner.session import Surroundings
from dogvane.store import audit, models, roster
from dogvane.store.calls import Fenced, Missing
from dogvane.store.link import Link
from dogvane.store.tenure import Tenure, tenures_of, with_news

log = logging.getLogger(__name__)

_AUDITS_PER_SWEEP = 4
_CLAIMS_AT_ONCE = 256


def fair_share(replica: str, owned: Mapping[str, int], total: int) -> int:
    """How many models `replica` should own. Odd ones stay with the busiest, so that few move."""
    each, extra = divmod(total, len(owned))
    ranked = sorted(owned, key=lambda other: (-owned[other], other))
    return each + (replica in ranked[:extra])


class Fleet:
    def __init__(self, link: Link, replica: str, context: Surroundings) -> None:
        self.owners: dict[str, Owner] = {}
        self.unreadable: set[str] = set()
        """Models in a newer format, which this release cannot even claim."""
        self._link = link
        self._replica = replica
        self._context = context
        self._lease_seconds = context.config.lease_seconds
        self._beat_seconds = min(0.5, self._lease_seconds / 5)
        self._tasks: dict[Owner, asyncio.Task[None]] = {}
        self._claiming: set[str] = set()
        self._roster = roster.Roster(True, {replica: 0}, b"")
        self._names: set[str] = set()
        self._revision: bytes | None = None
        self._store_events = link.disturbances, link.evicted_keys
        self._lease_until = 0.0
        self._grace_until = 0.0
        self._beat_now = Waker()
        self._balance_now = Waker()
        self._leaving = False

    @property
    def current(self) -> bool:
        """False if the lease has run out, so that other replicas may have taken the models."""
        return time.monotonic() < self._lease_until or not self._link.up

    @property
    def listed(self) -> int:
        """How many models the store has, as of the last look."""
        return len(self._names | self.owners.keys())

    def knows(self, name: str) -> bool:
        """Whether the store had a model of this name, as of the last look."""
        return name in self.owners or name in self._names

    def notify(self, name: str, urgent: bool) -> None:
        if (owner := self.owners.get(name)) is None:
            return
        if urgent:
            owner.wake()
        else:
            owner.nudge()

    def hurry(self) -> None:
        self._beat_now.wake()

    async def join(self) -> None:
        await self._heartbeat()
        self._grace_until = 0.0
        await self._balance()

    async def settle(self) -> None:
        """Wait until the models that this replica owns now are loaded and have caught up."""
        for owner in list(self.owners.values()):
            while owner.starting:
                await asyncio.sleep(0.01)

    def start(self) -> list[asyncio.Task[None]]:
        loops = (self._keep_lease(), self._keep_balancing(), self._keep_sweeping())
        return [asyncio.create_task(loop) for loop in loops]

    async def leave(self, seconds: float) -> None:
        """Hand every model over. The tasks of `start` must have been stopped."""
        self._leaving = True
        await self._release(list(self._tasks), seconds)
        await stop(*self._tasks.values())
        with contextlib.suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(0.3):
                await roster.leave(self._link, self._replica)

    async def adopt(self, name: str, previous: str = "") -> None:
        """Take a model over from the tenure `previous`, unless another replica does so first."""
        if name in self._claiming or self._leaving:
            return
        self._claiming.add(name)
        try:
            tenure = await Tenure(self._link, name, self._replica).claim(previous)
        except (Fenced, Missing, StoreUnavailable):
            return
        except BrokenModel as error:
            log.error("%s", error)
            self.unreadable.add(name)
            return
        finally:
            self._claiming.discard(name)
        self.drop(name)
        owner = self.owners[name] = Owner(tenure, self._context)
        self._context.journal.shelf.open(name)
        self._tasks[owner] = asyncio.create_task(self._own(owner))

    def drop(self, name: str) -> None:
        """Stop serving from a model that is known to be gone."""
        if (owner := self.owners.pop(name, None)) is not None:
            self._context.journal.shelf.close(name)
            owner.stop()

    async def _own(self, owner: Owner) -> None:
        try:
            await owner.run()
        finally:
            del self._tasks[owner]
            if self.owners.get(owner.name) is owner:
                self.drop(owner.name)

    async def _keep_lease(self) -> None:
        while True:
            await self._beat_now.wait(self._beat_seconds)
            with contextlib.suppress(StoreUnavailable):
                await self._heartbeat()
                self._balance_now.wake()

    async def _heartbeat(self) -> None:
        sent = time.monotonic()
        self._roster = await roster.heartbeat(
            self._link, self._replica, self._lease_seconds, len(self.owners)
        )
        if not self._roster.lease_held or sent > self._lease_until:
            # If the store was down, the other replicas' leases ran out too. Let them renew.
            self._grace_until = time.monotonic() + 2 * self._beat_seconds
            self._recheck_all()
        self._lease_until = sent + self._lease_seconds

    def _recheck_all(self) -> None:
        self._revision = None
        for owner in self.owners.values():
            owner.recheck()

    async def _keep_balancing(self) -> None:
        while True:
            await self._balance_now.wait()
            with contextlib.suppress(StoreUnavailable):
                await self._balance()

    async def _balance(self) -> None:
        if (revision := self._roster.revision) != self._revision:
            self._names = set(await models.names(self._link))
            self.unreadable &= self._names
            for name in self.owners.keys() - self._names:
                await models.reconcile(self._link, name)
            self._revision = revision
        owned = self._roster.owned | {self._replica: len(self.owners)}
        names = (self._names | self.owners.keys()) - self.unreadable
        wanted_count = fair_share(self._replica, owned, len(names)) - len(self.owners)
        if wanted_count < 0:
            await self._release(list(self.owners.values())[wanted_count:], self._lease_seconds)
            await self._heartbeat()
            await roster.announce_vacancy(self._link)
        elif sum(owned.values()) < len(names):
            await self._claim_orphans(sorted(names - self.owners.keys()), wanted_count)

    async def _claim_orphans(self, names: list[str], wanted_count: int) -> None:
        tenures = await tenures_of(self._link, names)
        # Read the roster after the tenures, or a replica that has just joined would seem dead.
        await self._heartbeat()
        in_grace = time.monotonic() < self._grace_until
        ours, orphans = [], []
        for name, tenure in tenures.items():
            replica = (tenure or "").partition(":")[0]
            if tenure is None:
                await self._unlist(name)
            elif replica == self._replica:
                # The reply to a claim was lost, or a release was.
                ours.append((name, tenure))
            elif not tenure or (replica not in self._roster.owned and not in_grace):
                orphans.append((name, tenure))
        # Replicas start at different places, so that they seldom reach for the same model.
        orphans.sort(key=lambda orphan: hash((self._replica, orphan[0])))
        wanted = [claim for claim in ours + orphans[:wanted_count] if claim[0] not in self.owners]
        for start in range(0, len(wanted), _CLAIMS_AT_ONCE):
            if start:  # At start-up, nothing else renews the lease yet.
                await self._heartbeat()
            await asyncio.gather(*starmap(self.adopt, wanted[start : start + _CLAIMS_AT_ONCE]))
        if any(name not in self.owners for name, _ in wanted) and self._link.up:
            self.hurry()

    async def _unlist(self, name: str) -> None:
        if await audit.is_lost(self._link, name):
            log.error("model %s: the store lost it while it had no owner; import an export", name)
            self._context.telemetry.losses.inc()
        await models.reconcile(self._link, name)

    async def _release(self, owners: list[Owner], seconds: float) -> None:
        for owner in owners:
            owner.stop()
        if tasks := [self._tasks[owner] for owner in owners]:
            await asyncio.wait(tasks, timeout=seconds)

    async def _keep_sweeping(self) -> None:
        """Poll for entries that other programs added. A blocking read cannot span hash slots."""
        turn = 0
        while True:
            await asyncio.sleep(min(0.5, 0.05 + len(self.owners) / 2000))
            if (events := (self._link.disturbances, self._link.evicted_keys)) != self._store_events:
                self._store_events = events
                self._recheck_all()
                self.hurry()
            positions = {
                name: owner.session.progress.place.furthest.position
                for name, owner in self.owners.items()
                if owner.session is not None and not owner.session.behind and not owner.nudged
            }
            names = list(positions)
            # A few models in turn get a full read, which also finds trims and missed notices.
            turn += _AUDITS_PER_SWEEP
            start = turn % max(len(names), 40)
            for name in await with_news(self._link, positions):
                self.notify(name, False)
            for name in names[start : start + _AUDITS_PER_SWEEP]:
                self.notify(name, False)
