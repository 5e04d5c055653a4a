"""Notes for the user about features that may not be learned as they meant.

A guessed type is reported at once. Whether a feature is an id or a code shows only over many
values, which may come one to a request, so `Newcomers` collects the first values of new features.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dogvane.errors import quoted
from dogvane.features.category import folded
from dogvane.features.registry import type_of_strings
from dogvane.features.schema import Growth, Schema
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType
from dogvane.samples.spellings import means_missing
from dogvane.samples.times import order_of

ROWS_JUDGED = 500
FEWEST_UNIQUE = 20
"""Fewer values may well all differ by chance."""
MOST_REPEATS = 10
"""An id may repeat so often in `ROWS_JUDGED` values, since some events are sent twice."""

_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid)$|[a-z](?:Id|ID)$")
_TIME_NAME = re.compile(
    r"(?:^|[\W_])(?i:date|day|time|timestamp|datetime|ts|at|created|updated)$|[a-z](?:At|Time)$"
)
_SPREADSHEET_DAY = re.compile(r"[34]\d{4}(?:[.,]\d+)?")
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d")
_COMPACT_OR_DAY = re.compile(f"{_COMPACT.pattern}|{_SPREADSHEET_DAY.pattern}")
_SINCE_1970 = re.compile(r"[12]\d{9}(?:\d{3})?")
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})(?:[ T,].{0,30})?",
    re.I,
)
_CODE_NAME = re.compile(r"(?:^|[\W_])(?:zip|(?:post|postal|zip)?code|mcc|sku|phone|version)$", re.I)
_LIST = re.compile(r"(?=.*\.\d)\[?\s*(?:(?:-?\d[\d.eE+-]*+|\.\.\.)(?:[,;|\s]++|]?$)){3,}")
_QUANTITY = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?")
_MOST_WATCHED = 256
_MOST_ROWS = 2000
"""A feature that is rarely there is given up after so many rows."""
_ENOUGH_VALUES = 200
"""A category of thousands of values seldom goes so long without repeating one."""
_MANY_VALUES = 100
"""A category with so many values among its first may name an entity, such as a customer."""
_LONGEST_KEPT = 100
_MOST_NAMED = 5
_TOKEN = re.compile(r"(?=.*\d)(?:\S{16,}|.*[0-9a-f]{8}.*)", re.I)
_COUNTER = re.compile(r"\D*(\d{1,30})")
_MANY_NAMES = 1000
_FEW_A_ROW = 8
"""More new names than this in a row are a vector, or a bag of words."""
_STEM = re.compile(r"\D*[._:/-](?=[^.]*\d)|\D*(?=\d)")
_GUESSES = {"time": "a time, by its hour and weekday", "text": "text, word by word"}


class Remark(NamedTuple):
    """What to say of a feature, without its name, so that features can share one note."""

    words: str
    option: str = ""
    """The option that mends it, if one does."""
    suffix: str = ""
    """What follows the feature's name in that option's value."""


@dataclass(slots=True)
class _Watched:
    kind: FeatureType
    rows: int = 0
    values: list[str] = field(default_factory=list)


class Newcomers:
    """Collects the first values of a model's new features, until each can be judged."""

    def __init__(self, growth: Growth, unwatched: Collection[str] = ()) -> None:
        kinds = [(name, kind) for name, kind in growth.fields if kind not in (None, "text")]
        kinds = [(name, kind) for name, kind in kinds if name not in unwatched]
        self.watched = {name: _Watched(kind) for name, kind in kinds[:_MOST_WATCHED] if kind}

    def observe(self, batch: Batch) -> list[str]:
        found, rows = {}, batch.features
        names = rows.fields if isinstance(rows, Cells) else rows.names or ()
        places = {name: at for at, name in enumerate(names) if name in self.watched}
        for name, one in list(self.watched.items()):
            values = _values_of(rows, places.get(name), ROWS_JUDGED - len(one.values))
            one.rows += len(batch)
            one.values += values or ()
            judged = values and (len(one.values) >= FEWEST_UNIQUE or one.kind == "time")
            said = found[name] = _judgement(name, one) if judged else None
            repeats = len(one.values) - len(set(one.values))
            in_doubt = one.kind == "category" and repeats <= max(MOST_REPEATS, len(one.values) / 2)
            cleared = judged and not (in_doubt and len(one.values) < ROWS_JUDGED)
            if said or cleared or values is None or one.rows >= _MOST_ROWS:
                del self.watched[name]
        return notes_of(found, _advice)


