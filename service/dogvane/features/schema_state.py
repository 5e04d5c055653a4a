"""The data of a schema, which the checks read, and the growth that they find."""

import msgspec

from dogvane.samples.batch import FeatureType
from dogvane.samples.labels import Label, binary_code, class_key, class_name
from dogvane.samples.limits import MOST_CLASSES, Limits
from dogvane.settings import Settings


class Growth(msgspec.Struct, omit_defaults=True):
    """What a batch adds to a schema."""

    width: int | None = None
    fields: list[tuple[str, FeatureType | None]] = []
    """In order. A feature that has only been missing so far has no type yet."""
    classes: list[str] = []
    declared: dict[str, FeatureType] = {}


class SchemaState:
    def __init__(self, settings: Settings, limits: Limits) -> None:
        self.settings = settings
        self.limits = limits
        self.width: int | None = None
        self.names: list[str] = []
        self.index: dict[str, int] = {}
        self.declared: dict[str, FeatureType] = settings.implied_types | (settings.types or {})
        self.types: dict[str, FeatureType] = dict(self.declared)
        self.classes: list[str] = []
        self._class_index: dict[str, int] = {}

    @property
    def settings(self) -> Settings:
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings = settings
        self.ignored = frozenset(settings.ignore or ())

    @property
    def most_classes(self) -> int:
        return min(self.limits.max_classes, MOST_CLASSES)

    def ignores(self, name: str) -> bool:
        """Whether `ignore` lists the feature, or an object or a list that it is part of."""
        while self.ignored and name not in self.ignored and "." in name:
            name = name.rpartition(".")[0]
        return name in self.ignored

    def type_of(self, name: str) -> FeatureType | None:
        return self.types.get(name)

    def class_of(self, label: Label, row: int = 0) -> int | None:
        """A label's code, or None for a class that is not known."""
        if self.settings.classes is None:
            return binary_code(label, row)
        return self._class_index.get(class_key(class_name(label, row)))
