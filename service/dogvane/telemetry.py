"""The Prometheus series about a replica itself. Those about its models are in api/metrics.py."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


class RequestTimes(Collector):
    """A histogram without the library's locks: only the event loop writes, once a request."""

    def __init__(self) -> None:
        self._series: dict[tuple[str, str, int], list[float]] = {}
        """By method, route and status: the count in each bucket, followed by the sum of seconds."""

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        if (series := self._series.get((method, route, status))) is None:
            series = self._series[method, route, status] = [0] * (len(_SECONDS) + 2)
        series[bisect_left(_SECONDS, seconds)] += 1
        series[-1] += seconds

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(
            "dogvane_request_duration_seconds",
            "Time to answer a request, event streams aside.",
            labels=["method", "route", "status"],
        )
        bounds = [*(str(float(bound)) for bound in _SECONDS), "+Inf"]
        for labels, (*counts, total) in self._series.copy().items():
            buckets = list(zip(bounds, accumulate(counts), strict=True))
            family.add_metric(list(map(str, labels)), buckets, total)
        yield family


class Telemetry:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = RequestTimes()
        registry.register(self.requests)
        self.lag_seconds = Histogram(
            "dogvane_learning_lag_seconds",
            "Time from storing samples to having learned them, for the oldest of each read.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.checkpoint_seconds = Histogram(
            "dogvane_checkpoint_duration_seconds",
            "Time to write a checkpoint.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.losses = Counter(
            "dogvane_losses", "Times that the store was found to have lost data.", registry=registry
        )
        self.without_history = Counter(
            "dogvane_predictions_without_history",
            "Predictions that lacked their entities' history, since the store was away.",
            registry=registry,
        )
        self.subscribers = Gauge("dogvane_subscribers", "Open event streams.", registry=registry)
        self.store_up = Gauge(
            "dogvane_store_up", "1 while every Redis primary answers.", registry=registry
        )
        self.store_unsafe = Gauge(
            "dogvane_store_unsafe",
            "1 for each setting with which Redis can lose what it has acknowledged.",
            ["setting"],
            registry=registry,
        )
        self.accept_loss = Gauge(
            "dogvane_accept_loss", "1 if started with --accept-loss.", registry=registry
        )
        self.awaited_replicas = Gauge(
            "dogvane_store_awaited_replicas",
            "Redis replicas that a write to this primary must reach.",
            ["primary"],
            registry=registry,
        )
        self.models = Gauge("dogvane_models", "Models in the store.", registry=registry)
        self.owned_models = Gauge(
            "dogvane_owned_models", "Models that this replica learns.", registry=registry
        )