def guesses(growth: Growth, schema: Schema) -> list[str]:
    """Give notes on the new features that were guessed to be times or text."""
    notes = []
    for kind, learned_as in _GUESSES.items():
        if names := [n for n, found in growth.fields if found == kind != schema.type_of(n)]:
            notes.append(
                f"{_listed(names)}: guessed to be {learned_as}; for another type, change the"
                " setting 'types'"
            )
    return notes


def sprawl(growth: Growth, schema: Schema, batch: Batch) -> list[str]:
    """Give a note if names seem to hold ids, when this batch takes the model past 1,000 names."""
    rows, new = batch.features, {name for name, _ in growth.fields if name not in schema.index}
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
        own = [name for name, _ in growth.fields if name in new and name.startswith(stem)]
        if count > _MANY_NAMES / 2 and 0 < sum(uses.get(name, 0) for name in own) < 1.1 * len(own):
            return [
                f"{count:,} features have names such as {quoted(own[0])}, and new ones keep"
                " coming; nothing can be learned from a name that has an id in it: leave them"
                " out, or have them in one object and name that in the setting 'ignore'"
            ]
    return []


def notes_of(remarks: Mapping[str, Remark | None], flag: Callable[[str, str], str]) -> list[str]:
    """Give one note for each different remark. `flag(option, value)` spells a user's option."""
    alike: dict[Remark, list[str]] = {}
    for name, remark in remarks.items():
        if remark:
            alike.setdefault(remark, []).append(name)
    notes = []
    for (words, option, suffix), names in alike.items():
        flags = dict.fromkeys(flag(option, name + suffix) for name in names[:_MOST_NAMED] if option)
        advice = "; see " + " ".join(flags) if flags else ""
        notes.append(f"{_listed(names)}{': each' * (len(names) > 1)} {words}{advice}")
    return notes


