"""One head on dense rows of up to HELD numbers, with the weights in registers all the while.

The sums are in the same order as in `steps`, so the two give the same bits.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from dogvane.features.rows import AHEAD, Rows, values_at
from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, part
from dogvane.jit.lanes import (
    WIDTH,
    Lanes,
    lane,
    load,
    load_some,
    prefetch,
    store,
    total,
    total_in_order,
    where,
)
from dogvane.rules.block import Span, Task, weight_of
from dogvane.rules.perceptron.update import BIAS, LENGTH, Arithmetic, State, step_size, update_with

HELD = 4 * WIDTH
Four = tuple[Lanes, ...]


@inline
def present(x: Lanes) -> Lanes:
    """A missing value counts as 0."""
    return where(x == x, x, 0.0)


@inline
def _four(values: NDArray[Any], at: int, count: int) -> Four:
    """Four vectors that hold `count` values from `at` on, then zeros."""
    last = at + count - 1
    for i in (0, WIDTH, 2 * WIDTH, 3 * WIDTH):
        prefetch(values, at + AHEAD + i)
    return (
        load_some(values, at, WIDTH),
        load_some(values, at + WIDTH, count - WIDTH),
        load_some(values, min(at + 2 * WIDTH, last), count - 2 * WIDTH),
        load_some(values, min(at + 3 * WIDTH, last), count - 3 * WIDTH),
    )


@inline
def _read_four(rows: Rows, row: int) -> Four:
    at, width = row * rows.width, rows.width
    x = _four(rows.doubles, at, width) if len(rows.doubles) else _four(rows.singles, at, width)
    return present(x[0]), present(x[1]), present(x[2]), present(x[3])


@inline
def _put_four(weights: Floats, w: Four, width: int) -> None:
    for i in range(0, width, WIDTH):
        store(weights, i, w[i // WIDTH])


def _learner(
    access: tuple[Callable[..., Any], ...], dot: Callable[..., float], *vectors: Callable[..., Any]
) -> Callable[[State, Task, Span], None]:
    get, read, put = access
    plus, over = vectors
    update = update_with(Arithmetic(plus, inline(lambda w: dot(w, w)), over))

    @part
    def learn(state: State, task: Task, span: Span) -> None:
        rows, answers, start, stop, trace = span
        codes, rate, age = answers.codes[start:], state.rate, state.clock[0].age
        factors, exact = state.factors[0], rows.width <= WIDTH
        w, bias, length = get(state.weights[0], rows.width), factors[BIAS], factors[LENGTH]
        for k in range(stop - start):
            x, t = read(rows, start + k), codes[k]
            score = dot(w, x) + bias
            y = trace.chosen[k] = score >= 0
            trace.odds[k] = score / length * (2.0 * t - 1.0)
            if y != t:
                step = step_size(rate, age + k, weight_of(answers, start + k), t)
                held, sample = (w, bias, length), (x, task.bias)
                w, bias, length = update(held, step, sample, rate.normalized, exact, 0.0)
        put(state.weights[0], w, rows.width)
        factors[BIAS], factors[LENGTH] = bias, length

    return learn


_ONE = (
    inline(lambda weights, _: load(weights, 0)),
    inline(lambda rows, row: present(values_at(rows, row * rows.width, rows.width))),
    inline(lambda weights, w, _: store(weights, 0, w)),
)
_PLUS, _OVER = inline(lambda w, step, x: w + step * x), inline(lambda w, length: w / length)

# A loop for each, or the compiler would add up both ways on every row and then pick one.
learn_pair = _learner(_ONE, inline(lambda a, b: lane(a * b, 0) + lane(a * b, 1)), _PLUS, _OVER)
learn_narrow = _learner(_ONE, inline(lambda a, b: total_in_order(a * b)), _PLUS, _OVER)
learn_held = _learner(
    (inline(lambda weights, n: _four(weights, 0, -(-n // WIDTH) * WIDTH)), _read_four, _put_four),
    inline(lambda a, b: total(a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3])),
    inline(lambda w, s, x: (w[0] + s * x[0], w[1] + s * x[1], w[2] + s * x[2], w[3] + s * x[3])),
    inline(lambda w, n: (w[0] / n, w[1] / n, w[2] / n, w[3] / n)),
)
