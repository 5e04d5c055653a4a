"""What a model knows of its input: the width of a list, each feature's type, and the classes.

A schema only grows, and a batch grows it exactly as its rows would, one at a time. It holds at
most `max_features` features; one that comes later is typed by each of its values, and hashed.
"""

import copy
import re
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.core.batch import Batch, Cells, Dense, Labels
from dogvane.core.labels import MOST_CLASSES, binary_code, class_name
from dogvane.core.limits import Limits
from dogvane.core.settings import FeatureType, Label, Reference, Settings, class_key
from dogvane.errors import InvalidSample, InvalidSettings, TooLarge, quoted

LONGEST_FEATURE_NAME = 1000

# Scripts written without spaces: Thai and Lao, Myanmar, Khmer, kana and Han.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)


class Growth(msgspec.Struct, omit_defaults=True):
    """What a batch adds to a schema."""

    width: int | None = None
    fields: list[tuple[str, FeatureType | None]] = []
    """In order. A feature that has only been missing so far has no type yet."""
    classes: list[str] = []
    declared: dict[str, FeatureType] = {}


def type_of_string(value: str) -> FeatureType:
    """Four words or more are text. Where a script has no spaces, two characters are a word."""
    words = len(value.split(None, 3))
    if words < 4 and not value.isascii():
        words += len(UNSPACED.findall(value, 0, 200)) // 2 - 1
    return "text" if words >= 4 else "category"


def settings_for(batch: Batch) -> dict[str, Any]:
    """The settings of a model that is created by its first samples."""
    labels = batch.labels
    if labels is None or labels.values is None or not len(labels.codes):
        return {}
    return {"classes": "open"} if isinstance(labels.values[labels.codes[0]], str) else {}


