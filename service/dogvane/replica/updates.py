"""Following models' published states, for subscribers and for requests that wait.

States arrive in any order: from this replica's own learners, by pub/sub, and by reading the store.
Within a generation only a newer state is accepted. A new generation is accepted only once it has
been read from the store, since a message about one may be stale.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

import msgspec

from dogvane.errors import BrokenModel, DogvaneError, UnreadableModel, quoted
from dogvane.formats.saved import entries
from dogvane.formats.state import State, ordinal
from dogvane.loops import Waker
from dogvane.model.shapes import Alarm
from dogvane.monitors.inputs.shapes import InputAlarm
from dogvane.replica.listed_weights import with_weights
from dogvane.replica.model_copies import ModelCopies
from dogvane.store import inputs, models
from dogvane.store.calls import Missing
from dogvane.store.durability import risk_in_brief
from dogvane.store.keys import updates_channel
from dogvane.store.link import Link
from dogvane.store.pubsub import Listener

_LEAST_GAP_SECONDS = 0.05
_GAP_SECONDS_PER_SUBSCRIBER = 0.001
"""Many subscribers of busy models get states less often, rather than slow the learning down."""
_LINGER_SECONDS = 30
_AUDITS_PER_SECOND = 10


async def fetch(link: Link, name: str) -> tuple[State, list[Alarm]]:
    return published_in(await models.head(link, name), link, name)


def published_in(head: models.Head, link: Link, name: str) -> tuple[State, list[Alarm]]:
    try:
        state, alarms = entries.decode(head.state, State), entries.decode(head.alarms, list[Alarm])
    except UnreadableModel as error:
        raise BrokenModel(f"model {quoted(name)} cannot be read: {error}") from None
    now = {
        "backlog": head.backlog,
        "unstored": head.unstored,
        "problem": head.problem or msgspec.UNSET,
    }
    return _with_store_warning(msgspec.structs.replace(state, **now), link), alarms


def _with_store_warning(state: State, link: Link) -> State:
    """The warning is added on the way out, so that it is never stored and never out of date."""
    if not (unsafe := link.unsafe) or "unsafe_store" in state.warning_codes:
        return state
    outcome = "The server runs with --accept-loss" if link.accept_loss else "Writes are refused"
    return msgspec.structs.replace(
        state,
        warnings=[*state.warnings, f"Redis {risk_in_brief(unsafe)}. {outcome}."],
        warning_codes=[*state.warning_codes, "unsafe_store"],
    )


class Topic:
    """The newest known state of one model, and the subscribers and requests that wait on it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.state: State | None = None
        self.alarms: list[Alarm] = []
        self.input_alarms: list[InputAlarm] | None = None
        """The active input alarms. None until there is a subscriber, as only those need them."""
        self.deleted = False
        self.subscribers: set[Waker] = set()
        self.waiters: dict[Waker, Callable[[State], bool]] = {}
        self.used_at = time.monotonic()
        self.notified_at = 0.0
        self.notification: asyncio.TimerHandle | None = None
        self.refreshing: asyncio.Task[None] | None = None
        self.stale = False
        self._encoded: tuple[State | None, dict[int | None, bytes]] = None, {}
        self._encoding = asyncio.Lock()

    async def encoded(self, state: State, weights: int | None, copies: ModelCopies) -> bytes:
        """The state as JSON, encoded once for all who ask for the same number of weights."""
        if self._encoded[0] is not state:
            self._encoded = state, {}
        known = self._encoded[1]
        if weights is None and weights not in known:
            known[None] = msgspec.json.encode(state)
        elif weights is not None:
            async with self._encoding:
                if weights not in known:
                    known[weights] = msgspec.json.encode(await with_weights(copies, state, weights))
        return known[weights]


