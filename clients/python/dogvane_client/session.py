"""Where requests go and when they are tried again. Nothing here does I/O."""

import inspect
import os
import random
import re
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import IO, Any

import httpx

from dogvane_client.calls import Call, Plan, T, operation
from dogvane_client.errors import (
    DogvaneError,
    InvalidInput,
    NotFound,
    NotLearnedYet,
    Overloaded,
    Unavailable,
    UnexpectedReply,
    Unreachable,
    error_of,
)
from dogvane_client.files import FileBody
from dogvane_client.network import DEFAULT_URL, base_of, shown, trust_for

HOLD_SECONDS = 10
"""How long the server is asked to hold a request that waits, before it is asked again."""
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 2.0

Outcome = httpx.Response | httpx.RequestError
Steps = Generator[tuple[httpx.Request, IO[bytes] | None] | float, Any, T]
"""Yields a request with any file for its reply, and is sent the `Outcome`; or a time to sleep."""


class Session(ABC):
    """What both clients have in common: the options, the replica in use, and the retries."""

    def __init_subclass__(cls, asynchronous: bool | None = None) -> None:
        if asynchronous is not None:
            for name, member in inspect.getmembers(cls, lambda one: isinstance(one, operation)):
                setattr(cls, name, member.method(asynchronous))

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        ca_file: str | os.PathLike[str] | None = None,
        timeout_seconds: float = 30.0,
        retry_seconds: float = 60.0,
        connect_seconds: float = 1.0,
        wait_seconds: float = 600.0,
        on_retry: Callable[[DogvaneError, int], None] | None = None,
    ) -> None:
        """Make a client. Nothing is sent until a method is called.

        Args:
            url: The server, or several replicas of it. Default: DOGVANE_URL, else loopback.
            token: A bearer token. Default: DOGVANE_TOKEN.
            ca_file: PEM certificates to trust. Default: DOGVANE_CA_FILE, else the usual ones.
            timeout_seconds: How long one request may stay silent.
            retry_seconds: How long a failing request is tried again.
            connect_seconds: The same, while no server has ever answered.
            wait_seconds: How long a call waits for its input to be learned.
            on_retry: Called before each retry, with the error and the number of failures in a row.

        Raises `InvalidInput` if the URL, the token, the CA file or a proxy cannot be used.
        """
        given = url or os.environ.get("DOGVANE_URL") or DEFAULT_URL
        self._urls = [base_of(u) for u in (given.split(",") if isinstance(given, str) else given)]
        self._headers = _authorization(os.environ.get("DOGVANE_TOKEN") if token is None else token)
        self._timeout_seconds = timeout_seconds
        self._retry_seconds = retry_seconds
        self._connect_seconds = connect_seconds
        self._wait_seconds = wait_seconds
        self._on_retry = on_retry
        self._current = 0
        self._answered = False
        self._open(trust_for(self._urls, ca_file or os.environ.get("DOGVANE_CA_FILE")))

    @abstractmethod
    def _open(self, trust: ssl.SSLContext) -> None:
        """Make the httpx client, blocking or not."""

    @property
    def url(self) -> str:
        """The server in use, without any password."""
        return shown(self._urls[self._current])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    def _steps(self, plan: Plan[T]) -> Steps[T]:
        """Turn a plan's calls into the requests and pauses that carry them out."""
        try:
            call = next(plan)
            while True:
                try:
                    reply = yield from self._exchange(call)
                except DogvaneError as error:
                    call = plan.throw(error)
                else:
                    call = plan.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            plan.close()

    def _exchange(self, call: Call) -> Steps[Any]:
        """Make a call and parse its reply. A call that waits is repeated until it is applied."""
        deadline = time.monotonic() + self._wait_seconds
        while True:
            response = yield from self._deliver(call)
            if response is None or response.status_code in (204, 304):
                return None
            if call.raw:
                return response.content
            try:
                reply = response.json()
            except ValueError:
                raise UnexpectedReply(f"{self.url} is not a dogvane server") from None
            if not (call.waits and response.status_code == 202):
                return reply
            if reply.get("paused") or time.monotonic() >= deadline:
                why = f"was not learned within {self._wait_seconds:g} s"
                why = "the model is paused" if reply.get("paused") else why
                late = NotLearnedYet(f"the request is stored, but {why}")
                late.status, late.accepted = 202, reply.get("accepted", 0)
                raise late
            yield FIRST_PAUSE_SECONDS

    def _deliver(self, call: Call) -> Steps[httpx.Response | None]:
        """Send a request until it succeeds, or until its failure is final."""
        attempts = Attempts(self, 0.0 if call.once else self._retry_seconds)
        may_have_arrived = False
        while True:
            if call.into is not None:
                call.into.seek(0)
                call.into.truncate()
            outcome: Outcome = yield attempts.request(call), call.into
            if isinstance(outcome, httpx.Response):
                # httpx's stream points back at its response. Breaking that cycle frees the sent
                # body now; the garbage collector runs too seldom in a loop of large requests.
                outcome.stream = httpx.ByteStream(outcome.content)
                if outcome.is_success or (call.unless and outcome.status_code == 304):
                    self._answered = True
                    return outcome
            error = attempts.error_of(outcome)
            if may_have_arrived and call.method == "DELETE" and isinstance(error, NotFound):
                return None  # An earlier attempt did it, and its reply was lost.
            may_have_arrived |= not isinstance(outcome, httpx.ConnectError | httpx.ConnectTimeout)
            yield attempts.pause_after(error, patient=may_have_arrived and call.key is not None)


