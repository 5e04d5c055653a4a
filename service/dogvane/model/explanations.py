"""Finds the largest contributions to the scores of many rows, in one call of a kernel."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, kernel, unchecked, widened
from dogvane.rules.block import State, Task
from dogvane.rules.effects import NO_SLOT, OF_VALUE, SUFFIXES

CONTRIBUTIONS = 10
Integers = NDArray[np.int64]
Explanation = tuple[list[str], list[float]]
"""The names of a row's largest contributions, and their shares of its score."""

# `kernel_of` compiles the kernel with a rule's own steps in place of these names.
explain_row = effect_of = cast(Any, None)


@inline
def _keep_if_large(terms: Integers, shares: Floats, term: int, share: float) -> None:
    """Insert a contribution among the largest so far. Of equal ones, the earlier comes first."""
    at = len(shares) - 1
    if abs(share) > abs(shares[at]):
        while at and abs(share) > abs(shares[at - 1]):
            terms[at], shares[at], at = terms[at - 1], shares[at - 1], at - 1
        terms[at], shares[at] = term, share


def _explain_rows(
    state: State,
    task: Task,
    rows: Rows,
    effects: Any,
    factor: float,
    asked: Integers,
    terms: Integers,
    shares: Floats,
) -> None:
    """`asked` has a row and a head in each line. A term is a slot and a suffix in one number."""
    heads, kinds = state.clock[0].heads, len(SUFFIXES)
    for at in range(len(asked)):
        row, head, k = asked[at, 0], asked[at, 1], widened(0)
        if head < 0:
            continue
        count = explain_row(state, task, rows, row, head)
        while True:
            slot, kind, share = effect_of(effects, heads, head, k)
            if slot == NO_SLOT:
                break
            k += 1
            if kind != OF_VALUE:
                _keep_if_large(terms[at], shares[at], slot * kinds + kind, share * factor)
            for i in range(count if kind == OF_VALUE else 0):
                rows.inputs[i] += share * factor * (rows.places[i] == slot)
        for i in range(count):
            _keep_if_large(terms[at], shares[at], rows.places[i] * kinds, rows.inputs[i])


@functools.cache
def kernel_of(explain: Callable[..., int], effect: Callable[..., object]) -> Callable[..., None]:
    return unchecked(kernel(_explain_rows, explain_row=explain, effect_of=effect))


def named(terms: Integers, shares: Floats, slot_names: list[str]) -> list[Explanation]:
    """Give names to what the kernel found, and leave out the contributions that are zero."""
    slots, kinds = np.divmod(terms[shares != 0], len(SUFFIXES))
    names = list(map(slot_names.__getitem__, slots.tolist()))
    for at in kinds.nonzero()[0].tolist():
        names[at] += SUFFIXES[kinds[at]]
    values, ends = shares[shares != 0].tolist(), (shares != 0).sum(axis=1).cumsum().tolist()
    return [(names[a:b], values[a:b]) for a, b in zip([0, *ends], ends, strict=False)]
