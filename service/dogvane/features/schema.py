"""What a model knows of its input: the width of a list, each feature's type, and the classes.

Its features only grow, and a batch grows it exactly as its rows would, one at a time. It holds at
most `max_features` features; one that comes later is typed by each of its values, and hashed.
An ignored feature is not added, and one that was there keeps its place, for lists go by position.
"""

import copy
from array import array
from collections.abc import Mapping

import msgspec
import numpy as np

from dogvane.errors import InvalidSettings, quoted
from dogvane.features.checks import check_cells, check_labels, is_strict
from dogvane.features.schema_state import Growth, SchemaState
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType
from dogvane.samples.labels import class_key
from dogvane.samples.limits import Limits
from dogvane.samples.rows import as_cells
from dogvane.settings import Reference, Settings

__all__ = ["Growth", "Schema", "settings_for"]

_FEW_CELLS = 128
_REMEMBERED_LAYOUTS = 8
_MOST_REMEMBERED_FIELDS = 1024
# Whether a cell has a number, less whether it has a string.
_BARE_NUMBER, _BARE_STRING, _NO_CELL = 1, -1, 2


def settings_for(batch: Batch) -> dict[str, str]:
    """The settings of a model that is created by its first samples."""
    labels = batch.labels
    if labels is None or labels.values is None or not len(labels.codes):
        return {}
    return {"classes": "open"} if isinstance(labels.values[labels.codes[0]], str) else {}


