"""`dogvane.Classifier` as a River classifier. It needs the `river` extra."""

from collections import deque
from collections.abc import Hashable, Mapping
from typing import Any

from dogvane.classifier import Classifier
from dogvane.errors import InvalidSettings
from dogvane.samples.limits import MOST_CLASSES

try:
    from river import base
except ModuleNotFoundError as error:
    error.add_note('dogvane.river needs River: pip install ".[river]"')
    raise

_EVENTS_KEPT = 1000


class DogvaneClassifier(base.Classifier):
    """Takes events as they are, with no scaler or encoder before it.

    Args:
        rule, pace, eta, threshold, types, ignore: A model's settings. None is the default.
        settings: Any other settings, by name.

    Attributes:
        model: The `dogvane.Classifier`, or None before the first label. It is binary while the
            labels are booleans, or 0 and 1. Any other label replaces it by a model of open classes,
            numbered in the order they were met, which first learns the last 1,000 events.

    An event or a setting that cannot be used raises `dogvane.errors.InvalidInput`.

    >>> model = DogvaneClassifier()
    >>> for country in ["XX", "NZ"] * 10:
    ...     model.learn_one({"country": country}, country == "XX")
    >>> model.predict_one({"country": "XX"})
    True
    """

    _recent: deque[tuple[dict[str, Any], int, float]] | None = None
    """The latest events, labels and weights, for as long as the model is binary."""

    def __init__(
        self,
        rule: str = "auto",
        pace: str | None = None,
        eta: float | None = None,
        threshold: float | None = None,
        types: dict[str, str] | None = None,
        ignore: list[str] | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.rule = rule
        self.pace = pace
        self.eta = eta
        self.threshold = threshold
        self.types = types
        self.ignore = ignore
        self.settings = settings
        self.model: Classifier | None = None
        self._labels: list[Any] = []

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Hashable, Any], y: Any, w: float = 1.0) -> None:
        """Learn the event `x` with the label `y` and the weight `w`."""
        model, labels, recent, event = self.model, self._labels, self._recent, _named(x)
        if model is None and y in (0, 1) and "classes" not in (self.settings or {}):
            model, labels = self._new_model(), [type(y)(0), type(y)(1)]
            recent = deque(maxlen=_EVENTS_KEPT)
        elif model is None or (recent is not None and y not in labels):
            model = self._new_model(classes="open", max_classes=MOST_CLASSES)
            for earlier in recent or ():
                model.learn(*earlier)
            recent = None
        labels = labels if y in labels else [*labels, y]
        model.learn(event, labels.index(y), w)
        if recent is not None:
            recent.append((event, labels.index(y), w))
        self.model, self._labels, self._recent = model, labels, recent

    def predict_one(self, x: Mapping[Hashable, Any], **kwargs: Any) -> Any:
        """Return the predicted label, or None if nothing has been learned."""
        if self.model is None:
            return None
        return self._labels[int(self.model.predict(_named(x)).label)]

    def predict_proba_one(self, x: Mapping[Hashable, Any], **kwargs: Any) -> dict[Any, float]:
        """Return each label's probability. A rule that has none gives 1 to its choice."""
        if self.model is None:
            return {}
        made = self.model.predict(_named(x))
        if made.probability is None:
            return {y: float(n == int(made.label)) for n, y in enumerate(self._labels)}
        if not made.probabilities:
            return dict(zip(self._labels, (1 - made.probability, made.probability), strict=False))
        return {self._labels[int(name)]: p for name, p in made.probabilities.items()}

    def _new_model(self, **settings: Any) -> Classifier:
        given = {key: value for key, value in self._get_params().items() if value is not None}
        more = given.pop("settings", {})
        if "positive" in more or isinstance(more.get("classes"), list):
            raise InvalidSettings(
                "'settings' cannot name classes, since this adapter numbers them as they come; for"
                " a threshold, use the labels False and True"
            )
        return Classifier(**given | settings | more)


def _named(x: Mapping[Hashable, Any]) -> dict[str, Any]:
    """River's names may be numbers or tuples."""
    return {str(name): value for name, value in x.items()}