def remark_on(
    name: str,
    kind: FeatureType,
    cells: list[str],
    fewest_unique: int = FEWEST_UNIQUE,
    *,
    in_table: bool = False,
) -> Remark | None:
    """Judge one feature by `cells`, its first values as they were written.

    Only `in_table`, as a column of a file, can a spreadsheet's day numbers be read as times.
    """
    if len(cells) < 3 or kind == "time":
        return None
    different = set(cells)
    whole = all(cell.isascii() and cell.isdigit() and len(cell) < 40 for cell in cells)
    numbers = [int(cell) for cell in cells] if whole else []
    repeats = MOST_REPEATS if len(cells) >= ROWS_JUDGED else 0
    unique = len(cells) >= fewest_unique and len(different) >= len(cells) - repeats
    if whole and _TIME_NAME.search(name) and all(map(_SINCE_1970.fullmatch, cells)):
        return Remark(f"looks like a time since 1970, but is learned as a {kind}", "type", "=time")
    in_digits = _COMPACT_OR_DAY if in_table else _COMPACT
    if _TIME_NAME.search(name) and all(map(in_digits.fullmatch, cells)):
        return Remark(f"looks like a date, but is learned as a {kind}", "type", "=time")
    if sum(bool(_DATE.fullmatch(cell)) for cell in cells) >= 0.9 * len(cells) or (
        _TIME_NAME.search(name)
        and (min(numbers) > 30_000 if whole else all(map(_SPREADSHEET_DAY.fullmatch, cells)))
    ):
        words = "looks like a date, which in this form says little about later rows"
        return Remark(f"{words}; write it as 2026-03-01T22:15, or leave it out", "ignore")
    if kind != "number" and _are_quoted_quantities(name, cells):
        return Remark(f"holds numbers as strings, and so is learned as a {kind}", "type", "=number")
    if kind != "number" and all(_LIST.fullmatch(cell[:100]) for cell in cells):
        words = "holds lists of numbers, but is learned as strings"
        return Remark(f"{words}; write each list in full and in brackets, as [0.5, 1.5, 2]")
    returning = len(cells) - len(different) > MOST_REPEATS and len(different) >= _MANY_VALUES
    if returning and (kind == "category" or (whole and _ID_NAME.search(name))):
        words = "has many values that keep coming back, so their history may say much"
        return Remark(words, "entities")
    if (
        (_ID_NAME.search(name) and len(different) > 0.9 * len(cells))
        or (unique and kind == "category")
        or (unique and whole and all(a < b for a, b in pairwise(numbers)))
    ):
        return Remark("looks like an id, from which nothing can be learned", "ignore")
    if kind == "number" and (_CODE_NAME.search(name) or (whole and _ID_NAME.search(name))):
        return Remark("looks like a code, but is learned as a quantity", "type", "=category")
    values = {folded(cell).strip(): cell for cell in cells}
    if kind == "category" and (pair := look_alikes(list(values.values()))):
        return Remark(f"has {quoted(pair[0])} and {quoted(pair[1])}, which are two categories")
    return None


def _are_quoted_quantities(name: str, cells: list[str]) -> bool:
    """Whole numbers may be codes or ids, unless they vary in length and seldom repeat."""
    cells = [cell for cell in cells if not means_missing(cell)]
    if not cells or not all(map(_QUANTITY.fullmatch, cells)):
        return False
    varied = len(set(map(len, cells))) > 1 and len(set(cells)) > 0.9 * len(cells)
    counting = all(a < b for a, b in pairwise(map(float, cells)))
    is_named_so = _ID_NAME.search(name) or _CODE_NAME.search(name)
    return any("." in cell for cell in cells) or (varied and not (counting or is_named_so))


def look_alikes(names: list[str]) -> tuple[str, str] | None:
    """The first two names that were probably meant to be one."""
    met: dict[str, str] = {}
    for name in names:
        key = folded(name).rstrip(".")
        if (other := met.setdefault(key, name)) != name:
            return other, name
    return None


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return ", ".join(map(quoted, names[:_MOST_NAMED])) + more


def _judgement(name: str, one: _Watched) -> Remark | None:
    values = one.values
    if one.kind == "time":
        words = (
            "has dates whose day or month may come first; one that could be either, such as"
            " 3/2/2026, gives no weekday, so write them as 2026-03-02"
        )
        return Remark(words) if any(order_of(v) and "." not in v[:3] for v in values) else None
    if one.kind == "category" and (kind := type_of_strings(values)) != "category":
        return Remark(
            f"is learned as a category, but its values look like {kind}", "type", f"={kind}"
        )
    counts = [int(found[1]) for found in map(_COUNTER.fullmatch, values) if found]
    counting = len(counts) == len(values) and all(a < b for a, b in pairwise(counts))
    plain = counting or one.kind == "number" or all(map(_TOKEN.fullmatch, values))
    return remark_on(name, one.kind, values, FEWEST_UNIQUE if plain else _ENOUGH_VALUES)


def _advice(option: str, value: str) -> str:
    if option != "type":
        return f"the setting '{option}'"
    name, _, kind = value.rpartition("=")
    return f"the setting 'types': {{{quoted(name)}: '{kind}'}}"


def _values_of(rows: Dense | Cells, place: int | None, most: int) -> list[str] | None:
    """Give a field's first values as strings, or None if one has a fraction: then it is no id."""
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
