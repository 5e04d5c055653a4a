"""The standard perceptron on a finite set, as in S. Chan's lecture "Perceptron 2: Optimality".

With s = ±1 for the class, and M the samples that are now misclassified:

    online:  w ← w + η·s·x    for one sample of M, picked at random
    batch:   w ← w + η·Σ s·x  over all of M

until M is empty. Where no line separates the set it never is, so the steps end at a limit, and the
weights with the fewest mistakes are kept.

>>> result = fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], mode="batch")
>>> result.separated, result.mistakes
(True, 0)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dogvane.errors import InvalidInput, quoted
from dogvane.jit.compiler import kernel
from dogvane.samples.limits import LARGEST_VALUE
from dogvane.settings import DEFAULT_ETA
from dogvane.theory.separability import ROUNDING, separability

Floats = NDArray[np.float64]
Mode = Literal["online", "batch"]

DEFAULT_WORK = 4_000_000_000
"""Without `max_steps`, the steps end after reading this many values, in a few seconds."""
EVERY_STEP_UNTIL = 300
"""The path records each of these first steps, and then one whenever the count has grown by 2%."""


@dataclass(frozen=True)
class Path:
    steps: NDArray[np.int64]
    mistakes: NDArray[np.int64]
    weights: Floats
    """With two features, [points, 3], the bias last. Otherwise it has no columns."""


@dataclass(frozen=True, kw_only=True)
class Fit:
    weights: Floats
    bias: float
    mistakes: int
    steps: int
    best_step: int
    """The step that first gave these weights; 0 is the start."""
    separable: bool | None
    """Whether any weights would make no mistakes. None if that could not be settled."""
    witnesses: list[int]
    """If not separable: a few rows, from 0, that no line separates even by themselves."""
    path: Path

    @property
    def separated(self) -> bool:
        return self.mistakes == 0


def fit(
    values: ArrayLike,
    positive: ArrayLike,
    *,
    mode: Mode = "online",
    eta: float = DEFAULT_ETA,
    start: Sequence[float] | None = None,
    seed: int = 0,
    bias: bool = True,
    scale: bool = False,
    max_steps: int | None = None,
    sample_weights: Floats | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Fit:
    """Step until no row is misclassified, or `max_steps` times.

    `start` has a weight for each feature, and may have the bias after them; by default it is a
    random direction. With `scale`, the steps are those that standardized features would give, while
    the weights stay in the units given.
    """
    rows, labels = _checked(values, positive, bias)
    if mode not in ("online", "batch"):
        raise InvalidInput(f"the mode must be 'online' or 'batch', not {quoted(mode)}")
    if not 0 < eta <= 1e6:
        raise InvalidInput(f"eta must be above 0 and at most 1e6, not {eta}")
    if max_steps is None:
        max_steps = min(1_000_000, max(100, DEFAULT_WORK // rows.size))
    random = np.random.default_rng(seed)
    scaler = _Scaler(rows, bias, scale)
    weights = scaler.weights_of(_direction(random, rows.shape[1]))
    if start is not None:
        weights = _start(start, rows.shape[1], bias)
    sizes = np.where(labels, eta, -eta) * (1 if sample_weights is None else sample_weights)
    moves = scaler.weights_of(scaler.standardized(rows)) * sizes[:, None]
    state = _State(weights, weights.copy(), np.empty(len(rows), np.int64), np.zeros(4, np.int64))
    counts = state.counts
    counts[MISTAKES] = counts[BEST_MISTAKES] = _misclassified(rows, labels, state)

    def point() -> tuple[int, int, list[float]]:
        line = [*weights, 0.0][:3] if rows.shape[1] - bias == 2 else []
        return int(counts[STEPS]), int(counts[MISTAKES]), line

    # The kernel returns often, so that the path can be noted and Ctrl-C is heard.
    path, longest = [point()], max(1, min(2**20, 2**27 // rows.size))
    while counts[MISTAKES] and (done := int(counts[STEPS])) < max_steps:
        last, _, _ = path[-1]
        due = min(max_steps, last + (1 if last < EVERY_STEP_UNTIL else last // 50))
        _step(rows, labels, moves, mode == "batch", random.random(min(due - done, longest)), state)
        if counts[STEPS] == due or not counts[MISTAKES]:
            path.append(point())
        if progress is not None:
            progress(int(counts[STEPS]), max_steps)

    mistakes = int(((_scores(rows, state.best) >= 0) != labels).sum())
    separable, witnesses = separability(scaler.centred(rows), labels) if mistakes else (True, [])
    return Fit(
        weights=state.best[:-1] if bias else state.best,
        bias=float(state.best[-1]) if bias else 0.0,
        mistakes=mistakes,
        steps=int(counts[STEPS]),
        best_step=int(counts[BEST_STEP]),
        separable=separable,
        witnesses=witnesses,
        path=Path(*map(np.array, zip(*path, strict=True))),
    )


class _State(NamedTuple):
    """All that the steps change."""

    weights: Floats
    best: Floats
    wrong: NDArray[np.int64]
    """The misclassified rows come first."""
    counts: NDArray[np.int64]


STEPS, MISTAKES, BEST_STEP, BEST_MISTAKES = range(4)


class _Scaler:
    """Standardized features, if they are asked for, and the way back from their weights."""

    def __init__(self, rows: Floats, bias: bool, scale: bool) -> None:
        self._means = np.r_[rows[:, :-1].mean(axis=0), 0] if bias else np.zeros(rows.shape[1])
        self._scale = scale
        spreads = np.sqrt((self.centred(rows) ** 2).mean(axis=0))
        # A constant column has a spread of rounding errors alone.
        varies = spreads > np.maximum(ROUNDING * np.abs(self._means), 1 / LARGEST_VALUE)
        self._spreads = np.where(varies, spreads, np.maximum(1, np.abs(self._means)))

    def centred(self, rows: Floats) -> Floats:
        return rows - self._means

    def standardized(self, rows: Floats) -> Floats:
        return self.centred(rows) / self._spreads if self._scale else rows

    def weights_of(self, standardized: Floats) -> Floats:
        if not self._scale:
            return standardized
        weights = standardized / self._spreads
        weights[..., -1] -= weights @ self._means
        return weights


def _checked(
    values: ArrayLike, positive: ArrayLike, bias: bool
) -> tuple[Floats, NDArray[np.bool_]]:
    rows, labels = np.asarray(values, np.float64), np.asarray(positive)
    if rows.ndim != 2 or not rows.size or labels.shape != rows.shape[:1]:
        raise InvalidInput("fit needs rows of at least one feature, and one label for each row")
    if not (np.abs(rows) <= LARGEST_VALUE).all():
        raise InvalidInput("the features must be finite, and at most 1e30 in size")
    if not np.isin(labels, (1, 0, -1)).all():
        raise InvalidInput("each label must be 1 or true, or else 0, -1 or false")
    return np.ascontiguousarray(np.c_[rows, np.ones(len(rows))] if bias else rows), labels == 1


def _direction(random: np.random.Generator, width: int) -> Floats:
    direction: Floats = random.standard_normal(width)
    direction /= np.linalg.norm(direction)
    return direction


def _start(given: Sequence[float], width: int, bias: bool) -> Floats:
    features = width - bias
    if len(given) not in (features, width):
        raise InvalidInput(
            f"the start must have a weight for each feature ({features})"
            f"{', and may have the bias after them' if bias else ''}, but it has {len(given)}"
        )
    weights: Floats = np.r_[np.array(given, np.float64), np.zeros(width - len(given))]
    if not (np.abs(weights) <= LARGEST_VALUE).all():
        raise InvalidInput("the start's weights must be finite, and at most 1e30 in size")
    return weights


def _scores(rows: Floats, weights: Floats) -> Floats:
    """Summed from left to right, as a model's are, so that ties fall the same way."""
    scores = np.zeros(len(rows))
    for column, weight in zip(rows.T, weights, strict=True):
        scores += column * weight
    return scores


