"""Reads one event as a model does: checks it against the schema, and finds each term's slot."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from dogvane_client.errors import invalid_sample
from dogvane_client.scoring import spellings, terms

LARGEST_EXACT = 2**53
LONGEST_LIST = 4096
LONGEST_NAME = 256
MOST_UNKNOWN = 20
LONGEST_SHOWN = 100

_DIGIT = re.compile("[0-9]")
_POINT_ZERO = re.compile(r"(-?[0-9]+)\.0+")


class Field(NamedTuple):
    name: str
    type: str | None
    order: int
    slot: int | None = None
    scale: Mapping[str, float] | None = None
    hashed: bool = False
    """Whether the schema has no room for it."""
    tentative: bool = False
    numbered: bool = False
    hashes: bool = False
    """Whether its new terms go to the buckets."""


class Row:
    """One event's inputs. If several values fall in one slot, only the first counts."""

    def __init__(self, names: Iterable[str]) -> None:
        self.numbers: list[tuple[Field, float]] = []
        self.slots: dict[int, float] = {}
        self.unseen: dict[int, float] = {}
        self.present: dict[int | None, int] = {}
        """For the slot of each feature that gave an input, how many of its terms are unseen."""
        self.unknown: dict[str, list[str]] = {name: [] for name in names}

    def listed_unknown(self) -> list[str]:
        found = dict.fromkeys(shown for listed in self.unknown.values() for shown in listed)
        return list(found)[:MOST_UNKNOWN]