class Schema(SchemaState):
    def __init__(self, settings: Settings, limits: Limits) -> None:
        super().__init__(settings, limits)
        self.worded: list[int] = []
        """The places of the features that are not numbers."""
        self._numeric: set[tuple[object, frozenset[str]]] = set()
        """Dense layouts whose every feature is known to be a number, or is ignored."""
        self._refused: dict[object, array[int]] = {}
        names = settings.feature_names or []
        classes = settings.classes if isinstance(settings.classes, list) else []
        self.extend(Growth(len(names) or None, [(name, None) for name in names], classes))

    @property
    def idle(self) -> list[int]:
        """The places of the features whose own slot never has a weight."""
        if not self.ignored:
            return self.worded
        return [*self.worded, *(at for at, name in enumerate(self.names) if self.ignores(name))]

    def copy(self) -> "Schema":
        twin = copy.copy(self)
        for key, value in vars(self).items():
            if isinstance(value, list | dict | set):
                setattr(twin, key, value.copy())
        return twin

    def extend(self, growth: Growth) -> None:
        for name, kind in growth.declared.items():
            self._set_type(name, kind)
            if self.types[name] == kind:
                self.declared[name] = kind
        for name, found in growth.fields:
            if name not in self.index:
                if len(self.names) >= self.limits.max_features:
                    continue
                self.index[name] = len(self.names)
                self.names.append(name)
                if self.types.get(name, "number") != "number":
                    self.worded.append(self.index[name])
            if found is not None:
                self._set_type(name, found)
        if self.width is None and growth.width is not None and growth.width <= len(self.names):
            self.width = growth.width
        for name in growth.classes:
            if class_key(name) not in self._class_index and len(self.classes) < self.most_classes:
                self._class_index[class_key(name)] = len(self.classes)
                self.classes.append(name)

    def declare(self, types: Mapping[str, FeatureType]) -> None:
        for name, kind in types.items():
            if self.types.get(name, kind) != kind:
                raise InvalidSettings(
                    f"'types' cannot make {quoted(name)} a {kind}: it is a {self.types[name]}"
                    " already, and only a feature that has not been seen can be given a type"
                )
        if len(self.declared.keys() | types.keys()) > self.limits.max_features:
            raise InvalidSettings(
                f"'types' has more than {self.limits.max_features} features (--max-features)"
            )
        self.extend(Growth(declared=dict(types)))

    def remove_class(self, name: str) -> int:
        """Remove a class, and give the code that it had. Later classes move down by one."""
        code = self._class_index.get(class_key(name))
        if code is None:
            known = quoted(self.classes, 200)
            raise InvalidSettings(
                f"'remove_classes' has {quoted(name)}, which is not among {known}"
            )
        del self.classes[code]
        self._class_index = {class_key(name): at for at, name in enumerate(self.classes)}
        return code

    def beyond(self, other: "Schema") -> Growth | None:
        growth = Growth(
            self.width if other.width is None else None,
            [
                (name, self.types.get(name))
                for name in self.names
                if name not in other.index or (name in self.types and name not in other.types)
            ],
            [name for name in self.classes if class_key(name) not in other._class_index],
            {name: kind for name, kind in self.declared.items() if name not in other.declared},
        )
        return None if growth == _NOTHING else growth

    def whole(self) -> Growth:
        """All that it knows, which would make a new schema of the same settings equal to it."""
        fields = [(name, self.types.get(name)) for name in self.names]
        return Growth(self.width, fields, list(self.classes), dict(self.declared))

    def continues(self, past: "Schema") -> bool:
        """Whether `past` could have grown into this one."""
        return (
            self.names[: len(past.names)] == past.names
            and self.classes[: len(past.classes)] == past.classes
            and past.width in (None, self.width)
            and past.types.items() <= self.types.items()
        )

    def check_reference(self, reference: Reference | None) -> None:
        if isinstance(reference, list) and (
            not reference or self.width not in (None, len(reference))
        ):
            raise InvalidSettings(
                f"'reference' has {len(reference)} values, but this model's lists have"
                f" {self.width or 'at least one'}; give one for each, or an object by name"
            )

    def _set_type(self, name: str, kind: FeatureType) -> None:
        if name not in self.types:
            self.types[name] = kind
            if kind != "number" and name in self.index:
                self.worded.append(self.index[name])

    def check(self, batch: Batch) -> Growth | None:
        """What the batch would add, if it suits the model."""
        rows = batch.features
        if not len(batch):
            return None
        growth = None if self._is_familiar(rows) else check_cells(self, as_cells(rows))
        classes = check_labels(self, batch.labels) if batch.labels is not None else None
        if classes:
            growth = msgspec.structs.replace(growth or _NOTHING, classes=classes)
        return None if growth is None or growth == _NOTHING else growth

    def _is_familiar(self, rows: Dense | Cells) -> bool:
        """A quick way to tell that most batches suit the schema and add nothing to it."""
        if isinstance(rows, Cells):
            return self._are_familiar(rows)
        layout = rows.values.shape[1] if rows.names is None else rows.names
        if (layout, self.ignored) in self._numeric:
            return True
        if isinstance(layout, int) and layout != self.width:
            return False
        for name in self.names[:layout] if isinstance(layout, int) else layout:
            number = name in self.index and self.types.get(name) == "number"
            if not number and not self.ignores(name):
                return False
        if len(self._numeric) >= _REMEMBERED_LAYOUTS:
            self._numeric.clear()
        self._numeric.add((layout, self.ignored))
        return True

    def _are_familiar(self, cells: Cells) -> bool:
        key = cells.fields, self.ignored, len(self.declared)
        if (refused := self._refused.get(key)) is None:
            if (refused := self._refused_by(cells.fields)) is None:
                return False
            if len(self._refused) >= _REMEMBERED_LAYOUTS:
                self._refused.clear()
            self._refused[key] = refused
        if len(cells.field) > _FEW_CELLS:
            most = self.limits.max_features
            if len(cells.field) > most and np.diff(cells.starts).max() > most:
                return False
            bare = (cells.number == cells.number).view(np.int8) - (cells.string >= 0)
            return not (bare == np.frombuffer(refused, np.int8).take(cells.field)).any()
        # On a few cells, a loop is quicker than NumPy.
        values = zip(
            cells.field.tolist(), cells.number.tolist(), cells.string.tolist(), strict=True
        )
        for field, number, string in values:
            if (number == number) - (string >= 0) == refused[field]:
                return False
        return len(cells.field) <= self.limits.max_features

    def _refused_by(self, fields: tuple[str | int, ...]) -> "array[int] | None":
        """What does not suit each field, or None unless all are names whose types are settled."""
        if len(fields) > _MOST_REMEMBERED_FIELDS:
            return None
        refused = array("b")
        for name in fields:
            if isinstance(name, str) and self.ignores(name):
                refused.append(_NO_CELL)
            elif name in self.index and name in self.types and not is_strict(self, name):
                refused.append(_BARE_STRING if self.types[name] == "number" else _BARE_NUMBER)
            else:
                return None
        return refused


_NOTHING = Growth()