@kernel
def _misclassified(rows: Floats, labels: NDArray[np.bool_], state: _State) -> int:
    """List the wrong rows in `state.wrong`, and count them.

    A row within rounding of the line is wrong, so a separation survives any order of summing.
    """
    weights, count = state.weights, 0
    for row in range(len(rows)):
        score = size = 0.0
        for column in range(len(weights)):
            term = weights[column] * rows[row, column]
            score += term
            size += abs(term)
        tolerance = ROUNDING * size
        state.wrong[count] = row
        count += (score < tolerance) if labels[row] else (score >= -tolerance)
    return count


@kernel
def _step(
    rows: Floats,
    labels: NDArray[np.bool_],
    moves: Floats,
    batch: bool,
    draws: Floats,
    state: _State,
) -> None:
    """Take a step for each of `draws`, or until no row is wrong."""
    weights, best, wrong, counts = state
    for draw in draws:
        count = counts[MISTAKES]
        if count == 0:
            return
        first = 0 if batch else int(draw * count)
        for row in wrong[first : count if batch else first + 1]:
            for column in range(len(weights)):
                weights[column] += moves[row, column]
        counts[STEPS] += 1
        counts[MISTAKES] = _misclassified(rows, labels, state)
        if counts[MISTAKES] < counts[BEST_MISTAKES]:
            counts[BEST_STEP], counts[BEST_MISTAKES] = counts[STEPS], counts[MISTAKES]
            for column in range(len(weights)):
                best[column] = weights[column]
