"""How a model's bytes are shared out, so that no input can take it past `max_bytes`.

Half at most is for the names and for the tables that have a place for every head and slot: a model
that could not afford `max_features` of them gets fewer. The rule may grow into the rest.
"""

import msgspec

from dogvane.rules.protocol import Budget
from dogvane.samples.limits import MOST_CLASSES, Limits
from dogvane.settings import Settings

_SLOT_BYTES = 320
_HEAD_AND_SLOT_BYTES = 12
_FEWEST_FEATURES = 16


def table_bytes(heads: int, slots: int) -> int:
    return slots * (_SLOT_BYTES + heads * _HEAD_AND_SLOT_BYTES)


def affordable_features(settings: Settings, limits: Limits) -> int:
    # There is a hash bucket for every four names.
    each = table_bytes(_most_heads(settings, limits), 5) / 4
    return max(int(limits.max_bytes / 2 / each), _FEWEST_FEATURES)


def fitted(settings: Settings, limits: Limits) -> Limits:
    most = min(limits.max_features, affordable_features(settings, limits))
    return msgspec.structs.replace(limits, max_features=most)


def budget_of(settings: Settings, limits: Limits) -> Budget:
    heads = _most_heads(settings, limits)
    tables = table_bytes(heads, limits.max_features * 5 // 4)
    return Budget(max(limits.max_bytes - tables, limits.max_bytes // 2), heads)


def _most_heads(settings: Settings, limits: Limits) -> int:
    if settings.classes == "open":
        return min(limits.max_classes, MOST_CLASSES)
    return len(settings.classes or ()) if settings.many else 1
