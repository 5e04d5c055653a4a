"""The two clients. Only they touch the network; what to send, and when, is decided elsewhere."""

import asyncio
import contextlib
import ssl
import threading
import time
from collections.abc import AsyncGenerator, Generator, Iterable
from typing import Any, Self, Unpack, cast, overload

import httpx

from dogvane_client.calls import Plan, T
from dogvane_client.events import Subscription
from dogvane_client.models import ModelMethods
from dogvane_client.network import transports
from dogvane_client.samples import SampleMethods, predict
from dogvane_client.scorer import Feed, Scorer
from dogvane_client.session import Outcome, Session
from dogvane_client.shapes import Event, Features, Prediction, PredictOptions


class Client(ModelMethods, SampleMethods, Session, asynchronous=False):
    """A connection to dogvane. Threads may share one.

    In every method, `name` is the name of a model. Besides the errors that a method lists, it
    raises `NotFound` for a model or snapshot that does not exist, `Unauthorized` or `Forbidden` if
    the token does not allow the request, and `Unavailable` or `Overloaded` once the retries have
    run out. A method that waits raises `NotLearnedYet` if the wait runs out.
    """

    @overload
    def predict(
        self, name: str, features: Features, **options: Unpack[PredictOptions]
    ) -> Prediction: ...

    @overload
    def predict(
        self, name: str, features: Iterable[Any], **options: Unpack[PredictOptions]
    ) -> list[Prediction]: ...

    def predict(self, name: str, features: Any, **options: Unpack[PredictOptions]) -> object:
        """Return the prediction for one row of `features`, or a list of them for many rows.

        A row is a dict, a list or a 1-D array; many are an iterable of rows, a 2-D array or a data
        frame. `PredictOptions` explains the `options`. Raises `InvalidSample` for a bad row.
        """
        return self._run(predict(name, features, **options))

    def watch(
        self, name: str, *, weights: int | None = None, retry_seconds: float | None = None
    ) -> Generator[Event, None, None]:
        """Yield a model's state, and then each new state and alarm, until the model is deleted.

        Each state lists the `weights` largest weights. A lost connection is made again for ever,
        or for `retry_seconds`, after which it raises `Unavailable`.
        """
        subscription = Subscription(self, name, retry_seconds, weights)
        while True:
            outcome: Outcome | None = None
            try:
                response = self._http.send(subscription.request(), stream=True)
                with contextlib.closing(response):
                    if subscription.accepts(response):
                        for chunk in response.iter_bytes():
                            yield from subscription.receive(chunk)
                            if subscription.ended:
                                return
                    else:
                        response.read()
                        outcome = response
            except httpx.RequestError as error:
                outcome = error
            if isinstance(following := subscription.interrupted(outcome), tuple):
                yield following
                return
            time.sleep(following)

    def scorer(self, name: str, *, follow: bool = True, every_seconds: float = 1.0) -> Scorer:
        """Return a `Scorer`, which gives a model's predictions with no network call.

        With `follow`, it asks for a newer version in the background `every_seconds`. Raises
        `Conflict` for a forest, and `UnreadableModel` if the model needs a newer client.
        """
        scorer = Scorer(self.scorer_document(name))
        if follow:
            feed = Feed(scorer, name, every_seconds)
            self._feeds.add(feed)
            threading.Thread(target=self._follow, args=(feed,), daemon=True).start()
        return scorer

    def close(self) -> None:
        """Close the connections, and stop the scorers from following their models."""
        for feed in list(self._feeds):
            feed.close()
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, trust: ssl.SSLContext) -> None:
        mounts = transports(httpx.HTTPTransport, self._urls, trust)
        self._http = httpx.Client(mounts=mounts, verify=trust, trust_env=False)
        self._feeds: set[Feed] = set()

    def _follow(self, feed: Feed) -> None:
        try:
            time.sleep(feed.seconds)
            while feed.wanted:
                self._run(feed.update())
                time.sleep(feed.seconds)
        except RuntimeError:
            if not self._http.is_closed:
                raise
        finally:
            feed.close()
            self._feeds.discard(feed)

    def _run(self, plan: Plan[T]) -> T:
        steps, outcome = self._steps(plan), None
        try:
            while True:
                if isinstance(step := steps.send(outcome), httpx.Request):
                    outcome = self._send(step)
                else:
                    time.sleep(step)
        except StopIteration as end:
            return cast(T, end.value)

    def _send(self, request: httpx.Request) -> Outcome:
        try:
            return self._http.send(request)
        except httpx.RequestError as error:
            return error


class AsyncClient(ModelMethods, SampleMethods, Session, asynchronous=True):
    """A connection to dogvane for asyncio, with the methods and errors of `Client`."""

    @overload
    async def predict(
        self, name: str, features: Features, **options: Unpack[PredictOptions]
    ) -> Prediction: ...

    @overload
    async def predict(
        self, name: str, features: Iterable[Any], **options: Unpack[PredictOptions]
    ) -> list[Prediction]: ...

    async def predict(self, name: str, features: Any, **options: Unpack[PredictOptions]) -> object:
        """See `Client.predict`."""
        return await self._run(predict(name, features, **options))

    async def watch(
        self, name: str, *, weights: int | None = None, retry_seconds: float | None = None
    ) -> AsyncGenerator[Event, None]:
        """See `Client.watch`."""
        subscription = Subscription(self, name, retry_seconds, weights)
        while True:
            outcome: Outcome | None = None
            try:
                response = await self._http.send(subscription.request(), stream=True)
                async with contextlib.aclosing(response):
                    if subscription.accepts(response):
                        async for chunk in response.aiter_bytes():
                            for event in subscription.receive(chunk):
                                yield event
                            if subscription.ended:
                                return
                    else:
                        await response.aread()
                        outcome = response
            except httpx.RequestError as error:
                outcome = error
            if isinstance(following := subscription.interrupted(outcome), tuple):
                yield following
                return
            await asyncio.sleep(following)

    async def scorer(self, name: str, *, follow: bool = True, every_seconds: float = 1.0) -> Scorer:
        """See `Client.scorer`."""
        scorer = Scorer(await self.scorer_document(name))
        if follow:
            feed = Feed(scorer, name, every_seconds)
            task = asyncio.create_task(self._follow(feed))
            task.add_done_callback(lambda _: feed.close())
            task.add_done_callback(self._following.discard)
            self._following.add(task)
        return scorer

    async def close(self) -> None:
        """See `Client.close`."""
        for task in self._following:
            task.cancel()
        await asyncio.gather(*self._following, return_exceptions=True)
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _open(self, trust: ssl.SSLContext) -> None:
        mounts = transports(httpx.AsyncHTTPTransport, self._urls, trust)
        self._http = httpx.AsyncClient(mounts=mounts, verify=trust, trust_env=False)
        self._following: set[asyncio.Task[None]] = set()

    async def _follow(self, feed: Feed) -> None:
        await asyncio.sleep(feed.seconds)
        while feed.wanted:
            await self._run(feed.update())
            await asyncio.sleep(feed.seconds)

    async def _run(self, plan: Plan[T]) -> T:
        steps, outcome = self._steps(plan), None
        try:
            while True:
                if isinstance(step := steps.send(outcome), httpx.Request):
                    outcome = await self._send(step)
                else:
                    await asyncio.sleep(step)
        except StopIteration as end:
            return cast(T, end.value)

    async def _send(self, request: httpx.Request) -> Outcome:
        try:
            return await self._http.send(request)
        except httpx.RequestError as error:
            return error
