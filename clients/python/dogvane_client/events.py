"""Follows a model's server-sent events across connections. Nothing here does I/O."""

import json
import math
from collections import deque
from collections.abc import Iterator

import httpx

from dogvane_client.calls import Call, model_path, query_of
from dogvane_client.errors import NotFound, UnexpectedReply
from dogvane_client.session import Attempts, Outcome, Session
from dogvane_client.shapes import DeletedEvent, DriftEvent, Event, InputEvent, StateEvent

HEARTBEAT_SECONDS = 10


class Subscription:
    """Turns the bytes of one connection after another into events, with no alarm given twice."""

    def __init__(
        self, session: Session, name: str, retry_seconds: float | None, weights: int | None = None
    ) -> None:
        self.ended = False
        self._session = session
        self._call = Call("GET", model_path(name, "events"), query_of(weights=weights))
        self._attempts = Attempts(session, math.inf if retry_seconds is None else retry_seconds)
        self._last_id: str | None = None
        self._newest: tuple[str, int] | None = None
        self._alarms: deque[bytes] = deque(maxlen=1024)
        self._unfinished = b""
        self._fields: dict[bytes, bytes] = {}

    def request(self) -> httpx.Request:
        self._unfinished, self._fields = b"", {}
        headers = {"Accept": "text/event-stream"}
        if self._last_id is not None:
            headers["Last-Event-ID"] = self._last_id
        return self._attempts.request(self._call, headers, HEARTBEAT_SECONDS)

    def accepts(self, response: httpx.Response) -> bool:
        """Whether the response is a stream of events, and not a refusal."""
        if not response.is_success:
            return False
        if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
            raise UnexpectedReply(f"{self._session.url} is not a dogvane server")
        return True

    def receive(self, chunk: bytes) -> Iterator[Event]:
        # str.splitlines would also split at characters that a feature's name may hold.
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        for line in lines:
            field, _, value = line.removesuffix(b"\r").partition(b":")
            value = value.removeprefix(b" ")
            if field == b"data" and field in self._fields:
                self._fields[field] += b"\n" + value
            elif field:
                self._fields[field] = value
            elif not line.strip():
                fields, self._fields = self._fields, {}
                if not self.ended and (event := self._event(fields)) is not None:
                    yield event

    def interrupted(self, outcome: Outcome | None) -> float | DeletedEvent:
        """The seconds until the next connection, or the last event. Raises if there is neither."""
        error = self._attempts.error_of(outcome or httpx.ReadError("the stream ended"))
        if isinstance(error, NotFound) and self._newest is not None:
            return DeletedEvent("deleted", None)
        return self._attempts.pause_after(error)

    def _event(self, fields: dict[bytes, bytes]) -> Event | None:
        kind, data = fields.get(b"event"), fields.get(b"data", b"")
        if kind == b"deleted":
            self.ended = True
            return DeletedEvent("deleted", None)
        if kind in (b"drift", b"input") and data not in self._alarms:
            self._alarms.append(data)
            alarm = json.loads(data)
            return DriftEvent("drift", alarm) if kind == b"drift" else InputEvent("input", alarm)
        if kind != b"state":
            return None
        self._attempts.succeeded()
        state = json.loads(data)
        newest = state["generation"], state["version"]
        if self._newest is not None and self._newest[0] != newest[0]:
            self._alarms.clear()
        elif self._newest is not None and newest < self._newest:
            return None  # This replica is a moment behind the last one.
        self._newest, self._last_id = newest, str(state["version"])
        return StateEvent("state", state)
