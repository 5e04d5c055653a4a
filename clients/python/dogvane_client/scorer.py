"""Predicts in this process from a copy of a model, and keeps that copy up to date."""

import math
import time
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, Self, overload

from dogvane_client import records
from dogvane_client.calls import Call, Plan, model_path
from dogvane_client.errors import DogvaneError, InvalidInput, UnreadableModel
from dogvane_client.scoring.formula import Formula
from dogvane_client.shapes import Features, Prediction
from dogvane_client.values import plain_features

SILENT_SECONDS = 10.0
"""A scorer is stale once an answer is overdue by this much."""
REST = 4
"""After fetching a document, wait this many times as long as the fetch took."""
LONGEST_REST_SECONDS = 5.0
"""The longest such wait, so that one slow reply does not hold up later updates."""


class Scorer:
    """Predicts as the server does, with no network call. Threads may share one.

    `Client.scorer` gives one that follows its model. One made from a document stays as it is.

    Args:
        document: The decoded reply of `GET /v1/models/{name}/scorer`.

    Raises:
        UnreadableModel: It is no scorer document, or its format is too new for this client.
    """

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._formula = _formula_of(document)
        self._fresh_until = -math.inf
        self.following = False
        self.error: DogvaneError | None = None
        """Why the last try at an update failed, if it did."""

    @property
    def version(self) -> int:
        return self._formula.version

    @property
    def generation(self) -> str:
        return self._formula.generation

    @property
    def stale(self) -> bool:
        """Whether updates have stopped coming. It still predicts, from the last that came."""
        return not self.following or self.error is not None or time.monotonic() > self._fresh_until

    @overload
    def predict(self, features: Features) -> Prediction: ...

    @overload
    def predict(self, features: Iterable[Any]) -> list[Prediction]: ...

    def predict(self, features: Any) -> Any:
        """Give the prediction for one row, or a list of predictions for many.

        It takes what `Client.predict` takes, and raises InvalidSample where the server would.
        """
        formula, single = self._formula, records.is_row(features)
        if records.is_table(features):
            from dogvane_client import columns, tables

            features = tables.rows_of(columns.split(features)[0])
        made = [
            formula.predict(plain_features(query["features"], number), number)
            for number, query in enumerate(
                records.queries([features] if single else features, None)
            )
        ]
        return made[0] if single else made

    def close(self) -> None:
        """Stop following. Closing the client does so too."""
        self.following = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Scorer version={self.version}{' stale' * self.stale}>"


class Feed:
    """Updates one scorer for as long as anyone holds it. The client's thread or task runs it."""

    def __init__(self, scorer: Scorer, name: str, seconds: float) -> None:
        if not 0 < seconds < math.inf:
            raise InvalidInput("`every_seconds` must be above 0")
        self.seconds = self._least_seconds = seconds
        self._path = model_path(name, "scorer")
        self._scorer = weakref.ref(scorer)
        scorer.following = True
        self._confirm(scorer)

    @property
    def wanted(self) -> bool:
        scorer = self._scorer()
        return scorer is not None and scorer.following

    def close(self) -> None:
        if (scorer := self._scorer()) is not None:
            scorer.close()

    def update(self) -> Plan[None]:
        if (scorer := self._scorer()) is None:
            return
        tag, began = f'"{scorer.generation}-{scorer.version}"', time.monotonic()
        try:
            if document := (yield Call("GET", self._path, unless=tag, once=True)):
                formula = _formula_of(document)
                # Another replica may be a moment behind the last.
                if formula.generation != scorer.generation or formula.version > scorer.version:
                    scorer._formula = formula
        except DogvaneError as error:
            scorer.error = error.with_traceback(None)
        else:
            rest = REST * (time.monotonic() - began) if document else 0
            self.seconds = max(self._least_seconds, min(rest, LONGEST_REST_SECONDS))
            self._confirm(scorer)

    def _confirm(self, scorer: Scorer) -> None:
        scorer._fresh_until = time.monotonic() + self.seconds + SILENT_SECONDS
        scorer.error = None


def _formula_of(document: Mapping[str, Any]) -> Formula:
    try:
        return Formula(document)
    except UnreadableModel:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnreadableModel(f"this is not a scorer document: {error!r}") from None
