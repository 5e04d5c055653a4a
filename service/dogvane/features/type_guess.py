"""Guesses the types of undeclared features from their values, in the order of the rows.

One odd value must not fix a type. So a feature has the type of its latest value, tentatively, until
two values have had the same type. A word for "missing" does not count. In a file, each value counts
as having the type of its whole column. In models of edition 2, the first value settles the type.
"""

from dataclasses import dataclass, field

import numpy as np

from dogvane.features.cell_values import of_each_string, own_type
from dogvane.features.schema_state import SchemaState
from dogvane.samples.batch import Cells, FeatureType
from dogvane.samples.layout import first_places
from dogvane.samples.spellings import means_missing, number_in


@dataclass
class Guesses:
    types: dict[str, FeatureType] = field(default_factory=dict)
    """The type after the last row, of each unsettled feature that had a value."""
    tentative: dict[str, list[FeatureType]] = field(default_factory=dict)
    numbered: set[str] = field(default_factory=set)
    settled_in: dict[str, int] = field(default_factory=dict)
    """The row that settled each type."""
    retyping_rows: set[int] = field(default_factory=set)
    """The rows from which on a feature is read in another way than in the rows before."""


def guess_types(schema: SchemaState, rows: Cells, names: list[str | None]) -> Guesses:
    """`names` has each field's feature, or None. A name and a position may be one feature."""
    guesses, edition = Guesses(), schema.limits.edition
    open_names: dict[str, int] = {}
    of_field = [
        -1
        if name is None or schema.settled_type_of(name)
        else open_names.setdefault(name, len(open_names))
        for name in names
    ]
    if not open_names:
        return guesses
    listed, feature = list(open_names), np.array(of_field, np.int32).take(rows.field)
    hints, has_number = rows.types or (None,) * len(names), rows.number == rows.number
    counts = (feature >= 0) & (has_number | (rows.string >= 0))
    first_word = np.full(len(listed), len(rows.field))
    if edition > 2:
        typed = np.array([hint not in (None, "number", "time") for hint in hints])
        words = np.flatnonzero(counts & ~has_number & ~typed.take(rows.field))
        counts[words] = ~of_each_string(rows, words, means_missing).astype(np.bool_)
        words = words[~counts[words]]
        np.minimum.at(first_word, feature[words], words)
    cells = np.flatnonzero(counts)
    next_cell = np.zeros(len(listed), np.int64)
    # Each round takes one more value of every feature. There are only four types, so it soon ends.
    while len(cells):
        firsts = cells[first_places(feature[cells])]
        rows_of_firsts = rows.starts.searchsorted(firsts, side="right") - 1
        for cell, row in zip(firsts.tolist(), rows_of_firsts.tolist(), strict=True):
            name = listed[at := feature.item(cell)]
            seen = guesses.tentative.pop(name, None) or schema.tentative.get(name, [])
            kind = hints[rows.field.item(cell)] or _type_of(rows, cell, seen, edition)
            guesses.types[name] = kind
            if kind == "category" and _is_whole(rows, cell):
                guesses.numbered.add(name)
            else:
                guesses.numbered.discard(name)
            # A word for "missing" that came before any type must not be read as a category.
            if kind != seen[-1] if seen else first_word[at] < cell:
                guesses.retyping_rows.add(row)
            if kind in seen or edition <= 2:
                guesses.settled_in[name], next_cell[at] = row, len(rows.field)
            else:
                guesses.tentative[name], next_cell[at] = [*seen, kind], rows.starts[row + 1]
        cells = cells[cells >= next_cell[feature[cells]]]
    return guesses


def _type_of(rows: Cells, cell: int, seen: list[FeatureType], edition: int) -> FeatureType:
    string = rows.string.item(cell)
    if seen[-1:] == ["number"] and string >= 0 and number_in(rows.strings[string]) is not None:
        return "number"
    return own_type(rows, cell, edition if edition > 2 else rows.version) or "category"


def _is_whole(rows: Cells, cell: int) -> bool:
    string = rows.string.item(cell)
    number = rows.number.item(cell) if string < 0 else number_in(rows.strings[string])
    return number is not None and number % 1 == 0
