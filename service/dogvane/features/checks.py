"""Checks that features and labels suit a schema, and finds what they would add to it."""

from collections.abc import Collection

import numpy as np

from dogvane.errors import InvalidSample, quoted
from dogvane.features.cell_values import IGNORED, CellValues, kind_of
from dogvane.features.schema_state import Growth, SchemaState
from dogvane.features.type_guess import Guesses, guess_types
from dogvane.samples.batch import Cells, Labels
from dogvane.samples.labels import class_key, class_name
from dogvane.samples.layout import first_places
from dogvane.samples.times import is_ambiguous
from dogvane.samples.values import SampleTooLarge


def check_cells(
    schema: SchemaState, rows: Cells, *, learning: bool, lenient: bool
) -> tuple[Growth, list[int]]:
    """Give what the rows would add, and the rows that would replace a tentative type.

    Only rows for `learning` must also suit the types that earlier rows of the batch settle.
    """
    if not lenient:
        _check_shapes(schema, rows)
    new, listed = _new_names(schema, rows)
    names: list[str | None] = []
    for field in rows.fields:
        name = field if isinstance(field, str) else listed[field] if field < len(listed) else None
        kept = name in schema.index or name in new or name in schema.declared
        names.append(name if name is not None and kept and not schema.ignores(name) else None)
    guesses = guess_types(schema, rows, names)
    if not lenient:
        _check_values(schema, rows, names, guesses if learning else Guesses())
    changed = [*new, *(name for name in guesses.types if name not in new)]
    growth = Growth(
        width=len(listed) if listed and schema.width is None else None,
        fields=[(name, guesses.types.get(name) or schema.type_of(name)) for name in changed],
        tentative=guesses.tentative,
        numbered=sorted(guesses.numbered),
    )
    return growth, sorted(guesses.retyping_rows)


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


def _check_shapes(schema: SchemaState, rows: Cells) -> None:
    if len(rows.field) > (most := schema.limits.max_features):
        sizes = np.diff(rows.starts)
        if sizes.max() > most:
            reason = f" has {sizes.max()} features; the most is {most} (--max-features)"
            raise SampleTooLarge(reason, int(sizes.argmax()))
    lists = np.flatnonzero(rows.widths >= 0)
    if not len(lists):
        return
    width, first = schema.width or int(rows.widths[lists[0]]), int(lists[0])
    if width == 0:
        raise InvalidSample("the list of features is empty", first)
    for key, length in _listed_settings(schema).items():
        if schema.width is None and length != width:
            raise InvalidSample(f"it has {width} features, but '{key}' has {length}", first)
    if len(others := lists[rows.widths[lists] != width]):
        reason = f"it has {rows.widths[others[0]]} features, but this model's lists have {width}"
        raise InvalidSample(reason, int(others[0]))


def _listed_settings(schema: SchemaState) -> dict[str, int]:
    """Give the lengths of the settings that have a value for each position in a list."""
    given = {key: getattr(schema.settings, key) for key in ("initial_weights", "reference")}
    return {key: len(values) for key, values in given.items() if isinstance(values, list)}


def expected_width(schema: SchemaState) -> int | None:
    return schema.width or next(iter(_listed_settings(schema).values()), None)


def _new_names(schema: SchemaState, rows: Cells) -> tuple[dict[str, None], list[str]]:
    """Give the names that would be added, in the order of the rows, and the names of a list."""
    lists = np.flatnonzero(rows.widths >= 0)
    first_list = rows.starts[lists[0]] if len(lists) else len(rows.field)
    unseen = {
        name
        for name in rows.fields
        if isinstance(name, str) and name not in schema.index
        if not schema.ignores(name) and schema.has_room_for(name)
    }
    early: dict[str, None] = {}
    late: dict[str, None] = {}
    if unseen:
        firsts = first_places(rows.field)
        for cell, place in zip(firsts.tolist(), rows.field[firsts].tolist(), strict=True):
            if (name := rows.fields[place]) in unseen:
                (early if cell < first_list else late)[str(name)] = None
    width = (expected_width(schema) or int(rows.widths[lists[0]])) if len(lists) else 0
    width, room = min(width, schema.limits.max_features), schema.room
    # Near the limit, each name that is added may take the place of a later one.
    coming = len(unseen) + max(width - len(schema.names), 0)
    trial = schema.copy() if coming > 1 and schema.may_run_short(coming) else None
    new: dict[str, None] = {}

    def admit(names: Collection[str], always: bool = False) -> None:
        for name in names:
            fits = always or trial is None or trial.has_room_for(name)
            if fits and len(new) < room and name not in new:
                new[name] = None
                if trial is not None:
                    trial.add_name(name)

    admit(early)
    listed = [*schema.names[:width], *new][:width]
    for position in range(len(listed), width):
        name = f"x{position}"
        while name in schema.index or name in new:
            name += "_"
        admit([name], always=True)
        listed.append(name)
    admit(late)
    return new, listed


def _check_values(
    schema: SchemaState, rows: Cells, names: list[str | None], guesses: Guesses
) -> None:
    """Refuse the first value that does not suit a type that was settled by then."""
    settled = {name: guesses.types[name] for name in guesses.settled_in}
    types = [None if n is None else schema.settled_type_of(n) or settled.get(n) for n in names]
    kinds = [
        kind_of(schema, n or "", t) if t else IGNORED for n, t in zip(names, types, strict=True)
    ]
    values = CellValues(rows, np.array(kinds, np.int8), schema.limits.edition)
    for cells in values.whole_numbers:
        # A number in a category of names, such as cities, is far more often a mistake.
        takes = [
            hint == "category"
            or name in schema.declared
            or name in (guesses if name in settled else schema).numbered
            for name, hint in zip(names, rows.types or [None] * len(names), strict=True)
        ]
        values.unsuited.append(cells[~np.array(takes)[rows.field[cells]]])
    if not values.unsuited:
        return
    cells = np.concatenate(values.unsuited)
    first_rows = np.array([guesses.settled_in.get(name or "", 0) for name in names])
    cells = cells[cells >= rows.starts[first_rows[rows.field[cells]]]]
    if not len(cells):
        return
    cell = int(cells.min())
    field, string, number = rows.field[cell], rows.string[cell], float(rows.number[cell])
    value = rows.strings[string] if string >= 0 else int(number) if number % 1 == 0 else number
    name, row = names[field], int(rows.starts.searchsorted(cell, side="right")) - 1
    if types[field] == "time" and isinstance(value, str):
        fault = "is not a time"
        if is_ambiguous(value):
            fault = "could have the day or the month first"
        reason = f"{quoted(value)} {fault}; write it as 2024-03-01T22:15:00+13:00, or in seconds"
        raise InvalidSample(f"{reason} since 1970", row, name)
    origin = "was declared" if name in schema.declared else "comes from its first values"
    raise InvalidSample(
        f"{quoted(value)} does not suit a feature of type '{types[field]}'; that type {origin},"
        " and the setting 'types' can change it",
        row,
        name,
    )
