"""Logistic regression on many rows at once, for refits. The order of the rows does not matter.

    weights = trust · prior + change
    loss    = Σ weight · log-loss + Σ change² / (2 · variance of its group)

`prior` is what the base model has learned, and `trust` is fitted like any other weight. A group is
the values of one category, the words of one text, one curve, or all the lines. Its variance is
estimated from the rows (MacKay, "Bayesian interpolation", 1992), so a feature that says nothing is
shrunk away. On a curve the penalty is for the steps between neighbouring buckets, which keeps it
smooth where rows are few.

The loss is minimised by a fixed number of preconditioned conjugate gradient steps. SciPy's
optimisers would sum with as many threads as the machine has, and replicas need the same bits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from dogvane.jit.arrays import Floats
from dogvane.rules.auto.curves import SIDE
from dogvane.rules.block import BUCKETS
from dogvane.rules.lessons import Lessons

BIAS_GROUP = 0

_STEPS_BY_ROUND = (3, 3, 3, 3, 4, 6)
"""The variances, and the weights of open cases, are estimated again after each round."""
_USUAL_VARIANCE = 0.1
_BIAS_VARIANCE = 10.0
_LONGEST_MOVE = 8.0
"""No step changes a row's score by more, since a Newton step is wild where the loss is flat."""

# Takes a curve's weights to its steps, which lead outwards from the centre.
_STEPS = np.eye(BUCKETS)
_STEPS[np.arange(SIDE - 1), np.arange(1, SIDE)] = -1
_STEPS[np.arange(SIDE + 1, BUCKETS), np.arange(SIDE, BUCKETS - 1)] = -1
_ROUGHNESS = _STEPS.T @ _STEPS


class Problem(NamedTuple):
    inputs: csr_array
    """[rows, columns]: a column for each of `groups`, and then BUCKETS for each curve."""
    offsets: Floats
    """[rows, heads]: a fixed part of the scores."""
    groups: NDArray[np.intp]
    free: NDArray[np.bool_]
    """[columns of `groups`, heads]: the weights that may change."""
    prior: Floats
    """[columns, heads]. One head stands for two classes."""
    prior_rows: int
    """How many rows are behind `prior`. The more they are, the less change is expected."""


def fit(problem: Problem, lessons: Lessons) -> tuple[Floats, float, Floats]:
    """The weights, [columns, heads], the trust in the prior, and the rows' scores."""
    solver = _Solver(problem, lessons)
    for number, steps in enumerate(_STEPS_BY_ROUND):
        if number:
            solver.estimate_variances()
        solver.descend(steps)
    trust = 1 + float(solver.change[-1, 0])
    return problem.prior * trust + solver.change[:-1], trust, solver.scores


def probabilities(scores: Floats) -> Floats:
    """Of each head's class, from scores of the shape [rows, heads]."""
    found: Floats = expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
    return found


def _dot(first: Floats, second: Floats) -> float:
    return float(np.einsum("ij,ij->", first, second))


