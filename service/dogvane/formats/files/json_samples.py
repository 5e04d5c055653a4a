"""Reads JSON samples and nested events. Their values mean what they would mean over HTTP."""

import json
from collections import Counter, defaultdict
from collections.abc import Generator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.features.registry import type_of_column, type_of_string
from dogvane.formats.files.chunks import Chunk, Stored, strings_of
from dogvane.formats.files.json_objects import in_groups, objects
from dogvane.formats.files.names import name_key, respelled
from dogvane.formats.files.nested_cells import without_nan
from dogvane.formats.files.options import InvalidLine, by_lines
from dogvane.formats.files.roles import Roles
from dogvane.formats.files.source import Source
from dogvane.formats.files.task import Task
from dogvane.samples.batch import Batch, Cells, Dense, FeatureType
from dogvane.samples.nested import flattened
from dogvane.samples.rows import as_cells
from dogvane.samples.sample import Sample
from dogvane.samples.spellings import means_missing, number_in
from dogvane.samples.values import label_fault

_CHUNK_CHARACTERS = 2**19
Types = dict[str, FeatureType]

_DECODER = json.JSONDecoder(parse_constant=without_nan)
_TIME = 2
"""The place of the column of times."""


class JsonSamples:
    """A `Table` whose chunks carry samples. Its columns are only the label, the id and the times.

    `wrapped` objects have their features under `features`; others have them beside the label.
    """

    form = "JSON"
    writes_points = has_header = True
    header_line = 0

    def __init__(self, source: Source, task: Task, wrapped: bool) -> None:
        self._source, self._task, self._wrapped = source, task, wrapped
        self._options = options = task.options
        self._label = options.label or "label"
        self._weight = options.weight or ("weight" if wrapped else None)
        given = [self._label, options.id, options.time, options.label_time]
        self.names = [name or "" for name in given]
        self.stored: dict[int, Stored] = {}
        self.notes: list[str] = []
        label, id_, time, label_time = (place if name else None for place, name in enumerate(given))
        self.roles = Roles(
            label=label if task.labelled else None, id=id_, time=time, label_time=label_time
        )
        has_default = task.schema.settings.default_label is not None
        self._may_lack_label = options.may_lack_labels or has_default
        self._keys = {"features", "id", "time", "label_time", self._weight, *given, *options.ignore}
        typed = [name for given in options.ignore for name in (given, *given.split(","))]
        self._ignored = set(map(name_key, typed))
        with source.text() as text:
            first, line, _ = next(objects(text, _DECODER))
        roles = [n for n in given[_TIME:] if n not in first] if wrapped else [*given, self._weight]
        self._roles = {name_key(name): name for name in roles if name is not None}
        self._role_of = lru_cache(4096)(self._find_role)
        self._known = {name_key(name): name for name in task.known_names}
        self._row(first, line)  # This finds out whether the time is among the features.

    def chunks(self, unread: frozenset[int]) -> Generator[Chunk, None, None]:
        with self._source.text() as text:
            rows = ((self._row(one, line), size) for one, line, size in objects(text, _DECODER))
            for group in in_groups(rows, _CHUNK_CHARACTERS):
                samples, cells, lines = zip(*group, strict=True)
                columns = list(map(strings_of, zip(*cells, strict=True)))
                yield Chunk(columns, np.array(lines, np.int64), list(samples))

    def _row(self, record: dict[str, Any], line: int) -> tuple[Sample, list[str], int]:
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
        sample = Sample(features, 0, roles.get(self._weight or "", 1.0))
        return sample, [_as_cell(roles.get(name)) if name else "" for name in self.names], line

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
            given = {key: value for key, value in given.items() if self._role_of(key) != ""}
        features, roles = flattened(given), {}
        if self._roles or self._ignored:
            for name in [name for name in features if self._role_of(name) is not None]:
                if role := self._role_of(name):
                    roles[role] = features[name]
                if role == self._options.time and not self._is_ignored(name):
                    self.roles.features.setdefault(_TIME, self._known.get(name_key(name), name))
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

    def _is_ignored(self, name: str) -> bool:
        parts = name.split(".") if self._ignored else []
        for parent in (".".join(parts[: depth + 1]) for depth in range(min(len(parts), 64))):
            if name_key(parent) in self._ignored:
                self.roles.ignored += [parent] * (parent not in self.roles.ignored)
                return not self._task.schema.feeds_history(name)
        return False


def _as_cell(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return text.encode(errors="replace").decode()


class SampleTypes:
    """Decides the type of each feature of samples, by all of its values in the file."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.counts: dict[str, Counter[FeatureType]] = defaultdict(Counter)
        """For each feature, how many values have each type, in the order first met."""
        self._guessed = task.schema.copy()
        """What a model would make of the samples by itself."""
        self._numberlike: Counter[str] = Counter()
        """For each feature, how many of its strings would suit a number."""
        self._first_strings: dict[str, tuple[int, str]] = {}

    def take(self, features: Dense | Cells, lines: NDArray[np.int64]) -> None:
        if growth := self._guessed.check(Batch(features), lenient=True):
            self._guessed.extend(growth)
        rows, kinds = as_cells(features), {"number": 0, "numberlike": 1}
        of_strings = [
            1
            if means_missing(s) or number_in(s) is not None
            else kinds.setdefault(type_of_string(s), len(kinds))
            for s in rows.strings
        ]
        is_number = ~np.isnan(rows.number)
        cells = np.flatnonzero(is_number | (rows.string >= 0))
        kind = np.where(is_number, 0, np.array([*of_strings, 0])[rows.string])[cells]
        pairs = rows.field[cells].astype(np.int64) * len(kinds) + kind
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        names: list[FeatureType] = ["number", "category", *list(kinds)[2:]]  # type: ignore[list-item]
        for first, count in sorted(zip(firsts.tolist(), counts.tolist(), strict=True)):
            cell, field = cells[first], rows.field[cells[first]]
            name = self._name(rows.fields[field])
            # A model hashes the features beyond its limit.
            full = len(self.counts) >= self._task.schema.limits.max_features
            if (full and name not in self.counts) or self._task.schema.ignores(name):
                continue
            hint = rows.types[field] if rows.types else None
            self.counts[name][hint or names[kind[first]]] += count
            if kind[first] == 1 and not hint:
                self._numberlike[name] += count
            elif kind[first] and name not in self._first_strings:
                row = np.searchsorted(rows.starts, cell, side="right") - 1
                self._first_strings[name] = int(lines[row]), rows.strings[rows.string[cell]][:100]

    def settle(self) -> tuple[Types, Types]:
        """Each feature's type, and the types that a model would not guess by itself."""
        types: Types = {}
        declare: Types = {}
        for name, counts in self.counts.items():
            kind = self._task.schema.settled_type_of(name)
            if kind is None:
                strings = counts.copy()
                numbers = strings.pop("number", 0)
                others = strings.total() - self._numberlike[name]
                if numbers >= strings.total() and others:
                    raise self._stray(name)
                kind = "number" if numbers and not others else type_of_column(strings)
                # A declared time would refuse its odd strings.
                if len(counts) > 1 and kind not in ("time", self._guessed.settled_type_of(name)):
                    declare[name] = kind
            types[name] = kind
        return types, declare

    def _stray(self, name: str) -> InvalidLine:
        (line, string), flag = self._first_strings[name], self._task.options.flag
        return InvalidLine(
            f"{quoted(string)} is a string, though {self.counts[name]['number']:,} values of the"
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
