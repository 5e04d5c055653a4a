"""The rules, by name. A rule's code is imported, and compiled, only once a model uses it."""

import pkgutil
from typing import Any, NamedTuple

from dogvane.settings import DEFAULT_ETA


class Entry(NamedTuple):
    path: str
    """Of the class that follows `rules.protocol.Rule`."""
    nature: str
    """Completes "the rule X …", to say why it does not take a setting."""
    takes: dict[str, Any]
    """The settings that not every rule takes, each with its default under this one."""

    def load(self) -> Any:
        return pkgutil.resolve_name(f"dogvane.rules.{self.path}")


_SELF_TUNING = "tunes itself", {"threshold": 0.5, "pace": "auto"}
_GIVEN_RATE = (
    "steps at a given rate, gives no probabilities,",
    {"eta": DEFAULT_ETA, "anneal": None, "initial_weights": None},
)

RULES = {
    "auto": Entry("auto.rule:Auto", *_SELF_TUNING),
    "forest": Entry("forest.rule:Forest", *_SELF_TUNING),
    "normalized": Entry("perceptron.rule:Normalized", *_GIVEN_RATE),
    "standard": Entry("perceptron.rule:Standard", *_GIVEN_RATE),
}
