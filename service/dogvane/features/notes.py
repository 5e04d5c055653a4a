"""What to tell a sender of samples about features that are new to the model.

A guessed type is told at once. Whether a feature is an id or a code shows only over many values,
which may come one to a request, so the first are kept until they have shown it.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from dogvane.errors import quoted
from dogvane.features.known import Growth, Known
from dogvane.features.registry import type_of_strings
from dogvane.features.remarks import FEWEST_UNIQUE, MOST_REPEATS, ROWS_JUDGED, remarks
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType

_MOST_WATCHED = 256
_MOST_ROWS = 2000
"""A feature that is rarely there is given up after so many rows."""
_ENOUGH_VALUES = 200
"""A category of thousands of values seldom goes so long without repeating one."""
_LONGEST_KEPT = 100
_MOST_NAMED = 5
_TOKEN = re.compile(r"(?=.*\d)(?:\S{16,}|.*[0-9a-f]{8}.*)", re.I)
_COUNTER = re.compile(r"\D*(\d{1,30})")
_MANY_NAMES = 1000
_FEW_A_ROW = 8
"""More new names than this in a row are a vector, or a bag of words."""
_STEM = re.compile(r"\D*[._:/-](?=[^.]*\d)|\D*(?=\d)")
_GUESSES = {"time": "a time, by its hour and weekday", "text": "text, word by word"}


@dataclass(slots=True)
class _Watched:
    kind: FeatureType
    rows: int = 0
    values: list[str] = field(default_factory=list)


class Newcomers:
    """Some new features of one model, until each has been judged."""

    def __init__(self, growth: Growth) -> None:
        kinds = [(name, kind) for name, kind in growth.fields if kind in ("number", "category")]
        self.watched = {name: _Watched(kind) for name, kind in kinds[:_MOST_WATCHED] if kind}

    def observe(self, batch: Batch) -> list[str]:
        notes, rows = [], batch.features
        names = rows.fields if isinstance(rows, Cells) else rows.names or ()
        places = {name: at for at, name in enumerate(names) if name in self.watched}
        for name, one in list(self.watched.items()):
            values = _values_of(rows, places.get(name), ROWS_JUDGED - len(one.values))
            one.rows += len(batch)
            one.values += values or ()
            judged = values and len(one.values) >= FEWEST_UNIQUE
            said = _judgement(name, one) if judged else []
            notes += said
            repeats = len(one.values) - len(set(one.values))
            in_doubt = one.kind == "category" and repeats <= MOST_REPEATS
            cleared = judged and not (in_doubt and len(one.values) < ROWS_JUDGED)
            if said or cleared or values is None or one.rows >= _MOST_ROWS:
                del self.watched[name]
        return notes


def guesses(growth: Growth, schema: Known) -> list[str]:
    """Of the types that a sender might not expect."""
    notes = []
    for kind, learned_as in _GUESSES.items():
        names = [n for n, found in growth.fields if found == kind and n not in schema.declared]
        if names:
            listed = ", ".join(map(quoted, names[:_MOST_NAMED]))
            more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
            notes.append(
                f"{listed}{more}: guessed to be {learned_as}; for another type, create the model"
                " with the setting 'types'"
            )
    return notes


def sprawl(growth: Growth, schema: Known, batch: Batch) -> list[str]:
    """Of names that have ids in them. It is told by the one batch that takes them past a mark."""
    rows, new = batch.features, {name for name, _ in growth.fields}
    if not len(schema.names) < _MANY_NAMES <= len(schema.names) + len(new):
        return []
    if len(new) > _FEW_A_ROW * len(batch):
        return []
    stems = Counter(found[0] for found in map(_STEM.match, [*schema.names, *new]) if found)
    uses: dict[str | int, int]
    if isinstance(rows, Cells):
        uses = dict(zip(rows.fields, np.bincount(rows.field).tolist(), strict=False))
    else:
        uses = dict.fromkeys(rows.names or (), len(batch))
    for stem, count in stems.most_common(1):
        own = [name for name, _ in growth.fields if name.startswith(stem)]
        if count > _MANY_NAMES / 2 and 0 < sum(uses.get(name, 0) for name in own) < 1.1 * len(own):
            return [
                f"{count:,} features have names such as {quoted(own[0])}, and new ones keep"
                " coming; nothing can be learned from a name that has an id in it: leave them"
                " out, or have them in one object and name that in the setting 'ignore'"
            ]
    return []


def _judgement(name: str, one: _Watched) -> list[str]:
    values = one.values
    if one.kind == "category" and (kind := type_of_strings(values)) != "category":
        return [
            f"{quoted(name)} is a category, by its first value or by 'types', but its values look"
            f" like {kind}; to learn them so, create the model with {kind} in the setting 'types'"
        ]
    counts = [int(found[1]) for found in map(_COUNTER.fullmatch, values) if found]
    counting = len(counts) == len(values) and all(a < b for a, b in pairwise(counts))
    plain = counting or one.kind == "number" or all(map(_TOKEN.fullmatch, values))
    return list(
        remarks(name, one.kind, values, _advice, FEWEST_UNIQUE if plain else _ENOUGH_VALUES)
    )


def _advice(option: str, _: str) -> str:
    return f"the setting '{'types' if option == 'type' else option}'"


def _values_of(rows: Dense | Cells, place: int | None, most: int) -> list[str] | None:
    """As they are spelled. None if one has a fraction, which no id or code has."""
    if place is None:
        return []
    strings: list[str] = []
    if isinstance(rows, Dense):
        numbers = rows.values[:_MOST_ROWS, place]
    else:
        fields = rows.field[: rows.starts[min(_MOST_ROWS, len(rows.widths))]]
        cells = np.flatnonzero(fields == place)[:most]
        spelled = rows.string[cells]
        strings = [rows.strings[at][:_LONGEST_KEPT] for at in spelled[spelled >= 0].tolist()]
        numbers = rows.number[cells[spelled < 0]]
    numbers = numbers[numbers == numbers][:most]
    if (numbers != np.floor(numbers)).any():
        return None
    return strings + [str(int(number)) for number in numbers.tolist()]
