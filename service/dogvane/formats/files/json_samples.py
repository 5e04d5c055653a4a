"""Reads JSON samples and nested events. Their values mean what they would mean over HTTP."""

import json
from collections import Counter, defaultdict
from collections.abc import Generator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.features.registry import type_in_column, type_of_column
from dogvane.features.schema_state import is_within
from dogvane.formats.files.chunks import Chunk, Table, strings_of
from dogvane.formats.files.json_objects import groups_of
from dogvane.formats.files.names import name_key, respelled
from dogvane.formats.files.nested_cells import DECODER
from dogvane.formats.files.options import InvalidLine, by_lines
from dogvane.formats.files.roles import Roles
from dogvane.formats.files.source import Source
from dogvane.formats.files.task import Task
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType
from dogvane.samples.nested import flattened
from dogvane.samples.rows import as_cells
from dogvane.samples.sample import Sample
from dogvane.samples.spellings import has_fraction, number_in
from dogvane.samples.times import order_of
from dogvane.samples.values import label_fault

_CHUNK_CHARACTERS = 2**19
Types = dict[str, FeatureType]
_WORDS = ("category", "text", "time")
_SORTS = ("unquoted", "fraction", "quoted", "number", None, *_WORDS)
"""A value is a number, a number in quotes, or a string of the type that `type_in_column` gives."""
_TIME = 2
"""The place of the column of times."""


