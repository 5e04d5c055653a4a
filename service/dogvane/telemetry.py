"""The Prometheus series about a replica itself. Those about its models are in api/metrics.py."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


class Telemetry:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.request_seconds = Histogram(
            "dogvane_request_duration_seconds",
            "Time to answer a request, event streams aside.",
            ["method", "route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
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
        self.subscribers = Gauge("dogvane_subscribers", "Open event streams.", registry=registry)
        self.store_up = Gauge(
            "dogvane_store_up", "1 while every Redis primary answers.", registry=registry
        )
        self.models = Gauge("dogvane_models", "Models in the store.", registry=registry)
        self.owned_models = Gauge(
            "dogvane_owned_models", "Models that this replica learns.", registry=registry
        )
