"""A state that lists as many weights as its reader asks for, the largest first."""

from typing import TypeVar

from msgspec.structs import asdict, replace

from dogvane.formats.state import State
from dogvane.journal.guarded import compute
from dogvane.model.shapes import ClassState
from dogvane.model.weights import LISTED_IN_ALL, LISTED_WEIGHTS
from dogvane.replica.model_copies import ModelCopies

Listed = TypeVar("Listed", State, ClassState)

MOST_WEIGHTS = 1 << 20
"""The limit for one state, over all its classes. Subscribers are sent it at every change."""


async def with_weights(copies: ModelCopies, state: State, count: int) -> State:
    count = min(count, MOST_WEIGHTS // len(state.classes or [state]))
    if _is_cut_short(state, count):
        found = await copies.newest(state.name)
        # The whole report is replaced, so that the state describes a single version of the model.
        report = await found.read(lambda model: model.report(weights=count), long=found.large)
        state = replace(state, **asdict(report))
        return await compute(lambda: _ranked(state, count), long=found.large)
    return _ranked(state, count)


def _ranked(state: State, count: int) -> State:
    if state.classes:
        classes = {name: _largest(one, count) for name, one in state.classes.items()}
        state = replace(state, classes=classes)
    return _largest(state, count)


def _is_cut_short(state: State, count: int) -> bool:
    """Whether the published lists may have been cut shorter than `count`."""
    lists = [one.weights for one in state.classes.values()] if state.classes else [state.weights]
    most = min(LISTED_WEIGHTS, LISTED_IN_ALL // len(lists))
    return any(most <= len(weights) < count for weights in lists)


def _largest(listed: Listed, count: int) -> Listed:
    names, weights = listed.feature_names, listed.weights
    order = sorted(range(len(weights)), key=lambda at: -abs(weights[at]))[:count]
    return replace(
        listed, feature_names=[names[at] for at in order], weights=[weights[at] for at in order]
    )
