"""The Prometheus series of what this replica was asked for each model, whoever owns it.

Callers choose the names of models, labels and features, so each of these is bounded.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, Metric

from dogvane.model.shapes import Prediction

OTHER = "_other"
"""The label value for everything past a limit. No model's name begins with an underscore."""
MOST_VALUES = 32
"""The limit on the distinct values of one Prometheus label, for one model."""


class _Counts:
    def __init__(self) -> None:
        self.labels = Counter[str]()
        self.unknown_features = Counter[str]()
        self.unknown_values = Counter[str]()
        self.refusals = Counter[tuple[str, str]]()


class Traffic:
    def __init__(self, most_models: int, exists: Callable[[str], bool]) -> None:
        self._most_models = most_models
        self._exists = exists
        self._models: dict[str, _Counts] = {}
        self._others = _Counts()

    def predicted(self, model: str, predictions: Sequence[Prediction]) -> None:
        counts = self._counts(model)
        labels = [prediction.label for prediction in predictions]
        for label in dict.fromkeys(labels):
            _count(counts.labels, "" if label is None else str(label), labels.count(label))
        for prediction in predictions:
            for unknown in prediction.unknown or ():
                feature, is_value, _ = unknown.partition("=")
                _count(counts.unknown_values if is_value else counts.unknown_features, feature)

    def refused(self, model: str, route: str, code: str) -> None:
        counts = self._counts(model) if self._exists(model) else self._others
        counts.refusals[route, code] += 1

    def forget_deleted(self) -> None:
        self._models = {name: one for name, one in self._models.items() if self._exists(name)}

    def collect(self) -> Iterator[Metric]:
        """This runs in a thread while the event loop goes on counting, so it reads copies."""
        labels = _family("predictions", "Predictions made.", "label")
        names = _family(
            "unknown_features", "Never-learned feature names in predictions.", "feature"
        )
        values = _family(
            "unknown_values", "Never-learned category values in predictions.", "feature"
        )
        refusals = _family("refusals", "Requests that got an error.", "route", "code")
        for model, counts in (*self._models.copy().items(), (OTHER, self._others)):
            for family, found in (
                (labels, counts.labels),
                (names, counts.unknown_features),
                (values, counts.unknown_values),
            ):
                for value, count in dict(found).items():
                    family.add_metric([model, value], count)
            for (route, code), count in dict(counts.refusals).items():
                refusals.add_metric([model, route, code], count)
        yield from (labels, names, values, refusals)

    def _counts(self, model: str) -> _Counts:
        if model not in self._models and len(self._models) < self._most_models:
            self._models[model] = _Counts()
        return self._models.get(model, self._others)


def _count(counts: Counter[str], value: str, times: int = 1) -> None:
    counts[value if value in counts or len(counts) < MOST_VALUES else OTHER] += times


def _family(name: str, text: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"dogvane_{name}", text, labels=["model", *labels])
