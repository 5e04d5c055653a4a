"""The Prometheus series of the models that this replica owns.

Only --max-metric-models models get their own series. Counts and amounts are summed over the rest.
"""

import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, chain

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dogvane.api.traffic import MOST_VALUES, OTHER
from dogvane.formats.state import State
from dogvane.model.shapes import ClassState
from dogvane.replica.model_status import ModelStatus

_Reader = Callable[[ModelStatus], float | None]


def _of_state(read: Callable[[State], float | None]) -> _Reader:
    return lambda one: None if one.state is None else read(one.state)


def _unix_seconds(time: str | None) -> float | None:
    return None if time is None else datetime.fromisoformat(time).timestamp()


_COUNTERS: dict[str, tuple[str, _Reader]] = {
    "samples": ("Samples learned.", _of_state(lambda s: s.samples)),
    "mistakes": ("Samples that were predicted wrongly.", _of_state(lambda s: s.mistakes)),
    "rejected": ("Stream entries that were set aside.", _of_state(lambda s: s.rejected)),
    "drift_alarms": ("Drift alarms.", _of_state(lambda s: s.drift.alarms)),
    "unstored_predictions": (
        "Predictions with an id that could not be kept for their label.",
        lambda one: one.unstored if one.state else None,
    ),
}
_AMOUNTS: dict[str, tuple[str, _Reader]] = {
    "backlog_entries": ("Stream entries that are not yet learned.", lambda one: one.backlog),
    "pending_predictions": ("Open cases within their deadline.", _of_state(lambda s: s.pending)),
    "held_labels": ("Labels that wait for earlier cases.", _of_state(lambda s: s.held)),
    "kept_cases": ("Cases that are kept.", _of_state(lambda s: s.labels.kept)),
    "defaulted_cases": ("Cases that took the default.", _of_state(lambda s: s.labels.defaulted)),
    "corrected_cases": ("Cases that were corrected.", _of_state(lambda s: s.labels.corrected)),
    "void_cases": ("Cases that are void.", _of_state(lambda s: s.labels.void)),
    "dropped_cases": (
        "Cases that passed their deadline with no label, and no default to give.",
        _of_state(lambda s: s.labels.dropped),
    ),
    "labels_silent": (
        "1 while labels have stopped coming, and deadlines stand still.",
        _of_state(lambda s: s.labels.silent),
    ),
    "input_alarms": ("Active input alarms.", lambda one: len(one.input_alarms)),
    "model_broken": ("1 if the model cannot be read, and has stopped.", lambda one: one.broken),
    "model_bytes": (
        "The model's size, as --max-model-bytes counts it.",
        _of_state(lambda s: s.bytes),
    ),
    "model_paused": (
        "1 while learning is paused.",
        _of_state(lambda s: bool(s.settings.get("paused"))),
    ),
}
_FIGURES: dict[str, tuple[str, _Reader]] = {
    "rolling_error": ("The share of mistakes in the window.", _of_state(lambda s: s.error.rolling)),
    "majority_error": (
        "The error of the majority baseline.",
        _of_state(lambda s: s.error.majority),
    ),
    "previous_label_error": (
        "The error of repeating the previous label.",
        _of_state(lambda s: s.error.previous_label),
    ),
    "log_loss": ("The mean log-loss in the window.", _of_state(lambda s: s.metrics.log_loss)),
    "precision": ("The precision in the window.", _of_state(lambda s: s.metrics.precision)),
    "recall": ("The recall in the window.", _of_state(lambda s: s.metrics.recall)),
    "average_precision": (
        "The average precision in the window.",
        _of_state(lambda s: s.metrics.average_precision),
    ),
    "base_rate": (
        "The positive class's share, which a random ranking has as its average precision.",
        _of_state(lambda s: s.metrics.base_rate),
    ),
    "flagged_share": (
        "The share of the window that was predicted to be positive.",
        _of_state(lambda s: s.metrics.flagged),
    ),
    "auc": ("The area under the ROC curve in the window.", _of_state(lambda s: s.metrics.auc)),
    "score_angle_radians": (
        "The angle between the reference's scores and the model's, on the traffic seen.",
        _of_state(lambda s: s.score_angle),
    ),
    "rotation_radians": (
        "How far the weights turned in the last window.",
        _of_state(lambda s: s.rotation),
    ),
    "drift_armed": ("1 once a drift alarm can be raised.", _of_state(lambda s: s.drift.armed)),
    "last_label_timestamp_seconds": (
        "When the last label for a case came.",
        _of_state(lambda s: _unix_seconds(s.labels.last_at)),
    ),
    "labels_complete_timestamp_seconds": (
        "The time until which no label is thought to be missing.",
        _of_state(lambda s: _unix_seconds(s.labels.complete_through)),
    ),
    "label_delay_seconds": (
        "The median time from a prediction to its label, lately.",
        _of_state(lambda s: s.labels.median_delay_seconds),
    ),
    "last_refit_timestamp_seconds": (
        "When the model was last refitted from its cases.",
        _of_state(lambda s: _unix_seconds(s.labels.refitted_at)),
    ),
    "model_lag_seconds": (
        "The time from storing the latest samples to having learned them.",
        lambda one: one.lag_seconds,
    ),
}


