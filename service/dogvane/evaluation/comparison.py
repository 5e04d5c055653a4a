"""Several rules on one file."""

from collections.abc import Mapping, Sequence
from typing import Any

from dogvane.rules.registry import RULES


def settings_for_each(rules: Sequence[str], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The settings under each rule. One that only some of the rules take goes to those."""
    special = {key for rule in rules for key in RULES[rule].takes}
    return [
        {k: v for k, v in settings.items() if k in RULES[rule].takes or k not in special}
        | {"rule": rule}
        for rule in rules
    ]
