"""The blocking client: carries out the steps of each plan."""

import ssl
import threading
import time
from collections.abc import Callable, Generator, Iterable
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


def _blocking(plan: Callable[P, Plan[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(plan(*args, **kwargs))

    return as_method(method, plan)


class Client(Session):
    """A connection to dogvane. Threads may share one."""

    create = _blocking(routes.create)
    state = _blocking(routes.state)
    models = _blocking(routes.models)
    listing = _blocking(routes.listing)
    patch = _blocking(routes.patch)
    delete = _blocking(routes.delete)
    weights = _blocking(routes.weights)
    scorer_document = _blocking(routes.scorer_document)
    schema = _blocking(routes.schema)
    history = _blocking(routes.history)
    inputs = _blocking(routes.inputs)
    restart_inputs = _blocking(routes.restart_inputs)
    rejected = _blocking(routes.rejected)
    export = _blocking(routes.export)
    import_ = _blocking(routes.import_)
    snapshots = _blocking(routes.snapshots)
    snapshot = _blocking(routes.snapshot)
    restore = _blocking(routes.restore)
    delete_snapshot = _blocking(routes.delete_snapshot)
    alive = _blocking(routes.alive)
    ready = _blocking(routes.ready)
    metrics = _blocking(routes.metrics)
    openapi = _blocking(routes.openapi)
    feed = _blocking(learning.feed)
    label = _blocking(learning.label)
    send = _blocking(learning.send)
    send_queries = _blocking(learning.send_queries)

    @overload
    def predict(
        self, name: str, features: Features, **options: Unpack[PredictOptions]
    ) -> Prediction: ...

    @overload
    def predict(
        self, name: str, features: Iterable[Any], **options: Unpack[PredictOptions]
    ) -> list[Prediction]: ...

    def predict(self, name: str, features: Any, **options: Unpack[PredictOptions]) -> Any:
        """Predict one row (a dict, a list or a 1-D array), or give a list for many rows."""
        return self._run(learning.predict(name, features, **options))

    def watch(
        self, name: str, *, weights: int | None = None, retry_seconds: float | None = None
    ) -> Generator[Event, None, None]:
        """Follow a model until it is deleted: its state now, then each change and alarm.

        A state lists so many of the largest `weights`. A lost connection is made again, for ever
        unless `retry_seconds` is given.
        """
        subscription = Subscription(self, name, retry_seconds, weights)
        while True:
            outcome: Outcome | None = None
            try:
                response = self._http.send(subscription.request(), stream=True)
                try:
                    if subscription.accepts(response):
                        for chunk in response.iter_bytes():
                            yield from subscription.receive(chunk)
                            if subscription.ended:
                                return
                    else:
                        response.read()
                        outcome = response
                finally:
                    response.close()
            except httpx.RequestError as error:
                outcome = error
            following = subscription.interrupted(outcome)
            if isinstance(following, tuple):
                yield following
                return
            time.sleep(following)

    def scorer(self, name: str, *, follow: bool = True, every_seconds: float = 1.0) -> Scorer:
        """A model's predictions in this process, with no network call.

        To `follow` the model, a thread asks for a newer version `every_seconds`.
        """
        scorer = Scorer(self.scorer_document(name))
        if follow:
            feed = Feed(scorer, name, every_seconds)
            self._feeds.add(feed)
            threading.Thread(target=self._follow, args=(feed,), daemon=True).start()
        return scorer

    def close(self) -> None:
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
        steps = self._steps(plan)
        outcome: Outcome | None = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as end:
                result: T = end.value
                return result
            if not isinstance(step, httpx.Request):
                time.sleep(step)
                continue
            try:
                outcome = self._http.send(step)
            except httpx.RequestError as error:
                outcome = error
