"""How each model that this replica owns stands now, for those who watch the server."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from dogvane.errors import DogvaneError
from dogvane.owner.fleet import Fleet
from dogvane.store import models
from dogvane.store.link import Link
from dogvane.store.waiting import Summary
from dogvane.wire.state import State

_ASKING_SECONDS = 0.5


@dataclass(slots=True)
class Standing:
    name: str
    broken: bool
    state: State | None = None
    """The last one published."""
    backlog: int = 0
    waiting: Summary = field(default_factory=Summary)
    lag_seconds: float | None = None


def standings(fleet: Fleet) -> dict[str, Standing]:
    """As the learners last saw them, with no trip to the store."""
    found = {name: Standing(name, True) for name in fleet.unreadable}
    for name, owner in fleet.owners.items() if fleet.current else ():
        found[name] = one = Standing(name, owner.problem is not None)
        if session := owner.session:
            one.state, one.lag_seconds = session.state, session.lag_seconds
            one.backlog, one.waiting = session.backlog, session.waiting
    return found


async def refresh_queues(link: Link, fleet: Fleet, some: Iterable[Standing]) -> None:
    """A learner that is stuck does not see its queues grow, so ask the store about busy ones."""

    async def ask(one: Standing) -> None:
        with contextlib.suppress(DogvaneError):
            head = await models.head(link, one.name)
            one.backlog, one.waiting = head.backlog, head.waiting

    busy = [one for one in some if (owner := fleet.owners.get(one.name)) and not owner.resting]
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_ASKING_SECONDS):
            await asyncio.gather(*map(ask, busy))
