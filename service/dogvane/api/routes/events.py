"""Server-sent events. A subscriber has no queue: whenever it can take more, it gets the newest."""

import contextlib
import time

import msgspec
from aiohttp import web
from msgspec.structs import replace

from dogvane.api.access import Right
from dogvane.api.route import EVENT_STREAM, Call, Route
from dogvane.api.routes.models import WeightsQuery
from dogvane.api.subscribers import Subscriber
from dogvane.errors import DogvaneError, Overloaded
from dogvane.replica.updates import Topic

_BEHIND_SECONDS = 5
_HEADERS = {
    "Content-Type": EVENT_STREAM,
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}


async def events(call: Call[WeightsQuery]) -> web.StreamResponse:
    """Follow the model: `state` now and after changes, `drift` and `input` on an alarm.

    Drift alarms after the version in the header Last-Event-ID are sent again. Input alarms that
    stand are sent on connecting, and each once more when it clears.
    """
    updates, subscribers = call.replica.updates, call.api.subscribers
    topic, seen = await updates.current(call.name), _last_event_id(call.request)
    if seen is not None and topic.state and topic.state.backlog:
        # Just after a failover, the stored state may be behind one that was already sent.
        await updates.until(
            call.name, lambda s: s.version >= seen or not s.backlog, _BEHIND_SECONDS
        )
    if len(subscribers) >= (most := call.api.config.max_subscribers):
        raise Overloaded(f"this server has {most} subscribers already (--max-subscribers)")
    response = web.StreamResponse(headers=_HEADERS | (call.cors or {}))
    if (transport := call.request.transport) is None or call.request.method == "HEAD":
        return response
    with updates.subscription(topic) as waker, contextlib.suppress(ConnectionError):
        subscriber = Subscriber(transport, waker, time.monotonic())
        subscriber.alarms = _alarms_seen(topic, seen)
        subscribers.add(subscriber)
        try:
            await response.prepare(call.request)
            while not (updates.closed or transport.is_closing() or topic.deleted):
                news = await _news(call, topic, subscriber) + _input_news(topic, subscriber)
                await response.write(news or b":\n\n")
                subscriber.written_at = time.monotonic()
                await waker.wait()
            if topic.deleted:
                await response.write(_event(b"deleted", msgspec.json.encode({"name": call.name})))
        finally:
            subscribers.discard(subscriber)
    return response


def _last_event_id(request: web.BaseRequest) -> int | None:
    text = request.headers.get("Last-Event-ID", "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None


def _alarms_seen(topic: Topic, version: int | None) -> int:
    if topic.state is None or version is None:
        return topic.state.drift.alarms if topic.state else 0
    if version > topic.state.version:
        return 0  # It was following an earlier generation.
    return max((alarm.number for alarm in topic.alarms if alarm.version <= version), default=0)


async def _news(call: Call[WeightsQuery], topic: Topic, subscriber: Subscriber) -> bytes:
    state, sent = topic.state, subscriber.sent
    if state is None or state is sent:
        return b""
    if sent is not None and sent.generation != state.generation:
        subscriber.alarms = state.drift.alarms
    news = b""
    if state.drift.alarms > subscriber.alarms:
        missed = [alarm for alarm in topic.alarms if alarm.number > subscriber.alarms]
        news = b"".join(_event(b"drift", msgspec.json.encode(a), a.version) for a in missed)
    subscriber.sent, subscriber.alarms = state, max(subscriber.alarms, state.drift.alarms)
    count = None if call.query.weights is msgspec.UNSET else call.query.weights
    try:
        encoded = await topic.encoded(state, count, call.replica.serving)
    except DogvaneError:
        # The longer list needs the model itself, and it is gone or broken: the state says which.
        encoded = await topic.encoded(state, None, call.replica.serving)
    return news + _event(b"state", encoded, state.version)


def _input_news(topic: Topic, subscriber: Subscriber) -> bytes:
    told = subscriber.input_alarms
    active = {(one.feature, one.cause, one.time): one for one in topic.input_alarms or ()}
    subscriber.input_alarms = active
    cleared = [replace(one, standing=False) for key, one in told.items() if key not in active]
    risen = [one for key, one in active.items() if key not in told]
    return b"".join(_event(b"input", msgspec.json.encode(one)) for one in cleared + risen)


def _event(kind: bytes, data: bytes, version: int | None = None) -> bytes:
    marker = b"" if version is None else b"id: %d\n" % version
    return b"event: %b\n%bdata: %b\n\n" % (kind, marker, data)


ROUTES = [
    Route("GET", "/v1/models/{name}/events", events, Right.READ, {200: EVENT_STREAM}, WeightsQuery),
]
