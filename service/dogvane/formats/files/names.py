"""Matching the names in a file with those that a user typed or a model knows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

from dogvane.errors import quoted

_GAPS = re.compile(r"[\s_\-\ufeff]+")
_ASCII_GAPS = {code: None for code in range(128) if _GAPS.match(chr(code))}


def name_key(name: str) -> str:
    """What `Order ID`, `order_id` and `order-id` have in common."""
    if name.isascii():
        return name.translate(_ASCII_GAPS).lower()
    return _GAPS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def name_keys(names: Sequence[str]) -> list[str]:
    """The key of each name, in one call where no name holds a NUL."""
    keys = name_key("\0".join(names)).split("\0")
    return keys if len(keys) == len(names) else list(map(name_key, names))


def find(name: str, names: Sequence[str]) -> int | None:
    """The place of a name, as it is spelled if that is there."""
    if name in names:
        return names.index(name)
    key = name_key(name)
    return next((place for place, other in enumerate(names) if name_key(other) == key), None)


def respelled(names: Sequence[str], known: Collection[str]) -> list[str]:
    """Each name as `known` spells it, where that leaves no doubt."""
    exact = set(known)
    if not exact or exact.issuperset(names):
        return list(names)
    free = exact.difference(names)
    by_key = {name_key(name): name for name in free}
    rivals = Counter(map(name_key, [*free, *(name for name in names if name not in exact)]))
    return [
        by_key.get(key, name) if name not in exact and rivals[key] == 2 else name
        for name, key in zip(names, map(name_key, names), strict=True)
    ]


def listed(names: Sequence[object], most: int = 8) -> str:
    """Names for a message: escaped, and never many."""
    shown = ", ".join(quoted(name, 40) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
