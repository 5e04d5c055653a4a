"""The asyncio client: carries out the steps of each plan."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, overload

import httpx

from dogvane_client import learning, routes
from dogvane_client.calls import Plan, as_method
from dogvane_client.events import Subscription
from dogvane_client.network import transports
from dogvane_client.scorer import Feed, Scorer
from dogvane_client.session import Outcome, Session
from dogvane_client.shapes import Event, Features, Prediction, PredictOptions

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(
    plan: Callable[P, Plan[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(plan(*args, **kwargs))

    return as_method(method, plan)


class AsyncClient(Session):
    """A connection to dogvane, for asyncio. Tasks may share one."""

    create = _awaitable(routes.create)
    state = _awaitable(routes.state)
    models = _awaitable(routes.models)
    listing = _awaitable(routes.listing)
    patch = _awaitable(routes.patch)
    delete = _awaitable(routes.delete)
    weights = _awaitable(routes.weights)
    scorer_document = _awaitable(routes.scorer_document)
    schema = _awaitable(routes.schema)
    history = _awaitable(routes.history)
    inputs = _awaitable(routes.inputs)
    restart_inputs = _awaitable(routes.restart_inputs)
    rejected = _awaitable(routes.rejected)
    export = _awaitable(routes.export)
    import_ = _awaitable(routes.import_)
    snapshots = _awaitable(routes.snapshots)
    snapshot = _awaitable(routes.snapshot)
    restore = _awaitable(routes.restore)
    delete_snapshot = _awaitable(routes.delete_snapshot)
    alive = _awaitable(routes.alive)
    ready = _awaitable(routes.ready)
    metrics = _awaitable(routes.metrics)
    openapi = _awaitable(routes.openapi)
    feed = _awaitable(learning.feed)
    label = _awaitable(learning.label)
    send = _awaitable(learning.send)
    send_queries = _awaitable(learning.send_queries)

    @overload
    async def predict(
        self, name: str, features: Features, **options: Unpack[PredictOptions]
    ) -> Prediction: ...

    @overload
    async def predict(
        self, name: str, features: Iterable[Any], **options: Unpack[PredictOptions]
    ) -> list[Prediction]: ...

    async def predict(self, name: str, features: Any, **options: Unpack[PredictOptions]) -> Any:
        """Predict one row (a dict, a list or a 1-D array), or give a list for many rows."""
        return await self._run(learning.predict(name, features, **options))

    async def watch(
        self, name: str, *, weights: int | None = None, retry_seconds: float | None = None
    ) -> AsyncGenerator[Event, None]:
        """Follow a model until it is deleted: its state now, then each change and alarm.

        A state lists so many of the largest `weights`. A lost connection is made again, for ever
        unless `retry_seconds` is given.
        """
        subscription = Subscription(self, name, retry_seconds, weights)
        while True:
            outcome: Outcome | None = None
            try:
                response = await self._http.send(subscription.request(), stream=True)
                try:
                    if subscription.accepts(response):
                        async for chunk in response.aiter_bytes():
                            for event in subscription.receive(chunk):
                                yield event
                            if subscription.ended:
                                return
                    else:
                        await response.aread()
                        outcome = response
                finally:
                    await response.aclose()
            except httpx.RequestError as error:
                outcome = error
            following = subscription.interrupted(outcome)
            if isinstance(following, tuple):
                yield following
                return
            await asyncio.sleep(following)

    async def scorer(self, name: str, *, follow: bool = True, every_seconds: float = 1.0) -> Scorer:
        """A model's predictions in this process, with no network call.

        To `follow` the model, a task asks for a newer version `every_seconds`.
        """
        scorer = Scorer(await self.scorer_document(name))
        if follow:
            feed = Feed(scorer, name, every_seconds)
            task = asyncio.create_task(self._follow(feed))
            task.add_done_callback(lambda _: feed.close())
            task.add_done_callback(self._following.discard)
            self._following.add(task)
        return scorer

    async def close(self) -> None:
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
        steps = self._steps(plan)
        outcome: Outcome | None = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as end:
                result: T = end.value
                return result
            if not isinstance(step, httpx.Request):
                await asyncio.sleep(step)
                continue
            try:
                outcome = await self._http.send(step)
            except httpx.RequestError as error:
                outcome = error
