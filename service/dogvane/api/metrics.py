"""The Prometheus series of the models that this replica owns, from their published states."""

import heapq
from collections.abc import Callable, Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dogvane.model.report import ClassState
from dogvane.owner.fleet import Fleet
from dogvane.wire.state import State

_MOST_WEIGHTS = 32

_Reading = tuple[str, str, Callable[[State], float | None]]
_COUNTERS: list[_Reading] = [
    ("samples", "Samples learned.", lambda s: s.samples),
    ("mistakes", "Samples that were predicted wrongly.", lambda s: s.mistakes),
    ("rejected", "Stream entries that were set aside.", lambda s: s.rejected),
    ("drift_alarms", "Drift alarms.", lambda s: s.drift.alarms),
]
_GAUGES: list[_Reading] = [
    ("rolling_error", "The share of mistakes in the window.", lambda s: s.error.rolling),
    ("majority_error", "The error of the majority baseline.", lambda s: s.error.majority),
    (
        "previous_label_error",
        "The error of repeating the previous label.",
        lambda s: s.error.previous_label,
    ),
    ("log_loss", "The mean log-loss in the window.", lambda s: s.metrics.log_loss),
    ("rotation_radians", "How far the weights turned in the last window.", lambda s: s.rotation),
    ("drift_armed", "1 once the direction's band is measured.", lambda s: s.drift.armed),
]


class ModelCollector(Collector):
    """Holds what it reports, so that it can be collected off the event loop."""

    def __init__(self, fleet: Fleet, queues: Mapping[str, tuple[int, int]]) -> None:
        owners = list(fleet.owners.values()) if fleet.current else []
        self._broken = {owner.name: owner.problem is not None for owner in owners}
        self._broken |= dict.fromkeys(fleet.unreadable, True)
        sessions = {owner.name: owner.session for owner in owners if owner.session}
        self._queues = {name: queues[name] for name in self._broken if name in queues}
        self._lags = {name: one.lag_seconds for name, one in sessions.items()}
        self._states = [one.state for one in sessions.values() if one.state]

    def collect(self) -> Iterator[Metric]:
        for kind, readings in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, text, read in readings:
                family = kind(f"dogvane_{name}", text, labels=["model"])
                for state in self._states:
                    if (value := read(state)) is not None:
                        family.add_metric([state.name], value)
                yield family
        yield from self._conditions()
        yield from self._directions()

    def _conditions(self) -> Iterator[Metric]:
        backlog = _gauge("backlog_entries", "Stream entries that are not yet learned.")
        pending = _gauge("pending_predictions", "Predictions that wait for a label.")
        broken = _gauge("model_broken", "1 if the model has stopped, since it cannot be read.")
        lag = _gauge(
            "model_lag_seconds", "From storing the last samples read to having learned them."
        )
        for name, seconds in self._lags.items():
            if seconds is not None:
                lag.add_metric([name], seconds)
        for name, (entries, predictions) in self._queues.items():
            backlog.add_metric([name], entries)
            pending.add_metric([name], predictions)
        for name, stopped in self._broken.items():
            broken.add_metric([name], stopped)
        yield from (backlog, pending, broken, lag)

    def _directions(self) -> Iterator[Metric]:
        angle = _gauge("angle_radians", "The angle from the reference to the weights.", "class")
        weight = _gauge("weight", f"A model's {_MOST_WEIGHTS} largest weights.", "class", "feature")
        for state in self._states:
            whole = ClassState(state.feature_names, state.weights, state.bias, state.angle)
            classes = state.classes or {"": whole}
            weights = []
            for name, one in classes.items():
                if one.angle is not None:
                    angle.add_metric([state.name, name], one.angle)
                weights += [
                    (name, *pair) for pair in zip(one.feature_names, one.weights, strict=True)
                ]
            for name, feature, value in heapq.nlargest(_MOST_WEIGHTS, weights, lambda w: abs(w[2])):
                weight.add_metric([state.name, name, feature], value)
        yield from (angle, weight)


def _gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"dogvane_{name}", text, labels=["model", *labels])