@dataclass(frozen=True)
class Scrape:
    """One scrape's statuses, which can be turned into series off the event loop."""

    named: Sequence[ModelStatus]
    others: Sequence[ModelStatus]
    epoch: int

    def collect(self) -> Iterator[Metric]:
        for name, (text, read) in _COUNTERS.items():
            family = self._each(CounterMetricFamily, name, text, read)
            if self.others:
                labels = {"model": OTHER, "epoch": str(self.epoch)}
                family.add_sample(f"{family.name}_total", labels, self._sum(read))
            yield family
        for name, (text, read) in _AMOUNTS.items():
            family = self._each(GaugeMetricFamily, name, text, read)
            if self.others:
                family.add_sample(family.name, {"model": OTHER}, self._sum(read))
            yield family
        for name, (text, read) in _FIGURES.items():
            yield self._each(GaugeMetricFamily, name, text, read)
        yield from self._warnings_and_alarms()
        yield from self._angles_and_weights()
        entities = _gauge("entities", "Values of an entity feature that have a history.", "feature")
        for one in self.named:
            for feature, count in one.entities.items():
                entities.add_metric([one.name, feature], count)
        yield entities

    def _each(
        self,
        kind: type[CounterMetricFamily | GaugeMetricFamily],
        name: str,
        text: str,
        read: _Reader,
    ) -> Metric:
        family = kind(f"dogvane_{name}", text, labels=["model"])
        for one in self.named:
            if (value := read(one)) is not None:
                family.add_metric([one.name], value)
        return family

    def _sum(self, read: _Reader) -> float:
        return sum(read(one) or 0 for one in self.others)

    def _warnings_and_alarms(self) -> Iterator[Metric]:
        alarms, warnings = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
        for one in self.named:
            warnings.update((one.name, kind) for kind in _warnings(one))
            for number, alarm in enumerate(one.input_alarms):
                feature = (alarm.feature or "") if number < MOST_VALUES else OTHER
                alarms[one.name, feature, alarm.cause] += 1
        for one in self.others:
            warnings.update((OTHER, kind) for kind in _warnings(one))
            alarms.update((OTHER, OTHER, alarm.cause) for alarm in one.input_alarms)
        yield _counted(warnings, "model_warning", "1 while the model gives a warning.", "kind")
        yield _counted(
            alarms, "input_alarm", "1 while an input alarm is active.", "feature", "cause"
        )

    def _angles_and_weights(self) -> Iterator[Metric]:
        angle = _gauge("angle_radians", "The angle from the reference to the weights.", "class")
        weight = _gauge("weight", f"A model's {MOST_VALUES} largest weights.", "class", "feature")
        for state in (one.state for one in self.named if one.state):
            whole = ClassState(state.feature_names, state.weights, state.bias, state.angle)
            classes = state.classes or {"": whole}
            for name, one in classes.items():
                if one.angle is not None:
                    angle.add_metric([state.name, name], one.angle)
            for name, feature, value in _largest_weights(classes):
                weight.add_metric([state.name, name, feature], value)
        yield from (angle, weight)


class ModelSeries:
    """Chooses the models that get their own series. They keep them while they are owned here."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._named: set[str] = set()
        self._others: set[str] = set()
        self._epoch = 0

    def scrape(self, statuses: Mapping[str, ModelStatus]) -> Scrape:
        def samples(name: str) -> int:
            state = statuses[name].state
            return state.samples if state else 0

        self._named &= statuses.keys()
        free = self._most - len(self._named)
        self._named.update(heapq.nlargest(free, sorted(statuses.keys() - self._named), samples))
        others = statuses.keys() - self._named
        if not self._others <= others:
            # A sum that falls would be read as a counter's reset, so it goes on as a new series.
            self._epoch += 1
        self._others = others
        return Scrape(
            [statuses[name] for name in sorted(self._named)],
            [statuses[name] for name in others],
            self._epoch,
        )


def _largest_weights(classes: Mapping[str, ClassState]) -> Iterator[tuple[str, str, float]]:
    names, lists = list(classes), [one.weights for one in classes.values()]
    starts = [0, *accumulate(map(len, lists))]
    sizes = np.abs(np.fromiter(chain.from_iterable(lists), float, starts[-1]))
    most = min(MOST_VALUES, len(sizes))
    for at in np.sort(np.argpartition(sizes, -most)[-most:]).tolist() if most else ():
        head = bisect_right(starts, at) - 1
        place = at - starts[head]
        yield names[head], classes[names[head]].feature_names[place], lists[head][place]


def _warnings(one: ModelStatus) -> set[str]:
    return set(one.state.warning_codes if one.state else ())


def _counted(counts: Counter[tuple[str, ...]], name: str, text: str, *labels: str) -> Metric:
    family = _gauge(name, text, *labels)
    for values, count in counts.items():
        family.add_metric(values, count)
    return family


def _gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"dogvane_{name}", text, labels=["model", *labels])
