"""What a model knows of its input: the width of a list, each feature's type, and the classes.

A batch grows it exactly as its rows would, one at a time. It holds at most `max_features` features;
one that finds no room is typed by each of its values, and hashed. Only a patch takes anything away.
"""

from array import array
from collections.abc import Collection, Mapping

import msgspec
import numpy as np

from dogvane.errors import InvalidSettings, quoted
from dogvane.features.checks import check_cells, check_labels, expected_width
from dogvane.features.schema_state import Growth, SchemaState, is_within
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType
from dogvane.samples.clocks import are_iso
from dogvane.samples.labels import class_key
from dogvane.samples.limits import Limits
from dogvane.samples.rows import as_cells
from dogvane.samples.times import is_iso
from dogvane.settings import Reference, Settings

__all__ = ["Growth", "Schema", "settings_for"]

_FEW_CELLS = 128
_REMEMBERED_LAYOUTS = 8
_MOST_REMEMBERED_FIELDS = 1024
# A cell's sort is whether it has a number, less whether it has a string.
_BARE_NUMBER, _BARE_STRING, _NO_CELL, _NOT_ISO = 1, -1, 2, 3
"""What calls for a full check of a field: a cell of this sort, none, or all but an ISO time."""


def settings_for(batch: Batch) -> dict[str, str]:
    """The settings of a model that is created by its first samples."""
    labels = batch.labels
    if labels is None or labels.values is None or not len(labels.codes):
        return {}
    return {"classes": "open"} if isinstance(labels.values[labels.codes[0]], str) else {}


