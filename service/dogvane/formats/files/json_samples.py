"""Reads JSON samples and nested events. Their values mean what they would mean over HTTP."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.features.notes import ROWS_JUDGED, remarks
from dogvane.features.registry import type_of_column, type_of_string
from dogvane.formats.files.chunks import strings_of, tidy
from dogvane.formats.files.json_objects import objects
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.names import name_key, respelled
from dogvane.formats.files.nested_cells import without_nan
from dogvane.formats.files.options import InvalidLine, by_lines
from dogvane.formats.files.source import Source
from dogvane.formats.files.task import Part, SampleFile, Task
from dogvane.formats.files.times import seconds_of
from dogvane.samples.batch import Cells, Dense, FeatureType, Labels
from dogvane.samples.nested import flattened
from dogvane.samples.rows import as_cells
from dogvane.samples.sample import Sample, batch_of
from dogvane.samples.values import label_fault

_Record = tuple[dict[str, Any], int]
Types = dict[str, FeatureType]


class _Row(NamedTuple):
    sample: Sample
    label: Any
    id: Any
    time: Any


def read_samples(source: Source, task: Task, wrapped: bool) -> SampleFile:
    """`wrapped` objects have their features under `features`; others have them beside the label."""
    reader = _Reader(task, wrapped)
    for records in _groups(source):
        task.advance()
        reader.take(records)
    return reader.findings()


def _groups(source: Source) -> Iterator[list[_Record]]:
    records: list[_Record] = []
    size = 0
    with source.text() as text:
        for record, line, length in objects(text, json.JSONDecoder(parse_constant=without_nan)):
            records.append((record, line))
            size += length
            if size > 2**19:
                yield records
                records, size = [], 0
    if records:
        yield records


class _Reader:
    def __init__(self, task: Task, wrapped: bool) -> None:
        self._task, self._wrapped = task, wrapped
        self._options = options = task.options
        self._label = options.label or "label"
        self._weight = options.weight or ("weight" if wrapped else None)
        self._keys = {"features", self._label, self._weight, "id", options.id, options.time}
        self._keys.update(options.ignore)
        typed = [name for given in options.ignore for name in (given, *given.split(","))]
        self._ignored = set(map(name_key, typed))
        roles = [options.time] if wrapped else [options.time, self._label, self._weight, options.id]
        self._roles = {name_key(name): name for name in roles if name is not None}
        self._role_of = lru_cache(4096)(self._find_role)
        self._left_out: dict[str, None] = {}
        self._known = {name_key(name): name for name in task.known_names}
        self._labels = LabelColumn(self._label, options) if task.labelled else None
        self._types = SampleTypes(task)
        self._first_cells: dict[str, list[str]] = {}

    def take(self, records: list[_Record]) -> None:
        lines = np.array([line for _, line in records], np.int64)
        rows = [self._row(record, line) for record, line in records]
        coded = ids = times = None
        if self._labels is not None:
            places: dict[str, int] = {}
            spelled = map(self._spelled, rows, lines.tolist())
            local = np.array([places.setdefault(s, len(places)) for s in spelled], np.int32)
            codes = self._labels.take(list(places), local, lines)
            rows = [row for row, code in zip(rows, codes, strict=True) if code >= 0]
            lines, coded = lines[codes >= 0], Labels(codes[codes >= 0].astype(np.uint8))
        if not rows:
            return
        with by_lines(lines):
            batch = batch_of([row.sample for row in rows], self._task.labelled)
        self._types.take(batch.features, lines)
        if not self._task.spool.rows:
            self._keep_first_cells(rows)
        if self._options.id is not None:
            ids = [_as_cell(row.id) for row in rows]
        if (name := self._options.time) is not None:
            times = seconds_of(strings_of([_as_cell(row.time) for row in rows]), lines, name)
        self._task.spool.add(Part(replace(batch, labels=coded), lines, ids, times))

    def findings(self) -> SampleFile:
        types, declare = self._types.settle()
        notes: list[str] = []
        for name, cells in self._first_cells.items():
            if name in types and self._task.schema.type_of(name) is None:
                notes += remarks(name, types[name], cells, self._options.flag)
        return SampleFile(
            self._task.spool,
            "JSON",
            types,
            self._labels,
            notes,
            False,
            list(self._left_out),
            declare,
        )

    def _row(self, record: dict[str, Any], line: int) -> _Row:
        features, missing = self._features(record, line), self._options.missing
        roles = record if self._wrapped else {}
        if isinstance(features, dict):
            with by_lines([line]):
                features, among = self._sorted_out(features)
            roles = among | roles
        elif missing and isinstance(features, list):
            features = [None if value in missing else value for value in features]
        if self._labels and not (
            self._wrapped or self._label in roles or self._options.skip_unlabelled
        ):
            raise InvalidLine(
                f"there is no key {quoted(self._label)} for the label; name it with"
                f" {self._options.flag('label', 'KEY')}",
                line,
            )
        sample = Sample(features, 0, roles.get(self._weight or "", 1.0))
        others = (
            roles.get(key or "") for key in (self._label, self._options.id, self._options.time)
        )
        return _Row(sample, *others)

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
        if (role := self._roles.get(name_key(name))) is not None:
            return role
        parts = name.split(".") if self._ignored else []
        for parent in (".".join(parts[: depth + 1]) for depth in range(min(len(parts), 64))):
            if name_key(parent) in self._ignored:
                self._left_out[parent] = None
                return ""
        return None

    def _spelled(self, row: _Row, line: int) -> str:
        label = row.label
        if label is None or isinstance(label, bool):
            return "" if label is None else str(label).lower()
        if label != "" and (fault := label_fault(label)):
            raise InvalidLine(fault, line, self._label)
        return tidy(str(label))

    def _keep_first_cells(self, rows: list[_Row]) -> None:
        for row in rows[:ROWS_JUDGED]:
            if isinstance(row.sample.features, dict):
                for name, value in row.sample.features.items():
                    if value is not None and not isinstance(value, list):
                        self._first_cells.setdefault(name, []).append(str(value))


def _as_cell(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return text.encode(errors="replace").decode()


class SampleTypes:
    """Decides the type of each feature of samples, by all of its values in the file."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._counts: dict[str, Counter[FeatureType]] = defaultdict(Counter)
        """For each feature, how many values have each type, in the order first met."""
        self._first_strings: dict[str, tuple[int, str]] = {}

    def take(self, features: Dense | Cells, lines: NDArray[np.int64]) -> None:
        rows, kinds = as_cells(features), {"number": 0}
        of_strings = [kinds.setdefault(type_of_string(s), len(kinds)) for s in rows.strings]
        is_number = ~np.isnan(rows.number)
        cells = np.flatnonzero(is_number | (rows.string >= 0))
        kind = np.where(is_number, 0, np.array([*of_strings, 0])[rows.string])[cells]
        pairs = rows.field[cells].astype(np.int64) * len(kinds) + kind
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        names: list[FeatureType] = list(kinds)  # type: ignore[arg-type]
        for first, count in sorted(zip(firsts.tolist(), counts.tolist(), strict=True)):
            cell, field = cells[first], rows.field[cells[first]]
            name = self._name(rows.fields[field])
            # A model hashes the features beyond its limit.
            full = len(self._counts) >= self._task.schema.limits.max_features
            if (full and name not in self._counts) or self._task.schema.ignores(name):
                continue
            hint = rows.types[field] if rows.types else None
            self._counts[name][hint or names[kind[first]]] += count
            if kind[first] and name not in self._first_strings:
                row = np.searchsorted(rows.starts, cell, side="right") - 1
                self._first_strings[name] = int(lines[row]), rows.strings[rows.string[cell]][:100]

    def settle(self) -> tuple[Types, Types]:
        """Each feature's type, and the types that differ from those of the first values."""
        types, declare = {}, {}
        for name, counts in self._counts.items():
            kind, first = self._task.schema.type_of(name), next(iter(counts))
            if kind is None:
                strings = counts.copy()
                if strings.pop("number", 0) >= strings.total() > 0:
                    raise self._stray(name)
                kind = first if first == "number" else type_of_column(strings)
                # A declared time would refuse the very string that came first.
                kind = first if kind == "time" else kind
                if kind != first:
                    declare[name] = kind
            types[name] = kind
        return types, declare

    def _stray(self, name: str) -> InvalidLine:
        (line, string), flag = self._first_strings[name], self._task.options.flag
        return InvalidLine(
            f"{quoted(string)} is a string, though {self._counts[name]['number']:,} values of the"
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
