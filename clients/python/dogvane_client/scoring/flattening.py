"""A nested event as the flat names that a model knows."""

from collections.abc import Collection, Mapping
from typing import Any

from dogvane_client.errors import invalid_sample

LONGEST_LIST = 4096
LONGEST_NAME = 256


def flattened(features: Mapping[str, Any], row: int) -> dict[str, Any]:
    """Each dotted name's value, or the strings of its set. Names and strings are sorted."""
    flat: dict[str, Any] = {}

    def put(name: str, value: object) -> None:
        if name in flat:
            raise invalid_sample("two values have this name", row, name)
        if len(name) > LONGEST_NAME:
            raise invalid_sample(f"a name is longer than {LONGEST_NAME} characters", row, name)
        flat[name] = value

    def walk(name: str, value: object) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                walk(f"{name}.{key}", item)
        elif not isinstance(value, list):
            put(name, value)
        elif len(value) > LONGEST_LIST:
            raise invalid_sample(f"a list may have at most {LONGEST_LIST} items", row, name)
        else:
            for at, item in enumerate(value):
                if not isinstance(item, str | None):
                    walk(f"{name}.{at}", item)
            if members := {item for item in value if isinstance(item, str)}:
                put(name, sorted(members))

    for name, value in features.items():
        walk(name, value)
    return dict(sorted(flat.items()))


def is_ignored(name: str, ignored: Collection[str]) -> bool:
    """To ignore a name is to ignore all that is nested under it."""
    while name not in ignored:
        name, dot, _ = name.rpartition(".")
        if not dot:
            return False
    return True
