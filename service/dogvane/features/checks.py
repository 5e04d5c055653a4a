"""Checks that features and labels suit a schema, and finds what they would add to it."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidSample, quoted
from dogvane.features.registry import STRING_TYPES, type_of_string
from dogvane.features.schema_state import Growth, SchemaState
from dogvane.samples.batch import Cells, FeatureType, Labels
from dogvane.samples.labels import class_key, class_name
from dogvane.samples.layout import first_places
from dogvane.samples.values import SampleTooLarge


def check_cells(schema: SchemaState, rows: Cells) -> Growth:
    growth = Growth()
    if len(rows.field) > schema.limits.max_features:
        sizes = np.diff(rows.starts)
        _check_size(schema, int(sizes.max()), int(sizes.argmax()))
    names, found = _name_fields(schema, rows, growth)
    is_number = rows.number == rows.number
    has_string = rows.string >= 0
    kinds = [schema.types.get(name) if name is not None else None for name in names]
    if kinds.count(None) > names.count(None):
        _infer(schema, rows, names, kinds, found, is_number | has_string)
    for name, kind in zip(names, kinds, strict=True):
        if name is not None and name in found:
            found[name] = kind

    # Each cell is a bare number (1), a bare string (2), or suits any type (0).
    refused = np.array([_REFUSED.get(kind, 1) for kind in kinds], np.int8).take(rows.field)
    suspects = np.flatnonzero((is_number != has_string) & (refused == has_string + np.int8(1)))
    if len(suspects):
        _check_suspects(schema, rows, suspects, names, kinds)
    if schema.declared:
        _check_strict(schema, rows, names)
    growth.fields = _news(schema, found)
    return growth


def check_labels(schema: SchemaState, labels: Labels) -> list[str]:
    """The classes that are new, in the order of the rows."""
    classes, codes = schema.settings.classes, labels.codes
    if classes is None and labels.values in ((0, 1), (1, 0), (0,), (1,)):
        return []
    if labels.values is None and classes != "open":
        count = len(schema.classes) or 2
        if (codes[0] if len(codes) == 1 else codes.max()) >= count:
            row = int((codes >= count).argmax())
            raise InvalidSample(
                f"the label is {codes[row]}, but this model's are 0 to {count - 1}", row
            )
        return []
    values = labels.values or range(int(codes.max()) + 1)
    try:
        if all(schema.class_of(value) is not None for value in values):
            return []
    except InvalidSample:
        pass  # It is raised again below, with its row, unless no row has that label.
    new: dict[str, str] = {}
    for row in first_places(codes).tolist():
        value = values[codes[row]]
        if schema.class_of(value, row) is not None:
            continue
        if classes != "open":
            known = quoted(schema.classes, 200)
            raise InvalidSample(f"the label {quoted(value)} is not among {known}", row)
        name = class_name(value, row)
        new.setdefault(class_key(name), name)
        if len(schema.classes) + len(new) > schema.most_classes:
            raise SampleTooLarge(
                f": the label {quoted(value)} is one class too many;"
                f" the most is {schema.most_classes} (--max-classes)",
                row,
            )
    return list(new.values())


def _name_fields(
    schema: SchemaState, rows: Cells, growth: Growth
) -> tuple[list[str | None], dict[str, FeatureType | None]]:
    """Each field's name (None if it is hashed or ignored), and the names met, in their order."""
    lists = np.flatnonzero(rows.widths >= 0)
    found: dict[str, FeatureType | None] = {}
    listed: list[str] = []
    late = []
    room = schema.limits.max_features - len(schema.names)
    new = {name for name in rows.fields if isinstance(name, str) and name not in schema.index}
    if room and (new := {name for name in new if not schema.ignores(name)}):
        first_list = rows.starts[lists[0]] if len(lists) else len(rows.field)
        firsts = first_places(rows.field)
        for cell, place in zip(firsts.tolist(), rows.field[firsts].tolist(), strict=True):
            if (name := rows.fields[place]) in new:
                if cell < first_list:
                    found[str(name)] = None
                else:
                    late.append(str(name))
    if len(lists):
        widths = rows.widths[lists]
        listed = _list_names(schema, int(widths[0]), int(lists[0]), found, growth)
        if (widths != len(listed)).any():
            row = int(lists[(widths != len(listed)).argmax()])
            raise _other_width(int(rows.widths[row]), len(listed), row)
        found.update(dict.fromkeys(name for name in listed if name not in schema.index))
    found.update(dict.fromkeys(late))
    found = dict.fromkeys(list(found)[:room])
    names: list[str | None] = []
    for field in rows.fields:
        known = field if isinstance(field, str) else None
        if isinstance(field, int) and field < len(listed):
            known = listed[field]
        if known is not None and schema.ignores(known):
            known = None
        if known in schema.index and known not in schema.types:
            found[known] = None
        kept = known in schema.index or known in found or known in schema.declared
        names.append(known if kept else None)
    return names, {name: schema.types.get(name) for name in found}


