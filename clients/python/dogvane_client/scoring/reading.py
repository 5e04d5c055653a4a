"""Reads one event as a model does: checks it against the schema, and finds each term's slot."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from dogvane_client.errors import invalid_sample
from dogvane_client.scoring import terms

LARGEST_VALUE = 1e30
LARGEST_EXACT = 2**53
LONGEST_LIST = 4096
LONGEST_NAME = 256
MOST_UNKNOWN = 20
LONGEST_SHOWN = 100

_POINT_ZERO = re.compile(r"(-?[0-9]+)\.0+")


class Field(NamedTuple):
    name: str
    type: str | None
    order: int
    slot: int | None = None
    scale: Mapping[str, float] | None = None
    hashed: bool = False


class Row:
    """One event's inputs. If several values fall in one slot, only the first counts."""

    def __init__(self, names: Iterable[str]) -> None:
        self.numbers: list[tuple[Field, float]] = []
        self.slots: dict[int, float] = {}
        self.unseen: dict[int, float] = {}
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
        # Once no name is left to give, the server cannot tell what it has seen.
        self._names_values = len(self._slots) < document["room"]
        self._words = terms.Words(document["characters"])
        self._fields = {
            one["name"]: Field(one["name"], one["type"], order, one["slot"], one["scale"])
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
            if self._is_new(field):
                row.unknown[field.name].append(field.name)
            kind = field.type or _type_of(given, times=not field.hashed)
            for value in given if isinstance(given, list) else [given]:
                if fault := self._add(row, field, kind, value):
                    raise invalid_sample(fault, number, field.name)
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
                field = Field(name, self._declared.get(name), order, slot, None, hashed)
                new += 1
            yield field

    def _is_new(self, field: Field) -> bool:
        """A model with starting weights for features that it has yet to meet expects any name."""
        return not (field.hashed or field.name in self._fields or self._document["starting_slots"])

    def _add(self, row: Row, field: Field, kind: str, value: Any) -> str | None:
        """Gives the reason, if the value is refused."""
        if not isinstance(value, str) and not abs(value) <= LARGEST_VALUE:
            return "a number must be finite and at most 1e30 in size"
        if kind == "number" and not isinstance(value, str):
            if field.hashed:
                self._put(row, terms.mixed(terms.seed_of(field.name)), value, always_hashed=True)
            else:
                row.numbers.append((field, float(value)))
            return None
        seed, declared = terms.seed_of(field.name), field.name in self._declared
        if isinstance(value, int) and abs(value) > LARGEST_EXACT:
            value = str(value)
        if kind == "category" and declared and not isinstance(value, str) and value == int(value):
            value = str(int(value))
        time = terms.time_of(value) if kind == "time" and (declared or type(value) is str) else None
        if time:
            for key in terms.time_keys(seed, *time):
                self._put(row, key)
        elif kind == "number" or not isinstance(value, str) or (kind == "time" and declared):
            return f"{value!r:.60} does not suit a feature of type '{kind}'"
        elif kind == "text":
            for key in self._words.keys(seed, value):
                self._put(row, key)
        else:
            self._add_value(row, field, seed, value)
        return None

    def _add_value(self, row: Row, field: Field, seed: int, value: str) -> None:
        key = terms.value_key(seed, value)
        if key not in self._slots and (whole := _POINT_ZERO.fullmatch(value)):
            value, key = whole[1], terms.value_key(seed, whole[1])
        if not self._put(row, key) and self._names_values and not self._is_new(field):
            shown = value[:LONGEST_SHOWN] + "…" * (len(value) > LONGEST_SHOWN)
            row.unknown[field.name].append(f"{field.name}={shown}")

    def _put(self, row: Row, key: int, value: float = 1.0, always_hashed: bool = False) -> bool:
        """Whether the key has a slot."""
        slot, buckets = self._slots.get(key), self._document["buckets"]
        if slot is None and buckets and (always_hashed or buckets["take_terms"]):
            slot = buckets["first_slot"] + ((key >> 1 & 0xFFFFFFFF) * buckets["count"] >> 32)
        if slot is None:
            row.unseen.setdefault(key, value)
        else:
            row.slots.setdefault(slot, value)
        return slot is not None


def _type_of(value: object, times: bool) -> str:
    if isinstance(value, list):
        return "category"
    if not isinstance(value, str):
        return "number"
    if times and terms.time_of(value):
        return "time"
    return "text" if terms.is_text(value) else "category"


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