class Attempts:
    """The tries at one request: which replica is next, how long to pause, when to give up."""

    def __init__(self, session: Session, budget_seconds: float) -> None:
        self._session = session
        self._budget_seconds = budget_seconds
        self._replica = session._current
        self._failures = 0
        self._failing_since = 0.0
        self._untrusted = False

    def request(
        self, call: Call, headers: Mapping[str, str] = {}, silence_seconds: float = 0.0
    ) -> httpx.Request:
        session = self._session
        base = session._urls[self._replica]
        headers, query = {**session._headers, **headers}, dict(call.query)
        if call.body is not None:
            headers["Content-Type"] = call.content_type
        if call.key is not None:
            headers["Idempotency-Key"] = call.key
        if call.unless is not None:
            headers["If-None-Match"] = call.unless
        if call.waits or "min_version" in query:
            silence_seconds = HOLD_SECONDS
            query["timeout"] = f"{min(HOLD_SECONDS, max(session._wait_seconds, 0.001)):g}"
        seconds = session._timeout_seconds
        timeout = httpx.Timeout(seconds, connect=min(seconds, 5), read=seconds + silence_seconds)
        request = httpx.Request(
            call.method,
            str(base).rstrip("/") + call.path,
            params=query or None,
            headers=headers,
            content=call.body if isinstance(call.body, bytes) else None,
            extensions={"timeout": timeout.as_dict()},
        )
        if isinstance(call.body, FileBody):
            request.stream, request.headers["Content-Length"] = call.body, str(call.body.size)
        return request

    def error_of(self, outcome: Outcome) -> DogvaneError:
        server = shown(self._session._urls[self._replica])
        if isinstance(outcome, httpx.Response):
            self._session._answered = True
            return error_of(outcome, server)
        cause: BaseException = outcome
        while not isinstance(cause, ssl.SSLError) and (deeper := _cause_of(cause)) is not None:
            cause = deeper
        if isinstance(cause, ssl.SSLCertVerificationError):
            self._untrusted = True
            reason = f"its certificate is not trusted ({cause.verify_message})"
        elif isinstance(outcome, httpx.TimeoutException):
            reason = "it did not answer in time"
        elif isinstance(cause, ConnectionRefusedError):
            reason = "the connection was refused; is `dogvane serve` running there?"
        elif isinstance(outcome, httpx.ConnectError | httpx.ProxyError):
            reason = str(cause) or "the connection failed"
        else:
            reason = "the connection was lost"
        error = Unreachable(f"cannot reach {server}: {reason}")
        error.__cause__ = outcome
        return error

    def pause_after(self, error: DogvaneError, patient: bool = False) -> float:
        """The seconds to sleep before the next try. Raises the error if there is to be none.

        If `patient`, a write may have arrived, so retries go on even if no server has answered yet.
        """
        session, now = self._session, time.monotonic()
        if self._untrusted or not isinstance(error, Overloaded | Unavailable):
            raise error
        if self._failures == 0:
            self._failing_since = now
        self._failures += 1
        rounds, tried = divmod(self._failures, len(session._urls))
        if isinstance(error, Unavailable):
            self._replica = session._current = (self._replica + 1) % len(session._urls)
        budget = self._budget_seconds
        if not (session._answered or patient):
            budget = min(budget, session._connect_seconds)
        left = self._failing_since + budget - now
        if tried and isinstance(error, Unavailable) and (rounds == 0 or left > 0):
            pause = 0.0  # Another replica may answer at once.
        else:
            asked = error.retry_after_seconds or 0.0
            if left <= asked:
                raise error
            backoff = min(FIRST_PAUSE_SECONDS * 2 ** min(rounds, 10), LONGEST_PAUSE_SECONDS)
            pause = min(max(asked, backoff * _JITTER.uniform(0.5, 1)), left)
        if session._on_retry is not None:
            session._on_retry(error, self._failures)
        return pause

    def succeeded(self) -> None:
        self._session._answered = True
        self._failures = 0


# Using the global generator would disturb a program that has seeded it.
_JITTER = random.SystemRandom()


def _cause_of(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        first: BaseException = error.exceptions[0]
        return first
    return None if getattr(error, "errno", None) else error.__cause__ or error.__context__


def _authorization(token: str | None) -> dict[str, str]:
    if not token:
        return {}
    if not re.fullmatch(r"[ -~]+", token.strip()):
        raise InvalidInput("the token must be one line of ASCII characters")
    return {"Authorization": f"Bearer {token.strip()}"}
