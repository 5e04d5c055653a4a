"""The rules, by name. A rule's code is imported, and compiled, only once a model uses it."""

import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from dogvane.settings import DEFAULT_ETA

if TYPE_CHECKING:
    from dogvane.rules.protocol import Rule


class Entry(NamedTuple):
    path: str
    """Of the class that follows `rules.protocol.Rule`."""
    nature: str
    """Completes "the rule X …", to say why it does not take a setting."""
    takes: Mapping[str, float | str | None]
    """The settings that not every rule takes, each with its default under this one."""

    def load(self) -> "type[Rule]":
        rule: type[Rule] = pkgutil.resolve_name(f"dogvane.rules.{self.path}")
        return rule


_Kind = tuple[str, Mapping[str, float | str | None]]
_SELF_TUNING: _Kind = "tunes itself", {"threshold": 0.5, "pace": "auto"}
_GIVEN_RATE: _Kind = (
    "steps at a given rate, gives no probabilities,",
    {"eta": DEFAULT_ETA, "anneal": None, "initial_weights": None},
)

RULES = {
    "auto": Entry("auto.rule:Auto", *_SELF_TUNING),
    "forest": Entry("forest.rule:Forest", *_SELF_TUNING),
    "normalized": Entry("perceptron.rule:Normalized", *_GIVEN_RATE),
    "standard": Entry("perceptron.rule:Standard", *_GIVEN_RATE),
}
