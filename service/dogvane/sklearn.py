"""`dogvane.Classifier` as a scikit-learn estimator. It needs the `sklearn` extra."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dogvane.classifier import Classifier
from dogvane.errors import InvalidInput, InvalidSample, InvalidSettings
from dogvane.evaluation.label_runs import is_sorted
from dogvane.rules.registry import RULES
from dogvane.samples.limits import MOST_CLASSES
from dogvane_client import columns, tables

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import _safe_indexing
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ModuleNotFoundError as error:
    error.add_note('dogvane.sklearn needs scikit-learn: pip install ".[sklearn]"')
    raise

_DENSE_CELLS = 2**22


def _gives_probabilities(self: "DogvaneClassifier") -> bool:
    return not any(self.rule == name and "eta" in rule.takes for name, rule in RULES.items())


def _scores_each_class(self: "DogvaneClassifier") -> bool:
    return _gives_probabilities(self) or len(getattr(self, "classes_", ())) <= 2


class DogvaneClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns in one pass. `X` may be an array, a sparse matrix, a data frame or a list of events.

    Args:
        rule, pace, eta, bias, threshold, types, ignore: A model's settings. None is the default.
        settings: Any other settings, by name.
        shuffle: Whether `fit` shuffles the rows. "auto" does so only if they are sorted by label.

    Attributes:
        classes_: The labels, sorted.
        model_: The `dogvane.Classifier`. Its labels are indices into `classes_`.

    Bad input raises a ValueError, and predicting before fitting raises NotFittedError.

    >>> X, y = [{"country": "XX"}, {"country": "NZ"}] * 10, ["fraud", "ok"] * 10
    >>> DogvaneClassifier().fit(X, y).predict([{"country": "XX"}]).tolist()
    ['fraud']
    """

    _stays_sparse = False
    """Whether the model was fitted on a sparse matrix too wide to be made dense."""

    def __init__(
        self,
        rule: str = "auto",
        *,
        pace: str | None = None,
        eta: float | None = None,
        bias: bool = True,
        threshold: float | None = None,
        types: Mapping[str, str] | None = None,
        ignore: list[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        shuffle: bool | Literal["auto"] = "auto",
    ) -> None:
        self.rule = rule
        self.pace = pace
        self.eta = eta
        self.bias = bias
        self.threshold = threshold
        self.types = types
        self.ignore = ignore
        self.settings = settings
        self.shuffle = shuffle

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget what was learned, learn the rows `X` with the labels `y`, and return self."""
        self.__dict__.pop("model_", None)
        return self._learn(X, y, None, sample_weight, self.shuffle)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, and return self. Give all `classes` at first, if `y` lacks some."""
        return self._learn(X, y, classes, sample_weight, shuffle=False)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the predicted label of each row."""
        places = [int(made.label) for made in self._predictions(X)]
        return np.asarray(self.classes_[places])

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each row's probability of each of `classes_`. Perceptron rules have none."""
        made = self._predictions(X)
        if len(self.classes_) <= 2:
            return np.array([(1 - p.probability, p.probability) for p in made])
        return np.array([list(p.probabilities.values()) for p in made])

    @available_if(_scores_each_class)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return each row's score, or its log probabilities if there are over two classes."""
        check_is_fitted(self)
        if len(self.classes_) <= 2:
            return np.array([made.score for made in self._predictions(X)])
        return np.asarray(np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _learn(self, X: Any, y: Any, classes: Any, weights: Any, shuffle: object) -> Self:
        is_new = not hasattr(self, "model_")
        X, y = self._rows(X, reset=is_new), _labels(y)
        if is_new:
            self._stays_sparse = tables.stays_sparse(X)
        check_classification_targets(y)
        weights = np.ones(len(y)) if weights is None else _weights(weights)
        check_consistent_length(X, y, weights)
        known = unique_labels(y if classes is None else classes) if is_new else self.classes_
        if len(known) < 2:
            raise InvalidInput("there is only one class; name them all with partial_fit's classes")
        if len(strays := np.setdiff1d(y, known)):
            raise InvalidInput(f"the labels {strays.tolist()} are not among {known.tolist()}")
        model = self._new_model(len(known)) if is_new else self.model_
        labels, rows = np.searchsorted(known, y), np.flatnonzero(weights)
        if shuffle is True or (shuffle == "auto" and is_sorted(labels)):
            rows = np.random.default_rng(0).permutation(rows)
        for some, features in self._pieces(X, rows):
            model.learn(features, labels[some], weights[some])
        self.classes_: NDArray[Any] = known
        self.model_: Classifier = model
        return self

    def _new_model(self, classes: int) -> Classifier:
        given = {key: value for key, value in self.get_params().items() if value is not None}
        del given["shuffle"]
        if classes > 2:
            given |= {"classes": list(map(str, range(classes))), "max_classes": MOST_CLASSES}
        more = given.pop("settings", {})
        if named := sorted(more.keys() & {"classes", "positive"}):
            raise InvalidSettings(
                f"'settings' cannot have '{named[0]}': as in scikit-learn, the classes are those of"
                " y in sorted order, and the positive one is the second"
            )
        return Classifier(**{**given, **more})

    def _predictions(self, X: Any) -> list[Any]:
        check_is_fitted(self)
        X = self._rows(X, reset=False)
        pieces = self._pieces(X, np.arange(len(X) if isinstance(X, list) else X.shape[0]))
        return [made for _, features in pieces for made in self.model_.predict(features)]

    def _pieces(self, X: Any, rows: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], Any]]:
        """These rows of `X`, sparse or dense as the model first saw them, in pieces that fit."""
        if self._stays_sparse:
            yield rows, csr_array(X)[rows]
        elif not hasattr(X, "toarray"):
            yield rows, _safe_indexing(X, rows)
        else:
            for some in np.array_split(rows, len(rows) * X.shape[1] // _DENSE_CELLS + 1):
                yield some, X[some].toarray()

    def _rows(self, X: Any, reset: bool) -> Any:
        is_sequence = isinstance(X, list) or getattr(X, "ndim", None) == 1
        first = next(iter(X), None) if is_sequence else None
        if isinstance(first, Mapping):
            return list(X)
        if isinstance(first, list | tuple) and str in map(type, first):
            X = np.array(X, object)
        # As a ColumnTransformer passes on a frame's columns.
        has_strings = isinstance(X, np.ndarray) and X.dtype == object and str in map(type, X.flat)
        # A frame's names mean nothing to a model that has learned from arrays.
        takes_names = reset or hasattr(self, "feature_names_in_")
        as_frame = hasattr(X, "columns") and (takes_names or columns.named_columns(X) is None)
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=as_frame,
            dtype=None if has_strings else "numeric",
            accept_sparse="csr",
            ensure_all_finite="allow-nan",
        )


def _weights(given: Any) -> NDArray[np.float64]:
    """A row whose weight is 0 is left out."""
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.ndim != 1 or not weights.any():
        raise InvalidInput("sample_weight must hold one weight for each row, and not all zero")
    return np.asarray(weights)


def _labels(given: Any) -> NDArray[Any]:
    values = columns.array_of(given) if hasattr(given, "__array__") else given
    if getattr(values, "ndim", 0) == 1 and values.dtype.kind in "Of":
        for row in np.flatnonzero(list(map(columns.is_missing, values))).tolist():
            raise InvalidSample("the label is missing", row)
    return np.asarray(column_or_1d(given, warn=True))