class Reader:
    def __init__(self, document: Mapping[str, Any]) -> None:
        self._document = document
        self._declared = document["declared"]
        self._ignored = set(document["ignore"])
        self._slots = {int(key, 16): slot for key, slot in document["terms"].items()}
        self._newer = document["format"] > 1
        self._forgiving = document.get("forgiving", False)
        self._full_groups = set(document.get("full_groups", ()))
        # Once no name is left to give, the server cannot tell what it has seen.
        self._names_values = self._newer or len(self._slots) < document["room"]
        self._words = terms.Words(document["characters"])
        self._fields = {
            one["name"]: Field(
                order=order, **{key: one[key] for key in Field._fields if key in one}
            )
            for order, one in enumerate(document["features"])
        }

    def read(self, features: Any, number: int) -> Row:
        """`number` is the row's place in the caller's input."""
        listed = isinstance(features, list)
        values = self._named(features, number) if listed else flattened(features, number)
        row = Row(values)
        for field in sorted(self._fields_of(values), key=lambda field: field.order):
            given = values[field.name]
            if given is None:
                continue
            kind = field.type or self._type_of(given, field)
            if kind is None:
                continue
            if self._is_new(field):
                row.unknown[field.name].append(field.name)
            for value in given if isinstance(given, list) else [given]:
                if not isinstance(value, str) and not abs(value) <= spellings.LARGEST_VALUE:
                    reason = "a number must be finite and at most 1e30 in size"
                    raise invalid_sample(reason, number, field.name)
                if not self._add(row, field, kind, value) and not field.tentative:
                    reason = f"{value!r:.60} does not suit a feature of type '{kind}'"
                    raise invalid_sample(reason, number, field.name)
        return row

    def _named(self, values: list[Any], number: int) -> dict[str, Any]:
        width = self._document["width"]
        if not values or width not in (None, len(values)):
            reason = f"it has {len(values)} features, but this model's lists have {width or 'some'}"
            raise invalid_sample(reason, number)
        names = list(self._fields)[: len(values)]
        for position in range(len(names), len(values)):
            name = f"x{position}"
            while name in self._fields:
                name += "_"
            names.append(name)
        for name, value in zip(names, values, strict=True):
            if isinstance(value, dict | list):
                raise invalid_sample("a list of features cannot be nested", number, name)
        return dict(zip(names, values, strict=True))

    def _fields_of(self, values: Mapping[str, object]) -> Iterator[Field]:
        """New features come after the known ones; past the schema's room they are hashed."""
        starting, new = self._document["starting_slots"], 0
        for name in values:
            if self._ignored and is_ignored(name, self._ignored):
                continue
            if (field := self._fields.get(name)) is None:
                slot = starting[new] if new < len(starting) else None
                order, hashed = len(self._fields) + new, new >= self._document["room"]
                if self._newer:
                    hashed = not self._has_room_for(name)
                hashes = hashed and self._document.get("crowd_hashes", False)
                field = Field(
                    name, self._declared.get(name), order, slot, None, hashed, hashes=hashes
                )
                new += 1
            yield field

    def _has_room_for(self, name: str) -> bool:
        parent = ""
        for part in name.split(".") if name not in self._declared else ():
            if f"{parent or len(part)}{'#' if _DIGIT.search(part) else 'a'}" in self._full_groups:
                return False
            parent += part + "."
        return bool(self._document["room"])

    def _is_new(self, field: Field) -> bool:
        """A model with starting weights for features that it has yet to meet expects any name."""
        return not (field.hashed or field.name in self._fields or self._document["starting_slots"])

    def _type_of(self, value: object, field: Field) -> str | None:
        """Give the type of a value whose feature has none, or None if it is missing."""
        if not isinstance(value, str):
            is_id = isinstance(value, int) and abs(value) > LARGEST_EXACT and not field.hashed
            return "category" if isinstance(value, list) or (is_id and self._newer) else "number"
        if self._newer and spellings.means_missing(value):
            return None
        if self._newer and not field.hashed:
            if spellings.has_fraction(value):
                return "number"
            if (":" in value or "T" in value) and spellings.duration_seconds(value) is not None:
                return "number"
            if spellings.text_clock(value, plainly=True):
                return "time"
        elif not field.hashed and spellings.iso_clock(value):
            return "time"
        return "text" if terms.is_text(value) else "category"

    def _add(self, row: Row, field: Field, kind: str, value: str | float) -> bool:
        """Add one value's inputs to the row. Give False if it does not suit the type."""
        if kind == "number":
            return self._add_number(row, field, value)
        seed, declared = terms.seed_of(field.name), field.name in self._declared
        if isinstance(value, int) and abs(value) > LARGEST_EXACT:
            value = value if kind == "time" and declared else str(value)
        lax = field.numbered or field.tentative or (kind == "time" and self._forgiving)
        if not isinstance(value, str) and not (declared or lax):
            return False
        if kind == "time":
            return self._add_time(row, field, seed, value)
        if not isinstance(value, str):
            if kind == "text" or value % 1:
                return False
            value = str(int(value))
        if kind == "category":
            self._add_value(row, field, seed, value)
        else:
            for key in self._words.keys(seed, value):
                self._put(row, field, key)
        return True

    def _add_number(self, row: Row, field: Field, value: str | float) -> bool:
        if isinstance(value, str):
            if not self._forgiving or (number := spellings.number_in(value)) is None:
                return self._forgiving and spellings.means_missing(value)
            value = number
        if field.hashed:
            self._put(
                row, field._replace(hashes=True), terms.mixed(terms.seed_of(field.name)), value
            )
        elif not row.numbers or row.numbers[-1][0] is not field:
            row.numbers.append((field, float(value)))
            row.present[field.slot] = 0
        return True

    def _add_time(self, row: Row, field: Field, seed: int, value: str | float) -> bool:
        declared = field.name in self._declared
        any_spelling = self._newer or (declared and self._forgiving)
        if not isinstance(value, str):
            clock = spellings.number_clock(value, self._newer)
        else:
            clock = spellings.text_clock(value) if any_spelling else spellings.iso_clock(value)
            if self._newer and not (clock or declared):
                clock = spellings.text_clock(value, plainly=True)
        if clock and clock != (None, None):
            for key in terms.time_keys(seed, *clock):
                self._put(row, field, key)
        elif not isinstance(value, str):
            return False
        elif not (any_spelling and spellings.means_missing(value)):
            if declared:
                return False
            self._add_value(row, field, seed, value)
        return True

    def _add_value(self, row: Row, field: Field, seed: int, value: str) -> None:
        shown, folds = value, self._newer
        if folds:
            value = self._words.folded_value(value)
            shown = shown.strip(terms.SPACES if shown.isascii() else None)
        key = terms.value_key(seed, value)
        if (folds or key not in self._slots) and (whole := _POINT_ZERO.fullmatch(value)):
            shown, key = whole[1] if shown.isascii() else shown, terms.value_key(seed, whole[1])
        listed = self._names_values and not (field.hashes or self._is_new(field))
        if not self._put(row, field, key) and listed:
            shown = shown[:LONGEST_SHOWN] + "…" * (len(shown) > LONGEST_SHOWN)
            row.unknown[field.name].append(f"{field.name}={shown}")

    def _put(self, row: Row, field: Field, key: int, value: float = 1.0) -> bool:
        """Add a term, and give whether it has a slot."""
        slot, buckets = self._slots.get(key), self._document["buckets"]
        if slot is None and buckets and (field.hashes or buckets["take_terms"]):
            slot = buckets["first_slot"] + ((key >> 1 & 0xFFFFFFFF) * buckets["count"] >> 32)
        into, at = (row.unseen, key) if slot is None else (row.slots, slot)
        if at not in into:
            into[at] = value
            row.present[field.slot] = row.present.get(field.slot, 0) + (slot is None)
        return slot is not None


def flattened(features: Mapping[str, Any], row: int) -> dict[str, Any]:
    """Each dotted name's value, or the strings of its set. Names and strings are sorted."""
    flat: dict[str, Any] = {}

    def put(name: str, value: object) -> None:
        if name in flat:
            raise invalid_sample("two values have this name", row, name)
        if len(name) > LONGEST_NAME:
            raise invalid_sample(f"a name is longer than {LONGEST_NAME} characters", row, name)
        flat[name] = value

    def walk(name: str, value: object) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                walk(f"{name}.{key}", item)
        elif not isinstance(value, list):
            put(name, value)
        elif len(value) > LONGEST_LIST:
            raise invalid_sample(f"a list may have at most {LONGEST_LIST} items", row, name)
        else:
            for at, item in enumerate(value):
                if not isinstance(item, str | None):
                    walk(f"{name}.{at}", item)
            if members := {item for item in value if isinstance(item, str)}:
                put(name, sorted(members))

    for name, value in features.items():
        walk(name, value)
    return dict(sorted(flat.items()))


def is_ignored(name: str, ignored: set[str]) -> bool:
    """To ignore a name is to ignore all that is nested under it."""
    while name not in ignored:
        name, dot, _ = name.rpartition(".")
        if not dot:
            return False
    return True
