"""Stand-ins for a model that can predict while another thread works on the model itself.

They are good for `Model.predict` and `Model.serve` only: they share the model's monitors.
"""

import copy
from typing import Any, TypeVar, cast

import numpy as np

from dogvane.model.model import Model
from dogvane.rules.block import State

T = TypeVar("T")

_SCRATCH = ("scores", "marks")
"""The arrays of a rule's state in which both predictions and reports do their sums."""


def serving_view(model: Model) -> Model:
    """Predicts while the model is being reported on or saved. It shares the model's weights."""
    return _with_state(model, _copied(model.engine.rule.state, only=_SCRATCH))


def serving_copy(model: Model) -> Model:
    """Predicts as the model does now, while the model goes on learning."""
    twin = _with_state(model, _copied(model.engine.rule.state))
    engine = twin.engine
    engine.clock, engine.schema = engine.rule.state.clock[0], engine.schema.copy()
    engine.vocabulary = engine.vocabulary.copy()
    return twin


def copied_bytes(model: Model) -> int:
    """About how much memory `serving_copy` takes."""
    return _bytes_in((model.engine.rule.state, model.engine.vocabulary.table))


def _with_state(model: Model, state: State) -> Model:
    twin = copy.copy(model)
    engine = twin.engine = copy.copy(model.engine)
    engine.rule = copy.copy(engine.rule)
    engine.rule.state = state
    return twin


def _copied(whole: T, only: tuple[str, ...] = ()) -> T:
    """Named tuples within each other, with copies of all their arrays, or `only` of some."""
    copies: dict[tuple[int, int], np.ndarray] = {}

    def rebuilt(name: str, part: Any) -> Any:
        if isinstance(part, tuple):
            return type(part)(*map(rebuilt, part._fields, part))  # type: ignore[attr-defined]
        if not isinstance(part, np.ndarray) or not part.size or (only and name not in only):
            return part
        # Two arrays that are views of the same memory must stay so.
        if (memory := (part.ctypes.data, part.nbytes)) not in copies:
            copies[memory] = part.copy()
        return copies[memory].view(part.dtype).reshape(part.shape)

    return cast(T, rebuilt("", whole))


def _bytes_in(part: object) -> int:
    return sum(map(_bytes_in, part)) if isinstance(part, tuple) else getattr(part, "nbytes", 0)
