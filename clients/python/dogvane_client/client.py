"""The two clients. Only they touch the network; what to send, and when, is decided elsewhere."""

import asyncio
import contextlib
import ssl
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator
from typing import IO, Any, Literal, Self, Unpack, cast, overload

import httpx

from dogvane_client.calls import JSON, Plan, T
from dogvane_client.cases import CaseMethods, page_of_cases
from dogvane_client.events import Subscription
from dogvane_client.models import ModelMethods, patch
from dogvane_client.network import transports
from dogvane_client.samples import SampleMethods, predict
from dogvane_client.scorer import Feed, Scorer
from dogvane_client.session import Outcome, Session
from dogvane_client.shapes import (
    Case,
    CaseStatus,
    Changes,
    DryRun,
    Event,
    Features,
    Id,
    Prediction,
    PredictOptions,
    State,
)


class Client(ModelMethods, SampleMethods, CaseMethods, Session, asynchronous=False):
    """A connection to dogvane. Threads may share one.

    In every method, `name` is the name of a model. Besides the errors that a method lists, it
    raises `NotFound` for a model, case, entity or snapshot that does not exist, `Unauthorized` or
    `Forbidden` if the token does not allow the request, and `Unavailable` or `Overloaded` once the
    retries have run out. A method that waits raises `NotLearnedYet` if the wait runs out.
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

    @overload
    def patch(self, name: str, *, dry_run: Literal[True], **changes: Unpack[Changes]) -> DryRun: ...

    @overload
    def patch(
        self, name: str, *, dry_run: Literal[False] = False, **changes: Unpack[Changes]
    ) -> State: ...

    def patch(self, name: str, *, dry_run: bool = False, **changes: Unpack[Changes]) -> object:
        """Change settings after the samples sent so far, and return the state once they apply.

        With `dry_run`, change nothing and return what the `changes` would do. Raises
        `InvalidSettings` for a wrong value, or a setting that cannot be changed.
        """
        return self._run(patch(name, changes, dry_run))

    def cases(
        self,
        name: str,
        *,
        status: CaseStatus | None = None,
        after: Id | None = None,
        page_size: int = 1000,
    ) -> Iterator[Case]:
        """Yield a model's cases, oldest first, fetching `page_size` of them at a time.

        Give a `status` to get only such cases, and an id as `after` to begin after that case.
        """
        while True:
            page, after = self._run(page_of_cases(name, status, after, page_size))
            yield from page
            if after is None:
                return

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
                if isinstance(step := steps.send(outcome), tuple):
                    outcome = self._send(*step)
                else:
                    time.sleep(step)
        except StopIteration as end:
            return cast(T, end.value)
        finally:
            steps.close()

    def _send(self, request: httpx.Request, into: IO[bytes] | None) -> Outcome:
        try:
            with contextlib.closing(self._http.send(request, stream=True)) as response:
                if into is None or not _is_document(response):
                    response.read()
                    return response
                into.writelines(response.iter_bytes())
                return httpx.Response(204)
        except httpx.RequestError as error:
            return error


class AsyncClient(ModelMethods, SampleMethods, CaseMethods, Session, asynchronous=True):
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

    @overload
    async def patch(
        self, name: str, *, dry_run: Literal[True], **changes: Unpack[Changes]
    ) -> DryRun: ...

    @overload
    async def patch(
        self, name: str, *, dry_run: Literal[False] = False, **changes: Unpack[Changes]
    ) -> State: ...

    async def patch(
        self, name: str, *, dry_run: bool = False, **changes: Unpack[Changes]
    ) -> object:
        """See `Client.patch`."""
        return await self._run(patch(name, changes, dry_run))

    async def cases(
        self,
        name: str,
        *,
        status: CaseStatus | None = None,
        after: Id | None = None,
        page_size: int = 1000,
    ) -> AsyncIterator[Case]:
        """See `Client.cases`."""
        while True:
            page, after = await self._run(page_of_cases(name, status, after, page_size))
            for case in page:
                yield case
            if after is None:
                return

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
                if isinstance(step := steps.send(outcome), tuple):
                    outcome = await self._send(*step)
                else:
                    await asyncio.sleep(step)
        except StopIteration as end:
            return cast(T, end.value)
        finally:
            steps.close()

    async def _send(self, request: httpx.Request, into: IO[bytes] | None) -> Outcome:
        try:
            async with contextlib.aclosing(await self._http.send(request, stream=True)) as response:
                if into is None or not _is_document(response):
                    await response.aread()
                    return response
                async for chunk in response.aiter_bytes():
                    into.write(chunk)
                return httpx.Response(204)
        except httpx.RequestError as error:
            return error


def _is_document(response: httpx.Response) -> bool:
    """Whether a reply is JSON from dogvane, and not a refusal or a proxy's page."""
    return response.is_success and response.headers.get("Content-Type", "").startswith(JSON)