def _infer(
    schema: SchemaState,
    rows: Cells,
    names: list[str | None],
    kinds: list[FeatureType | None],
    found: dict[str, FeatureType | None],
    given: NDArray[np.bool_],
) -> None:
    """Type each new feature by its first value. A name and a position may be one feature."""
    cells = np.flatnonzero(given)
    for cell in cells[first_places(rows.field[cells])].tolist():
        field = rows.field[cell]
        name = names[field]
        if name is None or kinds[field] is not None:
            continue
        kind = found[name] or (rows.types[field] if rows.types else None)
        if kind is None and np.isnan(rows.number[cell]):
            kind = type_of_string(rows.strings[rows.string[cell]], rows.version)
        found[name] = kind or "number"
    kinds[:] = [k or found.get(n) if n is not None else None for n, k in zip(names, kinds)]  # noqa: B905


def _check_suspects(
    schema: SchemaState,
    rows: Cells,
    cells: NDArray[np.intp],
    names: list[str | None],
    kinds: list[FeatureType | None],
) -> None:
    hints = rows.types or (None,) * len(names)
    numbers, fine = rows.number[cells], np.zeros(len(cells), np.bool_)
    for spec in STRING_TYPES.values():
        if spec.numbers:
            told = [
                kind == spec.name and kind in (hint, schema.declared.get(name or ""))
                for name, kind, hint in zip(names, kinds, hints, strict=True)
            ]
            fine |= np.array(told)[rows.field[cells]] & spec.numbers.suit(numbers)
    if not fine.all():
        cell = int(cells[fine.argmin()])
        field, string = rows.field[cell], rows.string[cell]
        value = rows.strings[string] if string >= 0 else float(rows.number[cell])
        raise _mismatch(names[field], kinds[field], value, _row_of(rows, cell))


def is_strict(schema: SchemaState, name: str) -> bool:
    """Whether the feature refuses the strings that its type does not recognise."""
    spec = STRING_TYPES.get(schema.declared.get(name))
    return spec is not None and spec.expected is not None


def _check_strict(schema: SchemaState, rows: Cells, names: list[str | None]) -> None:
    strict = [name is not None and is_strict(schema, name) for name in names]
    if not any(strict):
        return
    cells = np.flatnonzero(np.array(strict)[rows.field] & (rows.string >= 0))
    strings = list(rows.strings)
    for cell, field, string in zip(
        cells.tolist(), rows.field[cells].tolist(), rows.string[cells].tolist(), strict=True
    ):
        spec = STRING_TYPES[schema.declared[str(names[field])]]
        if not spec.recognises(strings[string]):
            reason = f"{quoted(strings[string])} is not {spec.expected}"
            raise InvalidSample(reason, _row_of(rows, cell), names[field])


def _list_names(
    schema: SchemaState, width: int, row: int, found: Mapping[str, object], growth: Growth
) -> list[str]:
    """The features that a list gives: the first `width`, made up where there are fewer."""
    if schema.width is not None:
        if width != schema.width:
            raise _other_width(width, schema.width, row)
        return schema.names[:width]
    _check_size(schema, width, row)
    if width == 0:
        raise InvalidSample("the list of features is empty", row)
    for key in ("initial_weights", "reference"):
        given = getattr(schema.settings, key)
        if isinstance(given, list) and len(given) != width:
            raise InvalidSample(f"it has {width} features, but '{key}' has {len(given)}", row)
    growth.width = width
    names = [*schema.names, *found][:width]
    for position in range(len(names), width):
        name = f"x{position}"
        while name in schema.index or name in found:
            name += "_"
        names.append(name)
    return names


def _check_size(schema: SchemaState, size: int, row: int) -> None:
    if size > (most := schema.limits.max_features):
        raise SampleTooLarge(f" has {size} features; the most is {most} (--max-features)", row)


def _news(
    schema: SchemaState, found: dict[str, FeatureType | None]
) -> list[tuple[str, FeatureType | None]]:
    room = schema.limits.max_features - len(schema.names)
    news = []
    for name, kind in found.items():
        if name not in schema.index:
            room -= 1
            if room >= 0:
                news.append((name, kind))
        elif kind is not None and name not in schema.types:
            news.append((name, kind))
    return news


def _mismatch(name: str | None, kind: object, value: object, row: int) -> InvalidSample:
    shown = int(value) if isinstance(value, float) and value.is_integer() else value
    return InvalidSample(
        f"{quoted(shown)} does not suit a feature of type '{kind}'; a feature's first value"
        " fixes its type, unless the setting 'types' declares it",
        row,
        name,
    )


_REFUSED = {None: 0, "number": 2}


def _row_of(rows: Cells, cell: int) -> int:
    return int(np.searchsorted(rows.starts, cell, side="right")) - 1


def _other_width(width: int, expected: int, row: int) -> InvalidSample:
    return InvalidSample(f"it has {width} features, but this model's lists have {expected}", row)
