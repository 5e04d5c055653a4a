"""The current status of each model that this replica owns, for the Prometheus series."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dogvane.errors import DogvaneError
from dogvane.formats.state import State
from dogvane.monitors.inputs.shapes import InputAlarm
from dogvane.owner.fleet import Fleet
from dogvane.replica.replica import Replica
from dogvane.store import history, models

_REFRESH_SECONDS = 1.0


@dataclass(slots=True)
class ModelStatus:
    name: str
    broken: bool
    state: State | None = None
    """The state that was last published."""
    backlog: int = 0
    unstored: int = 0
    lag_seconds: float | None = None
    input_alarms: Sequence[InputAlarm] = ()
    entities: Mapping[str, int] = field(default_factory=dict)
    """How many values of each entity feature have a history."""


def model_statuses(fleet: Fleet) -> dict[str, ModelStatus]:
    """The statuses as the learners last saw them, which takes no trip to the store."""
    found = {name: ModelStatus(name, True) for name in fleet.unreadable}
    for name, owner in fleet.owners.items() if fleet.current else ():
        found[name] = one = ModelStatus(name, owner.problem is not None)
        if session := owner.session:
            one.state, one.lag_seconds = session.state, session.lag_seconds
            one.backlog, one.unstored = session.backlog, session.unstored
    return found


async def refresh(
    replica: Replica, every: Mapping[str, ModelStatus], some: Sequence[ModelStatus]
) -> None:
    """Ask the store for the input alarms of every model, and for the queues of some.

    The learners' own figures would not do: one that is stuck does not see its queues grow.
    """

    async def ask_for_alarms() -> None:
        with contextlib.suppress(DogvaneError):
            for name, alarms in (await replica.inputs.active_alarms(list(every))).items():
                every[name].input_alarms = alarms

    async def ask(one: ModelStatus) -> None:
        with contextlib.suppress(DogvaneError):
            head = await models.head(replica.link, one.name)
            one.backlog, one.unstored = head.backlog, head.unstored

    async def ask_for_entities(one: ModelStatus) -> None:
        if one.state and (entities := one.state.settings.get("entities")):
            with contextlib.suppress(DogvaneError):
                one.entities = await history.counts(replica.link, one.name, entities)

    owners = replica.fleet.owners
    busy = [one for one in some if (owner := owners.get(one.name)) and not owner.resting]
    with_entities = [one for one in some if one.state and one.state.settings.get("entities")]
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_REFRESH_SECONDS):
            await asyncio.gather(
                ask_for_alarms(), *map(ask, busy), *map(ask_for_entities, with_entities)
            )
