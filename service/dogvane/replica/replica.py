"""One replica's parts, joined together."""

import asyncio
import secrets
import time
from datetime import datetime

from dogvane.cases.service.predictions import PredictionKeeper
from dogvane.cases.service.reader import CaseReader
from dogvane.cases.service.thresholds import ThresholdTrials
from dogvane.cases.service.writer import CaseWriter
from dogvane.config import Config
from dogvane.errors import Conflict, StoreUnavailable, quoted
from dogvane.formats.saved import entries
from dogvane.formats.state import Rejection, State, ordinal
from dogvane.intake.input_watch import InputWatch
from dogvane.intake.labels import LabelIntake
from dogvane.intake.pipeline import Intake
from dogvane.intake.predictions import Predictor
from dogvane.journal.guarded import Guarded
from dogvane.journal.journal import Journal
from dogvane.model.model import Model
from dogvane.owner.fleet import Fleet
from dogvane.owner.session import Surroundings
from dogvane.replica.controls import Controls
from dogvane.replica.model_copies import ModelCopies
from dogvane.replica.updates import Updates, fetch, published_in
from dogvane.store import audit, keys, models, roster
from dogvane.store.link import Link
from dogvane.store.pooled import PooledAppender
from dogvane.store.pubsub import Listener
from dogvane.telemetry import Telemetry

_FRESH_SECONDS = 0.1
_REFRESH_SECONDS = 0.25
_CASES_SECONDS = 1.0


class Replica:
    def __init__(self, link: Link, config: Config, telemetry: Telemetry) -> None:
        identity = secrets.token_hex(6)
        self.link = link
        self._listener = Listener(link)
        self.updates = Updates(link, self._listener)
        self.journal = Journal(link, identity, config)
        self.case_writer = CaseWriter(self.journal)
        self.case_reader = CaseReader(self.case_writer)
        self.threshold_trials = ThresholdTrials(self.case_reader)
        around = Surroundings(
            config, self.journal, self.case_writer, telemetry, self.updates.published, self._watched
        )
        self.fleet = Fleet(link, identity, around)
        self.serving = ModelCopies(link, self.fleet, config.max_model_bytes)
        self.inputs = InputWatch(link)
        self.predictor = Predictor(
            PredictionKeeper(self.case_writer, self.case_reader), self.inputs
        )
        pooled = PooledAppender(link, identity, config.max_backlog_bytes)
        self.intake = Intake(self.case_writer, pooled, self.create, self.predictor.demand)
        self.controls = Controls(link, self.journal, config.max_snapshots)
        self.labels = LabelIntake(self.case_writer)
        self.journal.on_append = self.fleet.notify
        self._listener.listen(keys.EVERYONE, self._hear)
        self._listener.listen(keys.INBOX_PREFIX + identity, self._hear)

    def start(self) -> list[asyncio.Task[None]]:
        """Start the background loops. They end only when they are stopped, or through a bug."""
        loops = (self._listener.run(), self.updates.run(), self.inputs.run())
        return [*self.fleet.start(), *map(asyncio.create_task, loops)]

    async def create(self, name: str, model: Model) -> bool:
        """False if there is a model of that name already."""
        if self.fleet.knows(name) and await audit.is_lost(self.link, name):
            # A new model would take the name before the lost one's owner has written it back.
            raise StoreUnavailable(f"the store has lost model {quoted(name)}; try again shortly")
        created = await self.journal.create(name, model)
        if created:
            self._forget(name)
            await self.fleet.adopt(name)
        return created

    async def delete(self, name: str) -> None:
        await models.delete(self.link, name)
        self.fleet.drop(name)
        self._forget(name)

    async def state(self, name: str) -> State:
        """The model's state. If it has a backlog, its owner gets a moment to learn that first."""
        state, _ = published_in(head := await models.head(self.link, name), self.link, name)
        is_current = not state.backlog or _is_paused(state) or _is_fresh(state)
        if state.problem or (is_current and not head.cases_position):
            return state
        if (owner := self.fleet.owners.get(name)) is not None:
            owner.use()
        else:
            tenure = (await models.versions(self.link, name)).owner
            await roster.tell_owner(self.link, name, tenure, "wake")
        if head.cases_position:  # So that `pending` counts a prediction that was just made.
            await self.changed(name, head.cases_position, _CASES_SECONDS)
        else:
            await self.updates.until(name, lambda s: s.furthest > state.furthest, _REFRESH_SECONDS)
        return (await fetch(self.link, name))[0]

    async def rejections(self, name: str) -> list[Rejection]:
        return entries.decode(await models.rejected(self.link, name), list[Rejection])

    async def names(self, after: str, limit: int) -> list[str]:
        return await models.names(self.link, after, limit)

    async def learned(self, name: str, position: str, seconds: float) -> State | None:
        """The state once the entry at `position` is in it. None if paused, or out of time."""
        wanted = ordinal(position)

        def decided(state: State) -> bool:
            reached = state.furthest if _is_paused(state) else ordinal(state.position)
            return reached >= wanted

        state = await self.updates.until(name, decided, seconds)
        return state if state is not None and ordinal(state.position) >= wanted else None

    async def is_paused(self, name: str) -> bool:
        """Whether the model was paused in the last state that this replica has seen."""
        return await self.updates.until(name, _is_paused, 0) is not None

    async def changed(self, name: str, position: str, seconds: float) -> State | None:
        """Like `learned`, but for a change such as a patch, which applies even while paused."""
        wanted = ordinal(position)
        return await self.updates.until(name, lambda state: state.furthest >= wanted, seconds)

    async def model(self, name: str, min_version: int, seconds: float) -> Guarded:
        """A model to predict from, after waiting up to `seconds` for it to reach `min_version`."""
        found = self.serving.at_hand(name) or await self.serving.newest(name)
        deadline = time.monotonic() + seconds
        while found.serving_version < min_version:
            left_seconds = deadline - time.monotonic()
            reached = await self.updates.until(
                name, lambda s: s.version >= min_version, left_seconds
            )
            found = await self.serving.newest(name)
            if reached is None or reached.problem or time.monotonic() > deadline:
                break
        if found.serving_version < min_version:
            raise Conflict(
                f"model {quoted(name)} is at version {found.serving_version}, not yet {min_version}"
            )
        return found

    def _watched(self, name: str, listeners: int) -> bool:
        # In a cluster, PUBLISH counts only the listeners on its own node.
        uncounted = self.link.address.kind == "cluster"
        return uncounted or listeners > self.updates.hears(name) or self.updates.followed(name)

    def _forget(self, name: str) -> None:
        self.journal.forget(name)
        self.serving.forget(name)
        self.inputs.forget(name)
        self.updates.reread(name)

    def _hear(self, notice: bytes | None) -> None:
        verb, _, name = (notice or b"vacancy").decode("latin-1").partition(" ")
        owner = self.fleet.owners.get(name)
        match verb:
            case "wake" if owner:
                owner.wake()
            case "nudge" if owner:
                owner.nudge()
            case "checkpoint" | "checkpoint-now" if owner:
                owner.checkpoint_soon(urged=verb != "checkpoint")
            case "vacancy":
                self.fleet.hurry()
            case "changed":
                self.updates.reread(name)
            case "deleted":
                self._forget(name)
                if owner:
                    owner.recheck()


def _is_paused(state: State) -> bool:
    return bool(state.settings.get("paused"))


def _is_fresh(state: State) -> bool:
    return abs(time.time() - datetime.fromisoformat(state.updated_at).timestamp()) < _FRESH_SECONDS