class _Solver:
    """A vector of parameters is [columns + 1, heads]. Its last row starts with `trust` − 1."""

    def __init__(self, problem: Problem, lessons: Lessons) -> None:
        self.inputs, offsets, self.groups, self.free, prior, prior_rows = problem
        self.transposed, self.squares = self.inputs.T, self.inputs.power(2).T
        self.lessons, self.lines, heads = lessons, len(self.groups), prior.shape[1]
        self.truth = lessons.codes[:, None] == (np.arange(heads) if heads > 1 else 1)
        self.prior_scores = self.inputs @ prior
        self.change = np.zeros((len(prior) + 1, heads))
        news = len(offsets) / (len(offsets) + prior_rows / 4)
        self.usual_variance, self.bias_variance = _USUAL_VARIANCE * news, _BIAS_VARIANCE * news**2
        self.variances = np.full(self.groups.max(initial=0) + 1, self.usual_variance)
        self.variances[BIAS_GROUP] = self.bias_variance
        self.curve_variances = np.full((len(prior) - self.lines) // BUCKETS, self.usual_variance)
        self.scores, self.weights = offsets + self.prior_scores, lessons.weights[:, None]
        self.probabilities = probabilities(self.scores)
        if news > 0.5:
            self._fit_biases()

    def descend(self, steps: int) -> None:
        self._measure_curvature()
        gradient = self._gradient()
        scaled = self._precondition(gradient)
        direction, size = -scaled, _dot(gradient, scaled)
        for _ in range(steps):
            if size < 1e-6:
                return
            self._move_along(direction, _dot(gradient, direction))
            before, gradient = gradient, self._gradient()
            scaled = self._precondition(gradient)
            # Polak and Ribière's rule, which starts afresh where the loss is far from quadratic.
            direction = direction * max(_dot(gradient - before, scaled) / size, 0.0) - scaled
            size = _dot(gradient, scaled)
            if _dot(gradient, direction) >= 0:
                direction = -scaled

    def estimate_variances(self) -> None:
        """Each is its group's sum of squares over the number of weights that the rows determine."""
        lines, heads = self.change[: self.lines], self.change.shape[1]
        squares = np.bincount(self.groups, np.square(lines).sum(axis=1), 1)
        known = np.bincount(self.groups, (self.curvature * self.inverse).sum(axis=1), 1)
        self.variances = (squares + self.usual_variance) / (known + 1)
        self.variances[BIAS_GROUP] = self.bias_variance
        curves = self._curves(self.change)
        squares = np.einsum("cbh,cbh->c", curves, _ROUGHNESS @ curves)
        known = np.einsum("cbb,cb->c", self.curve_inverses, self.curve_curvature)
        # The level of a curve is one of those, and belongs to the bias.
        self.curve_variances = (squares + self.usual_variance) / (
            heads * np.maximum(known - 1, 0) + 1
        )

        # The likelier an open case is to get another label, the less its default says.
        by_class = self.probabilities
        if heads == 1:
            by_class = np.c_[1 - by_class, by_class]
        right = by_class[np.arange(len(by_class)), self.lessons.codes]
        self.weights = self.lessons.weights_given(right)[:, None]

    def _fit_biases(self) -> None:
        """Start with each class as common as it is, which saves a rare class many steps."""
        seen = (self.weights * self.truth).sum(axis=0) + 0.5
        expected = (self.weights * self.probabilities).sum(axis=0) + 0.5
        shift = np.log(seen / expected)
        if len(seen) == 1:
            total = self.weights.sum() + 1
            shift -= np.log((total - seen) / (total - expected))
        direction = np.zeros_like(self.change)
        direction[: self.lines][self.groups == BIAS_GROUP] = shift
        direction[: self.lines] *= self.free
        moves = self._moves(direction)
        if not moves.any():
            return  # The model has no bias, or the classes are already as common as expected.
        length = np.abs(shift).max() / np.abs(moves).mean(axis=0).max()
        self.change += direction * length
        self.scores += moves * length
        self.probabilities = probabilities(self.scores)

    def _curves(self, vector: Floats) -> Floats:
        return vector[self.lines : -1].reshape(-1, BUCKETS, vector.shape[1])

    def _moves(self, direction: Floats) -> Floats:
        moves: Floats = self.inputs @ direction[:-1] + self.prior_scores * direction[-1, 0]
        return moves

    def _penalty_gradient(self, vector: Floats) -> Floats:
        found = np.empty_like(vector)
        found[: self.lines] = vector[: self.lines] / self.variances[self.groups, None]
        self._curves(found)[:] = _ROUGHNESS @ self._curves(vector)
        self._curves(found)[:] /= self.curve_variances[:, None, None]
        found[-1] = vector[-1] / self.usual_variance
        return found

    def _gradient(self) -> Floats:
        errors = self.weights * (self.probabilities - self.truth)
        gradient = self._penalty_gradient(self.change)
        gradient[:-1] += self.transposed @ errors
        gradient[-1, 0] += _dot(errors, self.prior_scores)
        return gradient

    def _curvature_along(self, moves: Floats) -> float:
        """Of the log-loss, when the scores change by `moves`."""
        p = self.probabilities
        if p.shape[1] == 1:
            return _dot(self.weights * p * (1 - p), moves * moves)
        centred = moves - np.einsum("ij,ij->i", p, moves)[:, None]
        return _dot(self.weights * p, centred * centred)

    def _measure_curvature(self) -> None:
        """For each weight by itself, but for the buckets of a curve together."""
        by_column = self.squares @ (self.weights * self.probabilities * (1 - self.probabilities))
        self.curvature = by_column[: self.lines]
        self.inverse = self.free / (self.curvature + 1 / self.variances[self.groups, None])
        self.curve_curvature = by_column[self.lines :].mean(axis=1).reshape(-1, BUCKETS)
        blocks = _ROUGHNESS / self.curve_variances[:, None, None]
        blocks[:, np.arange(BUCKETS), np.arange(BUCKETS)] += self.curve_curvature
        self.curve_inverses = np.linalg.inv(blocks)
        self.trust_inverse = 1 / (
            self._curvature_along(self.prior_scores) + 1 / self.usual_variance
        )

    def _precondition(self, gradient: Floats) -> Floats:
        scaled = np.empty_like(gradient)
        scaled[: self.lines] = gradient[: self.lines] * self.inverse
        self._curves(scaled)[:] = self.curve_inverses @ self._curves(gradient)
        scaled[-1] = gradient[-1] * self.trust_inverse
        return scaled

    def _move_along(self, direction: Floats, slope: float) -> None:
        """Take Newton's step along a line, and shorten it if it went far past the lowest point."""
        moves, pull = self._moves(direction), self._penalty_gradient(direction)
        penalty_slope, penalty_curvature = _dot(pull, self.change), _dot(pull, direction)
        length = -slope / (self._curvature_along(moves) + penalty_curvature)
        length = min(length, _LONGEST_MOVE / (np.abs(moves).max() + 1e-9))
        while True:
            self.probabilities = probabilities(self.scores + moves * length)
            reached = _dot(self.weights * (self.probabilities - self.truth), moves)
            reached += penalty_slope + penalty_curvature * length
            if not reached > -0.5 * slope:
                break
            length *= slope / (slope - reached)
        self.scores += moves * length
        self.change += direction * length