class JsonSamples(Table):
    """A table whose chunks carry samples. Its columns are the label, the id and the times.

    Features with dates such as 3/2/2026 are columns too, since only a column shows their order.
    `wrapped` objects have their features under `features`; others have them beside the label.
    """

    def __init__(self, source: Source, task: Task, wrapped: bool) -> None:
        self._source, self._task, self._wrapped = source, task, wrapped
        self._options = options = task.options
        self._label = options.label or "label"
        self._weight = options.weight or ("weight" if wrapped else None)
        given = [self._label, options.id, options.time, options.label_time]
        self.names = [name or "" for name in given]
        label, id_, time, label_time = (place if name else None for place, name in enumerate(given))
        self.roles = Roles(
            label=label if task.labelled else None, id=id_, time=time, label_time=label_time
        )
        has_default = task.schema.settings.default_label is not None
        self._may_lack_label = options.may_lack_labels or has_default
        self._keys = {"features", "id", "time", "label_time", self._weight, *given, *options.ignore}
        typed = [name for given in options.ignore for name in (given, *given.split(","))]
        self._ignored = set(map(name_key, typed))
        self._parents = task.parents
        head = next(groups_of(source, DECODER, _CHUNK_CHARACTERS // 8))
        first, _ = head[0]
        roles = [n for n in given[_TIME:] if n not in first] if wrapped else [*given, self._weight]
        self._roles = {name_key(name): name for name in roles if name is not None}
        self._role_of = lru_cache(4096)(self._find_role)
        self._known = {name_key(name): name for name in task.known_names}
        self._dates: list[str] = []
        # These rows also show whether the time is among the features.
        rows = [self._row(*record)[0].features for record in head]
        values = (pair for row in rows if isinstance(row, dict) for pair in row.items())
        self._dates = sorted({name for name, v in values if isinstance(v, str) and order_of(v)})
        self.roles.features.update(enumerate(self._dates, len(given)))
        self.stored = dict.fromkeys(range(len(given), len(given) + len(self._dates)), "string")

    def chunks(self, unread: frozenset[int]) -> Generator[Chunk, None, None]:
        for group in groups_of(self._source, DECODER, _CHUNK_CHARACTERS):
            samples, cells = zip(*(self._row(*record) for record in group), strict=True)
            columns = list(map(strings_of, zip(*cells, strict=True)))
            yield Chunk(columns, np.array([line for _, line in group]), list(samples))

    def _row(self, record: dict[str, Any], line: int) -> tuple[Sample, list[str]]:
        features, missing = self._features(record, line), self._options.missing
        roles = record if self._wrapped else {}
        if isinstance(features, dict):
            with by_lines([line]):
                features, among = self._sorted_out(features)
            roles = among | roles
        elif missing and isinstance(features, list):
            features = [None if value in missing else value for value in features]
        if self._task.labelled and (label := roles.get(self._label)) not in (None, ""):
            if fault := label_fault(label):
                raise InvalidLine(fault, line, self._label)
        elif self._task.labelled and not (
            self._wrapped or self._label in roles or self._may_lack_label
        ):
            raise InvalidLine(
                f"there is no key {quoted(self._label)} for the label; name it with"
                f" {self._options.flag('label', 'KEY')}",
                line,
            )
        cells = [roles.get(name) if name else None for name in self.names]
        for name in self._dates:
            is_string = isinstance(features, dict) and isinstance(features.get(name), str)
            cells.append(features.pop(name) if is_string else None)
        return Sample(features, 0, roles.get(self._weight or "", 1.0)), list(map(_as_cell, cells))

    def _features(self, record: dict[str, Any], line: int) -> Any:
        if not self._wrapped:
            return record
        if self._task.labelled and not self._keys.issuperset(record):
            key = next(key for key in record if key not in self._keys)
            raise InvalidLine(
                f"the key {quoted(key)} is unknown; move it into 'features', or pass"
                f" {self._options.flag('ignore', key)} or {self._options.flag('label', key)}",
                line,
            )
        if "features" not in record:
            raise InvalidLine("the key 'features' is missing", line)
        return record["features"]

    def _sorted_out(self, given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """An object's flat features, under the model's spellings, and its values with a role."""
        if self._ignored:
            kept = (k for k in given if self._role_of(k) != "" or name_key(k) in self._parents)
            given = {key: given[key] for key in kept}
        features, roles = flattened(given), {}
        if self._roles or self._ignored:
            for name in [name for name in features if self._role_of(name) is not None]:
                if role := self._role_of(name):
                    roles[role] = features[name]
                if role == self._options.time and self.roles.time_name is None:
                    self.roles.time_name = self._known.get(name_key(name), name)
                    if not self._is_ignored(name, is_time=True):
                        self.roles.features[_TIME] = self.roles.time_name
                del features[name]
        if missing := self._options.missing:
            features = {k: None if v in missing else v for k, v in features.items()}
        if self._known and not features.keys() <= self._task.schema.index.keys():
            known = {self._known.get(name_key(name), "") for name in features} - {""}
            known |= features.keys() & self._task.schema.index.keys()
            features = dict(zip(respelled(list(features), known), features.values(), strict=True))
        return features, roles

    def _find_role(self, name: str) -> str | None:
        """The option's spelling if a name has a role, "" if it is ignored, and else None."""
        return self._roles.get(name_key(name), "" if self._is_ignored(name) else None)

    def _is_ignored(self, name: str, is_time: bool = False) -> bool:
        parts = name.split(".") if self._ignored else []
        for parent in (".".join(parts[: depth + 1]) for depth in range(min(len(parts), 64))):
            if name_key(parent) in self._ignored:
                self.roles.ignored += [parent] * (parent not in self.roles.ignored)
                own = self._known.get(name_key(name), name)
                if is_kept := self._task.feeds_history(own, is_time):
                    self.roles.ignored += [own] * (not is_within(own, self.roles.ignored))
                return not is_kept
        return False


def _sort_of(string: str) -> str | None:
    kind = type_in_column(string)
    if kind == "category" and number_in(string) is not None:
        return "fraction" if has_fraction(string) else "quoted"
    return kind


def _as_cell(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return text.encode(errors="replace").decode()


class SampleTypes:
    """Decides the type of each feature of samples, by all of its values in the file."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.counts: dict[str, Counter[str | None]] = defaultdict(Counter)
        """For each feature, how many of its values are of each of `_SORTS`."""
        self._guessed = task.schema.copy()
        """What a model would make of the samples by itself."""
        self._first_strings: dict[str, tuple[int, str]] = {}

    def take(self, features: Dense | Cells, lines: NDArray[np.int64]) -> None:
        if growth := self._guessed.check(Batch(features), lenient=True):
            self._guessed.extend(growth)
        rows, schema = as_cells(features), self._task.schema
        of_strings = np.array([*map(_SORTS.index, map(_sort_of, rows.strings)), 0])
        cells = np.flatnonzero(~np.isnan(rows.number) | (rows.string >= 0))
        sorts = np.where(np.isnan(rows.number), of_strings[rows.string], 0)[cells]
        pairs = rows.field[cells].astype(np.int64) * len(_SORTS) + sorts
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        for first, count in sorted(zip(firsts.tolist(), counts.tolist(), strict=True)):
            cell, field = cells[first], rows.field[cells[first]]
            name = self._name(rows.fields[field])
            # A model hashes the features beyond its limit.
            full = len(self.counts) >= schema.limits.max_features
            if (full and name not in self.counts) or schema.ignores(name):
                continue
            sort = (rows.types and rows.types[field]) or _SORTS[sorts[first]]
            self.counts[name][sort] += count
            if sort in _WORDS and name not in self._first_strings:
                row = np.searchsorted(rows.starts, cell, side="right") - 1
                self._first_strings[name] = int(lines[row]), rows.strings[rows.string[cell]][:100]

    def settle(self) -> tuple[Types, Types]:
        """Each feature's type, and the types that a model would not guess by itself."""
        types: Types = {}
        declare: Types = {}
        for name, counts in self.counts.items():
            kind = self._task.schema.settled_type_of(name)
            if kind is None:
                numbers, words = counts["unquoted"], sum(counts[sort] for sort in _WORDS)
                if words and numbers >= counts.total() / 2:
                    raise self._stray(name)
                strings = counts + Counter(category=counts["quoted"] + counts["fraction"])
                is_number = (numbers or counts["fraction"]) and not words
                kind = "number" if is_number else type_of_column(strings)
                # A declared time would refuse its odd strings.
                in_doubt = len(counts) > 1 or counts["number"]
                if in_doubt and kind not in ("time", self._guessed.settled_type_of(name)):
                    declare[name] = kind
            types[name] = kind
        return types, declare

    def _stray(self, name: str) -> InvalidLine:
        (line, string), flag = self._first_strings[name], self._task.options.flag
        return InvalidLine(
            f"{quoted(string)} is a string, though {self.counts[name]['unquoted']:,} values of the"
            f" feature are numbers; mend it, or pass {flag('missing', string)} if it marks"
            f" a missing value, or {flag('type', f'{name}=category')}",
            line,
            name,
        )

    def _name(self, field: str | int) -> str:
        if isinstance(field, str):
            return field
        names = self._task.schema.names
        return names[field] if field < len(names) else f"x{field}"