class Updates:
    def __init__(self, link: Link, listener: Listener) -> None:
        self.closed = False
        self._link = link
        self._listener = listener
        self._topics: dict[str, Topic] = {}
        self._busy_subscribers = 0

    def published(self, state: State, alarms: list[Alarm]) -> None:
        """Take a state that this replica has just committed."""
        if (topic := self._topics.get(state.name)) is not None:
            self._take(topic, state, alarms)

    def hears(self, name: str) -> bool:
        """Whether this replica is one of those who listen on the model's channel."""
        return name in self._topics

    def followed(self, name: str) -> bool:
        """Whether a subscriber or a request on this replica waits for the model's next state."""
        topic = self._topics.get(name)
        return topic is not None and bool(topic.subscribers or topic.waiters)

    def reread(self, name: str) -> None:
        """Read the state from the store again, since it may have changed without a message."""
        if (topic := self._topics.get(name)) is not None:
            self._refresh_soon(topic)

    async def until(
        self, name: str, holds: Callable[[State], bool], seconds: float
    ) -> State | None:
        """The first state of which `holds` is true, or None if there is none in time."""
        topic, waker = self._topic(name), Waker()
        deadline = time.monotonic() + seconds
        topic.waiters[waker] = holds
        try:
            while topic.state is None or not holds(topic.state):
                hopeless = topic.deleted or (topic.state is not None and topic.state.problem)
                if hopeless or self.closed or not await waker.wait(deadline - time.monotonic()):
                    return None
            return topic.state
        finally:
            del topic.waiters[waker]

    async def current(self, name: str) -> Topic:
        """The model's topic, with the state as it is now."""
        topic = self._topic(name)
        topic.input_alarms = topic.input_alarms or []
        try:
            await self._refresh(topic)
        except DogvaneError as error:
            if topic.state is None or isinstance(error, Missing):
                raise
        return topic

    @contextlib.contextmanager
    def subscription(self, topic: Topic) -> Iterator[Waker]:
        waker = Waker()
        topic.subscribers.add(waker)
        try:
            yield waker
        finally:
            topic.subscribers.discard(waker)

    def close(self) -> None:
        self.closed = True
        for topic in self._topics.values():
            _wake_all(topic)

    async def run(self) -> None:
        """Drop the topics that nobody wants, and check a few others for a lost message."""
        turn = 0
        while True:
            await asyncio.sleep(1)
            now, wanted = time.monotonic(), []
            for topic in list(self._topics.values()):
                if topic.subscribers or topic.waiters:
                    topic.used_at = now
                    wanted.append(topic)
                elif now - topic.used_at > _LINGER_SECONDS:
                    self._drop(topic)
            self._busy_subscribers = sum(len(t.subscribers) for t in wanted if t.notification)
            turn = turn + _AUDITS_PER_SECOND if turn + _AUDITS_PER_SECOND < len(wanted) else 0
            for topic in wanted[turn : turn + _AUDITS_PER_SECOND]:
                self._refresh_soon(topic)

    def _topic(self, name: str) -> Topic:
        topic = self._topics.get(name)
        if topic is None:
            topic = new = self._topics[name] = Topic(name)
            self._listener.listen(updates_channel(name), lambda data: self._hear(new, data))
            self._refresh_soon(topic)
        topic.used_at = time.monotonic()
        return topic

    def _drop(self, topic: Topic) -> None:
        if self._topics.get(topic.name) is topic:
            del self._topics[topic.name]
            self._listener.ignore(updates_channel(topic.name))

    def _hear(self, topic: Topic, message: bytes | None) -> None:
        known, heard = topic.state, None
        if message is not None:
            with contextlib.suppress(UnreadableModel):
                heard = entries.decode(message, State)
        if not known or not heard or heard.generation != known.generation:
            self._refresh_soon(topic)
        elif heard.drift.alarms > known.drift.alarms:
            self._refresh_soon(topic)  # The state shows only the last alarm.
        else:
            self._take(topic, heard, topic.alarms)

    def _refresh_soon(self, topic: Topic) -> None:
        async def refresh() -> None:
            while topic.stale and not topic.deleted:
                topic.stale = False
                with contextlib.suppress(DogvaneError):
                    await self._refresh(topic)
            topic.refreshing = None

        topic.stale = True
        if topic.refreshing is None:
            topic.refreshing = asyncio.create_task(refresh())

    async def _refresh(self, topic: Topic) -> None:
        before = topic.state
        try:
            state, alarms = await fetch(self._link, topic.name)
        except Missing as missing:
            # A model that was lost, rather than deleted, is about to be written back by its owner.
            if topic.state is before and (missing.deleted or before is None):
                topic.deleted = True
                self._drop(topic)
                _wake_all(topic)
            raise
        now = topic.state
        if now is None or now is before or now.generation == state.generation:
            self._take(topic, state, alarms)
        if topic.input_alarms is not None:
            await self._refresh_input_alarms(topic)

    async def _refresh_input_alarms(self, topic: Topic) -> None:
        stored = (await inputs.alarms(self._link, [topic.name])).get(topic.name)
        if stored is None and not self._link.up:
            return
        standing = entries.decode(stored or b"[]", list[InputAlarm])
        if standing != topic.input_alarms:
            topic.input_alarms = standing
            _wake_all(topic)

    def _take(self, topic: Topic, state: State, alarms: list[Alarm]) -> None:
        known = topic.state
        if known is not None and known.generation == state.generation:
            rank, known_rank = _rank(state), _rank(known)
            if rank < known_rank or (rank == known_rank and state.problem == known.problem):
                return
        topic.state, topic.alarms = _with_store_warning(state, self._link), alarms
        for waker, holds in topic.waiters.items():
            if state.problem or holds(state):
                waker.wake()
        if topic.subscribers and topic.notification is None:
            crowd = max(self._busy_subscribers, len(topic.subscribers))
            gap_seconds = max(_LEAST_GAP_SECONDS, crowd * _GAP_SECONDS_PER_SUBSCRIBER)
            left_seconds = topic.notified_at + gap_seconds - time.monotonic()
            if left_seconds <= 0:
                _notify(topic)
            else:
                topic.notification = asyncio.get_running_loop().call_later(
                    left_seconds, _notify, topic
                )


def _rank(state: State) -> tuple[int, ...]:
    """Orders the states of one generation: every stream entry increases one of these numbers."""
    return state.version, state.rejected, *state.furthest, *ordinal(state.position)


def _notify(topic: Topic) -> None:
    topic.notified_at, topic.notification = time.monotonic(), None
    for waker in topic.subscribers:
        waker.wake()


def _wake_all(topic: Topic) -> None:
    for waker in (*topic.subscribers, *topic.waiters):
        waker.wake()
