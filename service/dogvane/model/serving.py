"""Stand-ins for a model that can predict while another thread works on the model itself.

They are good for `Model.predict` and `Model.serve` only: they share the model's monitors.
"""

import copy
from typing import Any

import numpy as np

from dogvane.model.model import Model
from dogvane.rules.protocol import Rule

_SCRATCH = ("scores", "marks")
"""The arrays of a rule's state in which both predictions and reports do their sums."""


def serving_view(model: Model) -> Model:
    """Predicts while the model is being reported on or saved. It shares the model's weights."""
    return _stand_in(model, only=_SCRATCH)


def serving_copy(model: Model) -> Model:
    """Predicts as the model does now, while the model goes on learning."""
    twin = _stand_in(model)
    engine = twin.engine
    engine.clock, engine.schema = engine.rule.state.clock[0], engine.schema.copy()
    engine.vocabulary = engine.vocabulary.copy()
    return twin


def copied_bytes(model: Model) -> int:
    """About how much memory `serving_copy` takes."""
    return _bytes_in((model.engine.rule.state, model.engine.vocabulary.table))


def _stand_in(model: Model, only: tuple[str, ...] = ()) -> Model:
    """A model whose rule has copies of all the arrays of its state, or `only` of some."""
    copies: dict[tuple[int, int], np.ndarray] = {}

    def copied(name: str, part: Any) -> Any:
        if isinstance(part, tuple):
            return type(part)(*map(copied, part._fields, part))  # type: ignore[attr-defined]
        if not isinstance(part, np.ndarray) or not part.size or (only and name not in only):
            return part
        # Two arrays that are views of the same memory must stay so.
        if (memory := (part.ctypes.data, part.nbytes)) not in copies:
            copies[memory] = part.copy()
        return copies[memory].view(part.dtype).reshape(part.shape)

    def copied_rule(rule: Rule) -> Rule:
        """A rule may hold another, as a forest holds `auto`."""
        inner = {name: copied_rule(it) for name, it in vars(rule).items() if hasattr(it, "state")}
        twin = copy.copy(rule)
        vars(twin).update(inner, state=copied("state", rule.state))
        return twin

    twin = copy.copy(model)
    twin.engine = copy.copy(model.engine)
    twin.engine.rule = copied_rule(model.engine.rule)
    return twin


def _bytes_in(part: object) -> int:
    return sum(map(_bytes_in, part)) if isinstance(part, tuple) else getattr(part, "nbytes", 0)