class Schema:
    def __init__(self, settings: Settings, limits: Limits) -> None:
        self.settings = settings
        self.limits = limits
        self.width: int | None = None
        self.names: list[str] = []
        self.index: dict[str, int] = {}
        self.declared: dict[str, FeatureType] = dict(settings.types or {})
        self.classes: list[str] = []
        self.worded: list[int] = []
        """The places of the features that are categories or text."""
        self._class_index: dict[str, int] = {}
        self._types: dict[str, FeatureType] = dict(self.declared)
        self._numeric: set[tuple[str | int, ...] | int] = set()
        """Layouts whose every feature is known to be a number."""
        names = settings.feature_names or []
        classes = settings.classes if isinstance(settings.classes, list) else []
        self.extend(Growth(len(names) or None, [(name, None) for name in names], classes))

    def type_of(self, name: str) -> FeatureType | None:
        return self._types.get(name)

    def class_of(self, label: Label, row: int = 0) -> int | None:
        """A label's code, or None for a class that is not known."""
        if self.settings.classes is None:
            return binary_code(label, row)
        return self._class_index.get(class_key(class_name(label, row)))

    def copy(self) -> "Schema":
        twin = copy.copy(self)
        for key, value in vars(self).items():
            if isinstance(value, list | dict | set):
                setattr(twin, key, value.copy())
        return twin

    def extend(self, growth: Growth) -> None:
        for name, kind in growth.declared.items():
            self._set_type(name, kind)
            if self._types[name] == kind:
                self.declared[name] = kind
        for name, found in growth.fields:
            if name not in self.index:
                if len(self.names) >= self.limits.max_features:
                    continue
                self.index[name] = len(self.names)
                self.names.append(name)
                if self._types.get(name, "number") != "number":
                    self.worded.append(self.index[name])
            if found is not None:
                self._set_type(name, found)
        if self.width is None and growth.width is not None and growth.width <= len(self.names):
            self.width = growth.width
        for name in growth.classes:
            if class_key(name) not in self._class_index and len(self.classes) < self._most_classes:
                self._class_index[class_key(name)] = len(self.classes)
                self.classes.append(name)

    def declare(self, types: Mapping[str, FeatureType]) -> None:
        for name, kind in types.items():
            if self._types.get(name, kind) != kind:
                raise InvalidSettings(
                    f"'types' cannot make {quoted(name)} a {kind}: it is a {self._types[name]}"
                    " already, and only a feature that has not been seen can be given a type"
                )
        if len(self.declared.keys() | types.keys()) > self.limits.max_features:
            raise InvalidSettings(
                f"'types' has more than {self.limits.max_features} features (--max-features)"
            )
        self.extend(Growth(declared=dict(types)))

    def beyond(self, other: "Schema") -> Growth | None:
        growth = Growth(
            self.width if other.width is None else None,
            [
                (name, self._types.get(name))
                for name in self.names
                if name not in other.index or (name in self._types and name not in other._types)
            ],
            [name for name in self.classes if class_key(name) not in other._class_index],
            {name: kind for name, kind in self.declared.items() if name not in other.declared},
        )
        return None if growth == _NOTHING else growth

    def whole(self) -> Growth:
        """All that it knows, which would make a new schema of the same settings equal to it."""
        fields = [(name, self._types.get(name)) for name in self.names]
        return Growth(self.width, fields, list(self.classes), dict(self.declared))

    def continues(self, past: "Schema") -> bool:
        """Whether `past` could have grown into this one."""
        return (
            self.names[: len(past.names)] == past.names
            and self.classes[: len(past.classes)] == past.classes
            and past.width in (None, self.width)
            and past._types.items() <= self._types.items()
        )

    def check_reference(self, reference: Reference | None) -> None:
        if isinstance(reference, list) and not (self.width or 1) <= len(reference) <= (
            len(self.names) if self.width else self.limits.max_features
        ):
            raise InvalidSettings(
                f"'reference' has {len(reference)} values, but the model has"
                f" {self.width or 'some'} features"
            )

    def _set_type(self, name: str, kind: FeatureType) -> None:
        if name not in self._types:
            self._types[name] = kind
            if kind != "number" and name in self.index:
                self.worded.append(self.index[name])

    def check(self, batch: Batch) -> Growth | None:
        """What the batch would add, if it suits the model."""
        rows = batch.features
        if not len(batch):
            return None
        growth = None
        if not self.is_numeric(rows):
            growth = self._check_dense(rows) if isinstance(rows, Dense) else self._check_cells(rows)
        classes = self._check_labels(batch.labels) if batch.labels is not None else None
        if classes:
            growth = msgspec.structs.replace(growth or _NOTHING, classes=classes)
        return None if growth is None or growth == _NOTHING else growth

    def is_numeric(self, rows: Dense | Cells) -> bool:
        """Whether these are numbers alone, and each for a feature that is known as a number."""
        layout: tuple[str | int, ...] | int
        if isinstance(rows, Dense):
            layout = rows.values.shape[1] if rows.names is None else rows.names
        elif rows.strings or (rows.widths != -1).any():
            return False
        else:
            layout = rows.fields
        if layout in self._numeric:
            return True
        if isinstance(layout, int) and layout != self.width:
            return False
        for name in self.names[:layout] if isinstance(layout, int) else layout:
            if name not in self.index or self._types.get(name) != "number":
                return False
        if len(self._numeric) >= 8:
            self._numeric.clear()
        self._numeric.add(layout)
        return True

    @property
    def _most_classes(self) -> int:
        return min(self.limits.max_classes, MOST_CLASSES)

    def _check_dense(self, rows: Dense) -> Growth:
        width = rows.values.shape[1]
        self._check_size(width, 0)
        growth = Growth()
        names = rows.names if rows.names is not None else self._list_names(width, 0, {}, growth)
        found: dict[str, FeatureType | None] = {}
        for column, name in enumerate(names):
            kind, values = self._types.get(name), rows.values[:, column]
            if kind is None and not (np.isnan(values[0]) and np.isnan(values).all()):
                kind = "number"
            elif kind in ("category", "text"):
                wrong = ~np.isnan(values)
                if kind == self.declared.get(name) == "category":
                    wrong &= values != np.floor(values)
                if wrong.any():
                    row = int(wrong.argmax())
                    raise self._mismatch(name, kind, float(values[row]), row)
            _check_name(name, 0)
            found[name] = kind
        growth.fields = self._news(found)
        return growth

    def _check_cells(self, rows: Cells) -> Growth:
        growth = Growth()
        self._check_size(len(rows.field), None, rows)
        names, found = self._name_fields(rows, growth)
        is_number = rows.number == rows.number
        has_string = rows.string >= 0
        kinds = [self._types.get(name) if name is not None else None for name in names]
        if None in kinds:
            self._infer(rows, names, kinds, found, is_number | has_string)
        for name, kind in zip(names, kinds, strict=True):
            if name in found:
                found[name] = kind

        # Each cell is a bare number (1), a bare string (2), or suits any type (0).
        refused = np.array([_REFUSED[kind] for kind in kinds], np.int8)[rows.field]
        suspects = np.flatnonzero((is_number != has_string) & (refused == 1 + has_string))
        if len(suspects):
            self._check_suspects(rows, suspects, names, kinds)
        growth.fields = self._news(found)
        return growth

    def _name_fields(
        self, rows: Cells, growth: Growth
    ) -> tuple[list[str | None], dict[str, FeatureType | None]]:
        """Each field's name (None if it is hashed), and the names met, in the order of the rows."""
        lists = np.flatnonzero(rows.widths >= 0)
        found: dict[str, FeatureType | None] = {}
        listed: list[str] = []
        late = []
        if any(isinstance(name, str) and name not in self.index for name in rows.fields):
            first_list = rows.starts[lists[0]] if len(lists) else len(rows.field)
            for cell in _firsts(rows.field, len(rows.fields)).tolist():
                name = rows.fields[rows.field[cell]]
                if isinstance(name, str) and name not in self.index:
                    if len(name) > LONGEST_FEATURE_NAME:
                        _check_name(name, _row_of(rows, cell))
                    if cell < first_list:
                        found[name] = None
                    else:
                        late.append(name)
        if len(lists):
            widths = rows.widths[lists]
            listed = self._list_names(int(widths[0]), int(lists[0]), found, growth)
            if (widths != len(listed)).any():
                row = int(lists[(widths != len(listed)).argmax()])
                raise _other_width(int(rows.widths[row]), len(listed), row)
            found.update(dict.fromkeys(name for name in listed if name not in self.index))
        found.update(dict.fromkeys(late))
        found = dict.fromkeys(list(found)[: self.limits.max_features - len(self.names)])
        names: list[str | None] = []
        for field in rows.fields:
            known = field if isinstance(field, str) else None
            if isinstance(field, int) and field < len(listed):
                known = listed[field]
            if known in self.index and known not in self._types:
                found[known] = None
            kept = known in self.index or known in found or known in self.declared
            names.append(known if kept else None)
        for new in found:
            found[new] = self._types.get(new)
        return names, found

    def _infer(
        self,
        rows: Cells,
        names: list[str | None],
        kinds: list[FeatureType | None],
        found: dict[str, FeatureType | None],
        given: NDArray[np.bool_],
    ) -> None:
        """Type each new feature by its first value. A name and a position may be one feature."""
        cells = np.flatnonzero(given)
        for cell in cells[_firsts(rows.field[cells], len(names))].tolist():
            field = rows.field[cell]
            name = names[field]
            if name is None or kinds[field] is not None:
                continue
            kind = found[name] or (rows.types[field] if rows.types else None)
            if kind is None and np.isnan(rows.number[cell]):
                kind = type_of_string(rows.strings[rows.string[cell]])
            found[name] = kind or "number"
        kinds[:] = [k or found.get(n) if n is not None else None for n, k in zip(names, kinds)]  # noqa: B905

    def _check_suspects(
        self,
        rows: Cells,
        cells: NDArray[np.intp],
        names: list[str | None],
        kinds: list[FeatureType | None],
    ) -> None:
        hints = rows.types or (None,) * len(names)
        takes_integers = [
            kind == "category" and "category" in (hint, self.declared.get(name or ""))
            for name, kind, hint in zip(names, kinds, hints, strict=True)
        ]
        numbers = rows.number[cells]
        fine = np.array(takes_integers)[rows.field[cells]] & (numbers == np.floor(numbers))
        if not fine.all():
            cell = int(cells[fine.argmin()])
            field, string = rows.field[cell], rows.string[cell]
            value = rows.strings[string] if string >= 0 else float(rows.number[cell])
            raise self._mismatch(names[field], kinds[field], value, _row_of(rows, cell))

    def _list_names(
        self, width: int, row: int, found: Mapping[str, object], growth: Growth
    ) -> list[str]:
        """The features that a list gives: the first `width`, made up where there are fewer."""
        if self.width is not None:
            if width != self.width:
                raise _other_width(width, self.width, row)
            return self.names[:width]
        self._check_size(width, row)
        if width == 0:
            raise InvalidSample("the list of features is empty", row)
        for key in ("initial_weights", "reference"):
            given = getattr(self.settings, key)
            if isinstance(given, list) and len(given) != width:
                raise InvalidSample(f"it has {width} features, but '{key}' has {len(given)}", row)
        growth.width = width
        names = [*self.names, *found][:width]
        for position in range(len(names), width):
            name = f"x{position}"
            while name in self.index or name in found:
                name += "_"
            names.append(name)
        return names

    def _check_size(self, size: int, row: int | None, rows: Cells | None = None) -> None:
        most = self.limits.max_features
        if size > most and rows is not None:
            sizes = np.diff(rows.starts)
            size, row = int(sizes.max()), int(sizes.argmax())
        if size > most:
            raise TooLarge(
                f"sample {(row or 0) + 1} has {size} features; the most is {most} (--max-features)"
            )

    def _news(self, found: dict[str, FeatureType | None]) -> list[tuple[str, FeatureType | None]]:
        room = self.limits.max_features - len(self.names)
        news = []
        for name, kind in found.items():
            if name not in self.index:
                room -= 1
                if room >= 0:
                    news.append((name, kind))
            elif kind is not None and name not in self._types:
                news.append((name, kind))
        return news

    def _mismatch(self, name: str | None, kind: object, value: object, row: int) -> InvalidSample:
        shown = int(value) if isinstance(value, float) and value.is_integer() else value
        return InvalidSample(
            f"{quoted(shown)} does not suit a feature of type '{kind}'; a feature's first value"
            " fixes its type, unless the setting 'types' declares it",
            row,
            name,
        )

    def _check_labels(self, labels: Labels) -> list[str]:
        """The classes that are new, in the order of the rows."""
        classes, codes = self.settings.classes, labels.codes
        if labels.values is None and classes != "open":
            count = len(self.classes) or 2
            if (codes[0] if len(codes) == 1 else codes.max()) >= count:
                row = int((codes >= count).argmax())
                raise InvalidSample(
                    f"the label is {codes[row]}, but this model's are 0 to {count - 1}", row
                )
            return []
        values = labels.values or range(int(codes.max()) + 1)
        try:
            if all(self.class_of(value) is not None for value in values):
                return []
        except InvalidSample:
            pass  # It is raised again below, with its row, unless no row has that label.
        new: dict[str, str] = {}
        for row in _firsts(codes, len(values)).tolist():
            value = values[codes[row]]
            if self.class_of(value, row) is not None:
                continue
            if classes != "open":
                known = quoted(self.classes, 200)
                raise InvalidSample(f"the label {quoted(value)} is not among {known}", row)
            name = class_name(value, row)
            new.setdefault(class_key(name), name)
            if len(self.classes) + len(new) > self._most_classes:
                raise TooLarge(
                    f"sample {row + 1}: the label {quoted(value)} is one class too many;"
                    f" the most is {self._most_classes} (--max-classes)"
                )
        return list(new.values())


_NOTHING = Growth()
_REFUSED = {None: 0, "category": 1, "text": 1, "number": 2}


def _firsts(codes: NDArray[np.integer[Any]], count: int) -> NDArray[np.intp]:
    """Where each code that occurs first does so, in order."""
    first = np.full(count, len(codes), np.intp)
    np.minimum.at(first, codes, np.arange(len(codes)))
    return np.sort(first[first < len(codes)])


def _row_of(rows: Cells, cell: int) -> int:
    return int(np.searchsorted(rows.starts, cell, side="right")) - 1


def _other_width(width: int, expected: int, row: int) -> InvalidSample:
    return InvalidSample(f"it has {width} features, but this model's lists have {expected}", row)


def _check_name(name: str, row: int) -> None:
    if len(name) > LONGEST_FEATURE_NAME:
        raise InvalidSample(f"a name may have at most {LONGEST_FEATURE_NAME} characters", row, name)
