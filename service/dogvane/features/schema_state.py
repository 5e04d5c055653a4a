"""The data of a schema, which the checks read, and the growth that they find.

Names that hold ids, as in {"seen_by": {"u1": 1}}, would fill the schema and leave no room for real
features. So each part of a name belongs to a group of similar parts, and no group may grow once it
is `SHARE` times as large as the room that is left.
"""

import copy
import re
from collections.abc import Collection, Iterator
from typing import Self

import msgspec

from dogvane.samples.batch import FeatureType
from dogvane.samples.labels import Label, binary_code, class_key, class_name
from dogvane.samples.limits import MOST_CLASSES, SHARE, Limits
from dogvane.settings import Settings, entity_parts

_DIGIT = re.compile("[0-9]")


class Growth(msgspec.Struct, omit_defaults=True):
    """What a batch adds to a schema."""

    width: int | None = None
    fields: list[tuple[str, FeatureType | None]] = []
    """New or newly typed features, in order. One that has only been missing has no type yet."""
    classes: list[str] = []
    declared: dict[str, FeatureType] = {}
    tentative: dict[str, list[FeatureType]] = {}
    """Those of `fields` whose types are not settled, as `SchemaState.tentative` has them."""
    numbered: list[str] = []
    """Those of `fields` that are categories whose first values were whole numbers."""


class SchemaState:
    def __init__(self, settings: Settings, limits: Limits) -> None:
        self.settings = settings
        self.limits = limits
        self.width: int | None = None
        """The length of a list of features."""
        self.declared: dict[str, FeatureType] = settings.implied_types | (settings.types or {})
        self.types: dict[str, FeatureType] = dict(self.declared)
        self.tentative: dict[str, list[FeatureType]] = {}
        """For a feature of which no two values have had one type, those that they have had."""
        self.numbered: set[str] = set()
        """The guessed categories that take whole numbers, since their first values were such."""
        self.classes: list[str] = []
        self._class_index: dict[str, int] = {}
        self._large_group = max(16, limits.max_features // 64)
        self._clear_names()

    def _clear_names(self) -> None:
        self.names: list[str] = []
        self.index: dict[str, int] = {}
        self.crowd: set[str] = set()
        """The names that joined a large group. Their terms count as those of one feature."""
        self._group_sizes: dict[str, int] = {}
        self._objects: set[str] = set()

    @property
    def settings(self) -> Settings:
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings = settings
        self.ignored = frozenset(settings.ignore or ())
        self.ids = frozenset(part for one in settings.entities or () for part in entity_parts(one))
        """The features whose values are the ids of entities."""

    @property
    def most_classes(self) -> int:
        return min(self.limits.max_classes, MOST_CLASSES)

    @property
    def room(self) -> int:
        """How many more features it can hold."""
        return self.limits.max_features - len(self.names)

    def copy(self) -> Self:
        twin = copy.copy(self)
        for key, value in vars(self).items():
            if isinstance(value, list | dict | set):
                setattr(twin, key, value.copy())
        return twin

    def ignores(self, name: str) -> bool:
        return bool(self.ignored) and is_within(name, self.ignored)

    def feeds_history(self, name: str) -> bool:
        """Whether history reads the feature, so that a reader keeps it even if it is ignored."""
        return bool(self.settings.entities) and name in self.settings.implied_types

    def folds(self, name: str) -> bool:
        """Whether letter case and outer spaces make no difference in this category."""
        return self.limits.edition > 2 and name not in self.ids

    def type_of(self, name: str) -> FeatureType | None:
        return self.types.get(name)

    def settled_type_of(self, name: str) -> FeatureType | None:
        """Give the type that later values must suit, or None if they may still decide it."""
        return None if name in self.tentative else self.types.get(name)

    def class_of(self, label: Label, row: int = 0) -> int | None:
        """Give a label's code, or None for a class that is not known."""
        if self.settings.classes is None:
            return binary_code(label, row)
        return self._class_index.get(class_key(class_name(label, row)))

    def has_room_for(self, name: str) -> bool:
        if not self.may_run_short(0) or name in self.declared:
            return self.room > 0
        return self.room > 0 and not any(self._is_full(group) for group, _ in _groups_of(name))

    def may_run_short(self, count: int) -> bool:
        """Whether a group could be full once this many names have been added."""
        return self.limits.edition > 2 and len(self.names) + count >= SHARE * (self.room - count)

    def full_groups(self) -> list[str]:
        return [group for group in self._group_sizes if self._is_full(group)]

    def add_name(self, name: str) -> None:
        self.index[name] = len(self.names)
        self.names.append(name)
        if self.limits.edition <= 2:
            return
        sizes = self._group_sizes
        for group, path in _groups_of(name):
            if (size := sizes.get(group, 0)) >= self._large_group:
                self.crowd.add(name)
            if path not in self._objects:
                sizes[group] = size + 1
                if path != name:
                    self._objects.add(path)

    def _is_full(self, group: str) -> bool:
        return self._group_sizes.get(group, 0) >= max(self._large_group, SHARE * self.room)


def is_within(name: str, listed: Collection[str]) -> bool:
    """Whether the feature is listed, or an object or a list that it is part of."""
    while name not in listed and "." in name:
        name = name.rpartition(".")[0]
    return name in listed


def _groups_of(name: str) -> Iterator[tuple[str, str]]:
    """Give each part's group, and the name up to that part.

    The keys of one object are in two groups: those with a digit, and those without. At the top
    level, where most real features are, they are grouped by length too, which ids have in common.
    """
    parent = ""
    for part in name.split("."):
        yield f"{parent or len(part)}{'#' if _DIGIT.search(part) else 'a'}", parent + part
        parent += part + "."
