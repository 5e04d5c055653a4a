"""Flattens an event that has objects and lists in it into values by name.

    {"order": {"total": 12.5}}          order.total
    {"tags": ["b", "a"]}                the set tags, whose members are a and b
    {"v": [0.1, 0.2]}                   v.0 and v.1
    {"items": [{"sku": "x"}]}           items.0.sku

In a mixed list, the strings form the set, and each other item is named by its position.
"""

from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from dogvane.errors import InvalidSample, quoted
from dogvane.samples.values import LONGEST_NAME, SampleTooLarge, name_fault

DEEPEST = 32
"""The most objects and lists within each other, counting the event itself."""
LONGEST_LIST = 4096
SCALARS = frozenset({float, int, bool, str, type(None)})
_NUMBERS = frozenset({float, int, bool})


def flattened(features: Mapping[Any, Any], row: int = 0) -> dict[str, Any]:
    """Give each value by its dotted name, and a set as a sorted list. Values are not checked."""
    flat: dict[str, Any] = {}
    _add_object(flat, "", features, 1, row)
    return flat


def is_flat(features: dict[Any, Any]) -> bool:
    return SCALARS.issuperset(map(type, features.values()))


def plain(value: Any) -> Any:
    """Convert a NumPy value to Python's own, a time to its ISO string, a duration to seconds."""
    if isinstance(value, np.timedelta64):
        return None if np.isnat(value) else float(value.astype("m8[us]") / np.timedelta64(1, "s"))
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, np.datetime64):
        # `item` gives nanoseconds as an integer.
        value = value.astype("M8[us]") if isinstance(value.item(), int) else value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, date):
        return value.isoformat() if value == value else None  # pandas's NaT is a date too.
    return value


def _add_object(flat: dict[str, Any], prefix: str, given: Any, depth: int, row: int) -> None:
    for key, value in given.items():
        if not isinstance(key, str):
            raise InvalidSample(str(name_fault(key, "a feature's name")), row, prefix[:-1] or None)
        name = prefix + key
        if type(value) in SCALARS and name not in flat and len(name) <= LONGEST_NAME:
            flat[name] = value
        else:
            _add(flat, name, value, depth, row)


def _add(flat: dict[str, Any], name: str, value: Any, depth: int, row: int) -> None:
    if len(name) > LONGEST_NAME:
        raise InvalidSample(str(name_fault(name, "a feature's name")), row, name)
    if isinstance(value, np.ndarray):
        value = list(value) if value.ndim and value.dtype.kind in "Mm" else value.tolist()
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        _put(flat, name, plain(value), row)
    elif depth >= DEEPEST:
        reason = (
            f"it is nested too deeply: the most is {DEEPEST} objects and lists within each other"
        )
        raise InvalidSample(reason, row, name)
    elif isinstance(value, Mapping):
        _add_object(flat, name + ".", value, depth + 1, row)
    elif len(value) > LONGEST_LIST:
        reason = f"the list has {len(value):,} items; the most is {LONGEST_LIST:,}"
        raise SampleTooLarge(f", feature {quoted(name)}: {reason}", row)
    elif isinstance(value, set | frozenset) and not all(isinstance(one, str) for one in value):
        raise InvalidSample("a set has no order, so it may hold only strings", row, name)
    else:
        _add_list(flat, name, value, depth + 1, row)


def _add_list(flat: dict[str, Any], name: str, items: Any, depth: int, row: int) -> None:
    if items and _NUMBERS.issuperset(map(type, items)):
        names = _positions(name, len(items))
        if len(names[-1]) <= LONGEST_NAME and flat.keys().isdisjoint(names):
            flat.update(zip(names, items, strict=True))
            return
    members = set()
    for position, item in enumerate(map(plain, items)):
        if isinstance(item, str):
            members.add(str(item))
        elif item is not None:
            _add(flat, f"{name}.{position}", item, depth, row)
    if members:
        _put(flat, name, sorted(members), row)


@lru_cache(maxsize=16)
def _positions(name: str, count: int) -> list[str]:
    return [f"{name}.{position}" for position in range(count)]


def _put(flat: dict[str, Any], name: str, value: Any, row: int) -> None:
    if name in flat:
        reason = "two values have this name, since a dot also joins nested names; rename one"
        raise InvalidSample(reason, row, name)
    flat[name] = value
