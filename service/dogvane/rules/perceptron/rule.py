"""The rules `standard` and `normalized`."""

import math
from collections.abc import Sequence

import numpy as np

from dogvane.errors import InvalidSettings
from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Slots, aligned
from dogvane.jit.untrusted import Named, Ranges, fill
from dogvane.rules.block import Steps
from dogvane.rules.effects import EffectReader
from dogvane.rules.formula import Formula
from dogvane.rules.perceptron import steps
from dogvane.rules.perceptron.update import (
    BIAS,
    FACTORS,
    LARGEST_LENGTH,
    LEAST_LENGTH,
    LENGTH,
    SHORTEST,
    Rate,
    State,
)
from dogvane.rules.protocol import Budget
from dogvane.settings import DEFAULT_ETA, Settings


def _starting_weights(settings: Settings, normalized: bool) -> tuple[list[float], float]:
    """And the bias, which is a last weight more than `feature_names` has names."""
    weights, names = list(settings.initial_weights or [1.0]), settings.feature_names
    if settings.initial_weights == []:
        raise InvalidSettings("'initial_weights' is empty")
    if normalized:
        squared = 0.0
        for weight in weights:
            squared += weight * weight
        if squared < 1e-300:
            raise InvalidSettings("'initial_weights' are all zero, which has no direction")
        weights = [weight / math.sqrt(squared) for weight in weights]
    if settings.initial_weights is None or names is None or len(weights) == len(names):
        return weights, 0.0
    if settings.bias and len(weights) == len(names) + 1:
        return weights[:-1], weights[-1]
    raise InvalidSettings(
        f"'initial_weights' has {len(weights)} values, but 'feature_names' has {len(names)} names"
    )


class Standard:
    steps = Steps(steps.learn, steps.score, steps.explain, steps.direction, steps.direction)
    calibrated = False
    linear = True
    kept_marks = 0
    watched_slots = 2**31
    normalized = False

    def __init__(self, settings: Settings, clock: Record, budget: Budget) -> None:
        self.start: Sequence[float]
        self.start, self._first_bias = _starting_weights(settings, self.normalized)
        none = np.zeros((0, 0))
        self.state = State(
            clock, none.ravel(), none, none, np.zeros((0, FACTORS)), self._rate(settings)
        )

    @property
    def full(self) -> bool:
        return False

    def nbytes(self) -> int:
        return 0

    def tune(self, settings: Settings) -> None:
        self.state = self.state._replace(rate=self._rate(settings))

    def make_room(self, heads: int, slots: int) -> None:
        old, weights, factors = self.state, aligned(heads, slots), np.zeros((heads, FACTORS))
        weights[:, : len(self.start)] = self.start
        factors[:, BIAS], factors[:, LENGTH] = self._first_bias, 1.0
        weights[: len(old.weights), : old.weights.shape[1]] = old.weights
        factors[: len(old.factors)] = old.factors
        self.state = State(
            old.clock, np.zeros(heads), np.zeros((heads, 0)), weights, factors, old.rate
        )

    def prepare(self, rows: Rows, start: int) -> int:
        return rows.size

    def keep(self, heads: Sequence[int], slots: Slots) -> None:
        old = self.state
        self.state = old._replace(weights=old.weights[:0], factors=old.factors[:0])
        self.make_room(*old.weights.shape)
        weights = np.where(slots >= 0, old.weights[heads][:, slots], 0.0)
        bias = old.factors[heads, BIAS]
        self.state.weights[: len(heads), : len(slots)] = weights
        self.state.factors[: len(heads)] = old.factors[heads]
        if self.normalized and len(heads):
            lengths = np.sqrt(np.square(weights).sum(axis=1) + bias * bias)
            lengths[lengths < SHORTEST] = 1.0
            self.state.weights[: len(heads)] /= lengths[:, None]
            self.state.factors[: len(heads), BIAS] = bias / lengths
            self.state.factors[: len(heads), LENGTH] = 1.0

    def formula(self, weights: Floats, biases: Floats) -> Formula:
        return Formula(weights, biases)

    def effects(self) -> EffectReader:
        return EffectReader()

    def arrays(self) -> Named:
        heads, slots = self.state.clock[0]["heads"], self.state.clock[0]["slots"]
        return {
            "factors": self.state.factors[:heads],
            "weights": self.state.weights[:heads, :slots],
        }

    def load(self, given: Named) -> None:
        fill(self.arrays(), given)

    def ranges(self) -> Ranges:
        arrays = self.arrays()
        return {
            "its lengths": (arrays["factors"][:, LENGTH], LEAST_LENGTH, LARGEST_LENGTH),
            "the size of its weights": (arrays["weights"], -1e100, 1e100),
        }

    def _rate(self, settings: Settings) -> Rate:
        anneal = settings.anneal
        after, power, floor = (anneal.after, anneal.power, anneal.floor) if anneal else (0, 0, 0)
        eta = settings.eta or DEFAULT_ETA
        return Rate(float(eta), float(after), float(power), float(floor), self.normalized)


class Normalized(Standard):
    normalized = True
