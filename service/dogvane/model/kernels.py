"""A model's loops, compiled for one rule when that rule is first used."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import kernel, unchecked
from dogvane.model import fold
from dogvane.rules.block import Task
from dogvane.rules.decision import choose, odds_of
from dogvane.rules.protocol import State, Steps

SCORE, PROBABILITY, FIRST_MARK = range(3)
"""The columns of what `predict` finds."""

step: Any = None
"""Each loop below is compiled with one of a rule's steps in place of this name."""


class Kernels(NamedTuple):
    learn: Callable[..., tuple[int, bool]]
    predict: Callable[[State, Task, Rows, NDArray[np.uint8], Floats], None]
    explain: Callable[[State, Task, Rows, int, int], int]
    direction: Callable[[State, int, Floats, Floats], None]


@functools.cache
def kernels_of(steps: Steps) -> Kernels:
    learn = kernel(
        fold.learn,
        learn_span=steps.learn,
        direction=steps.direction,
        steady_direction=steps.steady_direction,
        turn_beyond=steps.turn_beyond,
    )
    return Kernels(
        unchecked(learn),
        unchecked(kernel(_predict, step=steps.score)),
        unchecked(kernel(_explain, step=steps.explain)),
        unchecked(kernel(_direction, step=steps.direction)),
    )


def _predict(
    state: State, task: Task, rows: Rows, chosen: NDArray[np.uint8], found: Floats
) -> None:
    """Fill `found`, [rows, heads, columns], with as many marks as it has room for."""
    heads, scores = state.clock[0].heads, state.scores
    for row in range(rows.size):
        step(state, task, rows, row)
        for head in range(heads):
            odds = odds_of(task, scores, heads, head if task.many else 1)
            found[row, head, SCORE] = scores[head]
            found[row, head, PROBABILITY] = 1 / (1 + math.exp(-odds))
            for column in range(FIRST_MARK, found.shape[2]):
                found[row, head, column] = state.marks[head, column - FIRST_MARK]
        chosen[row] = choose(task, scores, heads)


def _explain(state: State, task: Task, rows: Rows, row: int, head: int) -> int:
    count: int = step(state, task, rows, row, head)
    return count


def _direction(state: State, slots: int, into: Floats, biases: Floats) -> None:
    step(state, slots, into, biases)