class Schema(SchemaState):
    def __init__(self, settings: Settings, limits: Limits) -> None:
        super().__init__(settings, limits)
        self._numeric: set[tuple[object, frozenset[str]]] = set()
        """Dense layouts whose every feature is known to be a number, or is ignored."""
        self._refused: dict[object, array[int]] = {}
        names = settings.feature_names or []
        classes = settings.classes if isinstance(settings.classes, list) else []
        self.extend(Growth(len(names) or None, [(name, None) for name in names], classes))

    @property
    def idle(self) -> list[int]:
        """The places of the features whose own slot never has a weight."""
        idle = [name for name, kind in self.types.items() if kind != "number"]
        idle += filter(self.ignores, self.names) if self.ignored else ()
        return [self.index[name] for name in idle if name in self.index]

    def extend(self, growth: Growth) -> None:
        for name, kind in growth.declared.items():
            self._set_type(name, kind, None)
            self.declared[name] = kind
        numbered = set(growth.numbered)
        for name, found in growth.fields:
            if name not in self.index:
                if not self.room:
                    continue
                self.add_name(name)
            if found is not None and self._gives_way(name, growth.tentative.get(name)):
                self._set_type(name, found, growth.tentative.get(name))
                if name in numbered:
                    self.numbered.add(name)
        if self.width is None and growth.width is not None and growth.width <= len(self.names):
            self.width = growth.width
        for name in growth.classes:
            if class_key(name) not in self._class_index and len(self.classes) < self.most_classes:
                self._class_index[class_key(name)] = len(self.classes)
                self.classes.append(name)

    def retypes(self, growth: Growth) -> bool:
        """Whether the growth may change how a feature is read, if that feature has a type."""
        changes = (self.types.get(name, kind) != kind for name, kind in growth.fields if kind)
        return bool(growth.declared) or any(changes)

    def declare(self, types: Mapping[str, FeatureType]) -> None:
        """Give types to features whose types are not settled."""
        for name, kind in types.items():
            if self.settled_type_of(name) not in (None, kind):
                raise InvalidSettings(
                    f"{quoted(name)} cannot be read as a {kind}: it is a {self.types[name]} in"
                    " this model; change the model's setting 'types' first"
                )
        self._declare(types)

    def change(self, settings: Settings) -> None:
        """Take patched settings: declare their types, and forget the features that they ignore.

        A feature that is one of a list keeps its place, since lists go by position.
        """
        self._declare(settings.implied_types | (settings.types or {}))
        self.settings, names, width = settings, self.names, expected_width(self) or 0
        if gone := set(filter(self.ignores, names[width:])):
            self._clear_names()
            for name in names:
                if name not in gone:
                    self.add_name(name)
                elif name not in self.declared:
                    self.types.pop(name, None)
                    self.tentative.pop(name, None)
                    self.numbered.discard(name)
            self._numeric, self._refused = set(), {}

    def _declare(self, types: Mapping[str, FeatureType]) -> None:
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
        """Give what `other` must add to know all that this one knows."""

        def is_news(name: str) -> bool:
            if name not in other.index or name not in self.types:
                return name not in other.index
            differs = self.types[name] != other.types.get(name) or name in other.tentative
            return differs and other._gives_way(name, self.tentative.get(name))

        names = list(filter(is_news, self.names))
        growth = Growth(
            self.width if other.width is None else None,
            [(name, self.types.get(name)) for name in names],
            [name for name in self.classes if class_key(name) not in other._class_index],
            {n: kind for n, kind in self.declared.items() if other.declared.get(n) != kind},
            {name: self.tentative[name] for name in names if name in self.tentative},
            [name for name in names if name in self.numbered],
        )
        return None if growth == _NOTHING else growth

    def whole(self) -> Growth:
        """All that it knows, which would make a new schema of the same settings equal to it."""
        fields = [(name, self.types.get(name)) for name in self.names]
        tentative = dict(sorted(self.tentative.items()))
        return Growth(
            self.width,
            fields,
            list(self.classes),
            dict(self.declared),
            tentative,
            sorted(self.numbered),
        )

    def places_of(self, past: "Schema") -> list[int]:
        """Give the place here of each feature of an earlier schema, or −1 if it was forgotten."""
        places, at = [], 0
        for name in past.names:
            kept = self.index.get(name) == at
            places.append(at if kept else -1)
            at += kept
        return places

    def continues(self, past: "Schema", once_ignored: Collection[str] = ()) -> bool:
        """Whether samples and patches could have made this schema from `past`."""
        return (
            self.classes[: len(past.classes)] == past.classes
            and past.width in (None, self.width)
            and all(
                (place >= 0 and self._may_follow(name, past.settled_type_of(name)))
                or self.ignores(name)
                or is_within(name, once_ignored)
                for name, place in zip(past.names, self.places_of(past), strict=True)
            )
        )

    def check_reference(self, reference: Reference | None) -> None:
        if isinstance(reference, list) and (
            not reference or self.width not in (None, len(reference))
        ):
            raise InvalidSettings(
                f"'reference' has {len(reference)} values, but this model's lists have"
                f" {self.width or 'at least one'}; give one for each, or an object by name"
            )

    def _may_follow(self, name: str, kind: FeatureType | None) -> bool:
        return name in self.declared or kind in (None, self.types.get(name))

    def _gives_way(self, name: str, tentative: list[FeatureType] | None) -> bool:
        """Whether a guessed type, settled or else `tentative`, replaces the feature's own."""
        if name in self.declared or name not in self.types:
            return name not in self.declared
        return tentative is None or len(tentative) > len(self.tentative.get(name, tentative))

    def _set_type(self, name: str, kind: FeatureType, tentative: list[FeatureType] | None) -> None:
        self.types[name] = kind
        self.tentative.pop(name, None)
        self.numbered.discard(name)
        if tentative:
            self.tentative[name] = tentative
        self._numeric.clear()
        self._refused.clear()

    def check(self, batch: Batch, *, lenient: bool = False) -> Growth | None:
        """Give what the batch would add, or raise if it does not suit the model.

        If `lenient`, no row is refused for its features: a value that does not suit is missing.
        """
        return self.inspect(batch, lenient=lenient)[0]

    def inspect(self, batch: Batch, *, lenient: bool = False) -> tuple[Growth | None, list[int]]:
        """As `check`, but also give the rows that would replace a tentative type."""
        rows, labels = batch.features, batch.labels
        growth, retyping_rows = _NOTHING, list[int]()
        if len(batch) and not self._is_familiar(rows, lenient):
            growth, retyping_rows = check_cells(
                self, as_cells(rows), learning=labels is not None, lenient=lenient
            )
        if len(batch) and labels is not None and (classes := check_labels(self, labels)):
            growth = msgspec.structs.replace(growth, classes=classes)
        return None if growth is _NOTHING or growth == _NOTHING else growth, retyping_rows

    def _is_familiar(self, rows: Dense | Cells, lenient: bool) -> bool:
        """A quick way to tell that most batches suit the schema and add nothing to it."""
        if isinstance(rows, Cells):
            return self._are_familiar(rows, lenient)
        layout = rows.values.shape[1] if rows.names is None else rows.names
        if (layout, self.ignored) in self._numeric:
            return True
        if isinstance(layout, int) and layout != self.width:
            return False
        for name in self.names[:layout] if isinstance(layout, int) else layout:
            number = name in self.index and self.settled_type_of(name) == "number"
            if not number and not self.ignores(name):
                return False
        if len(self._numeric) >= _REMEMBERED_LAYOUTS:
            self._numeric.clear()
        self._numeric.add((layout, self.ignored))
        return True

    def _are_familiar(self, cells: Cells, lenient: bool) -> bool:
        key = cells.fields, self.ignored
        if (refused := self._refused.get(key)) is None:
            if (refused := self._refused_by(cells.fields)) is None:
                return False
            if len(self._refused) >= _REMEMBERED_LAYOUTS:
                self._refused.clear()
            self._refused[key] = refused
        if lenient:
            return True  # Every type is settled, so no value can add anything.
        if len(cells.field) > _FEW_CELLS:
            most = self.limits.max_features
            if len(cells.field) > most and np.diff(cells.starts).max() > most:
                return False
            bare = (cells.number == cells.number).view(np.int8) - (cells.string >= 0)
            sorts = np.frombuffer(refused, np.int8).take(cells.field)
            if _NOT_ISO in refused:
                timed = np.flatnonzero(sorts == _NOT_ISO)
                if (bare[timed] != _BARE_STRING).any() or not are_iso(
                    cells.strings, cells.string[timed]
                ):
                    return False
            return not (bare == sorts).any()
        # On a few cells, a loop is quicker than NumPy.
        values = zip(
            cells.field.tolist(), cells.number.tolist(), cells.string.tolist(), strict=True
        )
        for field, number, string in values:
            if (number == number) - (string >= 0) == refused[field]:
                return False
            if refused[field] == _NOT_ISO and not (
                string >= 0 and number != number and is_iso(cells.strings[string])
            ):
                return False
        return len(cells.field) <= self.limits.max_features

    def _refused_by(self, fields: tuple[str | int, ...]) -> "array[int] | None":
        """Give what calls for a full check in each field, or None if some type is not settled."""
        if len(fields) > _MOST_REMEMBERED_FIELDS:
            return None
        refused = array("b")
        for name in fields:
            if isinstance(name, str) and self.ignores(name):
                refused.append(_NO_CELL)
            elif name not in self.index or not (kind := self.settled_type_of(name)):
                return None
            elif kind == "time" and name in self.declared:
                refused.append(_NOT_ISO)
            else:
                refused.append(_BARE_STRING if kind == "number" else _BARE_NUMBER)
        return refused


_NOTHING = Growth()
