"""A JSON file of samples, in the shape that the HTTP API takes."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidSample, quoted
from dogvane.features.schema import type_of_string
from dogvane.files.chunks import strings_of, tidy
from dogvane.files.columns import TEXT_SHARE
from dogvane.files.label_column import LabelColumn
from dogvane.files.names import name_key, respelled
from dogvane.files.options import InvalidLine
from dogvane.files.records import objects
from dogvane.files.remarks import ROWS_JUDGED, remarks
from dogvane.files.source import Source
from dogvane.files.spool import Part
from dogvane.files.task import Findings, Task
from dogvane.files.times import seconds_of
from dogvane.samples.batch import Cells, Dense, FeatureType, Labels
from dogvane.samples.building import Sample, batch_of
from dogvane.samples.values import label_fault

_Record = tuple[dict[str, Any], int]


def read_samples(source: Source, task: Task) -> Findings:
    reader = _Reader(task)
    task.spool.clear()
    for records in _groups(source):
        task.advance()
        reader.take(records)
    return reader.findings()


def _groups(source: Source) -> Iterator[list[_Record]]:
    # Python's own encoder writes NaN for a missing number.
    decoder = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))
    records: list[_Record] = []
    size = 0
    with source.text() as text:
        for record, line, length in objects(text, decoder):
            records.append((record, line))
            size += length
            if size > 2**19:
                yield records
                records, size = [], 0
    if records:
        yield records


class _Reader:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._options = options = task.options
        self._label = options.label or "label"
        self._weight = options.weight or "weight"
        left_out = [*options.ignore, *filter(None, [options.time])]
        self._keys = {"features", self._label, self._weight, "id", options.id, *left_out}
        self._ignored = set(map(name_key, left_out))
        self._known = {name_key(name): name for name in task.known_names}
        self._labels = LabelColumn(self._label, options) if task.labelled else None
        self._first_types: dict[str, FeatureType] = {}
        self._strings: Counter[str] = Counter()
        self._texts: Counter[str] = Counter()
        self._numbers: Counter[str] = Counter()
        self._first_strings: dict[str, tuple[int, str]] = {}
        self._first_cells: dict[str, list[str]] = {}

    def take(self, records: list[_Record]) -> None:
        lines = np.array([line for _, line in records], np.int64)
        samples = [self._sample(record, line) for record, line in records]
        coded, times = None, self._times(records, lines)
        if self._labels is not None:
            places: dict[str, int] = {}
            spelled = (self._spelled(record.get(self._label), line) for record, line in records)
            local = np.array([places.setdefault(s, len(places)) for s in spelled], np.int32)
            codes = self._labels.take(list(places), local, lines)
            samples = [sample for sample, code in zip(samples, codes, strict=True) if code >= 0]
            times = None if times is None else times[codes >= 0]
            lines, coded = lines[codes >= 0], Labels(codes[codes >= 0].astype(np.uint8))
        if not samples:
            return
        try:
            batch = batch_of(samples, self._task.labelled)
        except InvalidSample as error:
            raise InvalidLine(error.reason, int(lines[error.row]), error.feature) from None
        self._count(batch.features, lines)
        if not self._task.spool.rows:
            self._keep_first_cells(samples)
        ids = None
        if (key := self._options.id) is not None:
            ids = [json.dumps(r.get(key, ""), ensure_ascii=False).strip('"') for r, _ in records]
            ids = [text.encode(errors="replace").decode() for text in ids]
        self._task.spool.add(Part(replace(batch, labels=coded), lines, ids, times))

    def _times(
        self, records: list[_Record], lines: NDArray[np.int64]
    ) -> NDArray[np.float64] | None:
        """A sample's time may stand beside its features or among them."""
        if (key := self._options.time) is None:
            return None
        holders = (record if key in record else record["features"] for record, _ in records)
        given = (one.get(key) if isinstance(one, dict) else None for one in holders)
        spelled = ["" if time is None else json.dumps(time).strip('"') for time in given]
        return seconds_of(strings_of(spelled), lines, key)

    def findings(self) -> Findings:
        types, declare = {}, {}
        notes: list[str] = []
        for name, first in self._first_types.items():
            kind = known = self._task.schema.type_of(name)
            if kind is None:
                if self._numbers[name] >= self._strings[name] > 0:
                    raise self._stray(name)
                is_text = self._texts[name] >= TEXT_SHARE * self._strings[name]
                kind = first if first == "number" else "text" if is_text else "category"
                if kind != first:
                    declare[name] = kind
            if known is None and name in self._first_cells:
                notes += remarks(name, kind, self._first_cells[name], self._options)
            types[name] = kind
        return Findings("JSON", types, self._labels, notes, is_table=False, declare=declare)

    def _stray(self, name: str) -> InvalidLine:
        line, string = self._first_strings[name]
        return InvalidLine(
            f"{quoted(string)} is a string, though {self._numbers[name]:,} values of the feature"
            f" are numbers; mend it, or pass {self._options.flag('missing', string)} if it marks"
            f" a missing value, or {self._options.flag('type', f'{name}=category')}",
            line,
            name,
        )

    def _sample(self, record: dict[str, Any], line: int) -> Sample:
        if self._task.labelled and not self._keys.issuperset(record):
            key = next(key for key in record if key not in self._keys)
            raise InvalidLine(
                f"the key {quoted(key)} is unknown; move it into 'features', or pass"
                f" {self._options.flag('ignore', key)} or {self._options.flag('label', key)}",
                line,
            )
        if "features" not in record:
            raise InvalidLine("the key 'features' is missing", line)
        features = record["features"]
        if self._options.missing and isinstance(features, list):
            features = [None if value in self._options.missing else value for value in features]
        if isinstance(features, dict):
            features = self._named(features)
        return Sample(features, 0, record.get(self._weight, 1.0))

    def _named(self, features: dict[str, Any]) -> dict[str, Any]:
        if missing := self._options.missing:
            features = {k: None if v in missing else v for k, v in features.items()}
        if self._ignored:
            features = {k: v for k, v in features.items() if name_key(k) not in self._ignored}
        if self._known and not features.keys() <= self._task.schema.index.keys():
            known = {self._known.get(name_key(name), "") for name in features} - {""}
            known |= features.keys() & self._task.schema.index.keys()
            features = dict(zip(respelled(list(features), known), features.values(), strict=True))
        return features

    def _spelled(self, label: object, line: int) -> str:
        if label is None or isinstance(label, bool):
            return "" if label is None else str(label).lower()
        if label != "" and (fault := label_fault(label)):
            raise InvalidLine(fault, line, self._label)
        return tidy(str(label))

    def _count(self, rows: Dense | Cells, lines: NDArray[np.int64]) -> None:
        """Note each feature's first type, and how many numbers, strings and texts it has."""
        if isinstance(rows, Dense):
            for name in rows.names or map(self._name, range(rows.values.shape[1])):
                if self._meet(name, "number"):
                    self._numbers[name] += len(lines)
            return
        is_text = np.array([type_of_string(value) == "text" for value in rows.strings] + [False])
        is_number = ~np.isnan(rows.number)
        is_string = ~is_number & (rows.string >= 0)
        numbers, strings, texts = (
            np.bincount(rows.field[mask], minlength=len(rows.fields)).tolist()
            for mask in (is_number, is_string, is_string & is_text[rows.string])
        )
        first_strings = _first_cells(rows, is_string)
        for field, cell in _first_cells(rows, is_number | is_string).items():
            name = self._name(rows.fields[field])
            kind: FeatureType = "text" if is_text[rows.string[cell]] else "category"
            if not self._meet(name, kind if is_string[cell] else "number"):
                continue
            self._numbers[name] += numbers[field]
            self._strings[name] += strings[field]
            self._texts[name] += texts[field]
            if field in first_strings and name not in self._first_strings:
                row = np.searchsorted(rows.starts, first_strings[field], side="right") - 1
                string = rows.strings[rows.string[first_strings[field]]]
                self._first_strings[name] = int(lines[row]), string[:100]

    def _meet(self, name: str, kind: FeatureType) -> bool:
        """Whether the feature is kept track of. A model hashes those beyond its limit."""
        if len(self._first_types) < self._task.schema.limits.max_features:
            self._first_types.setdefault(name, kind)
        return name in self._first_types

    def _name(self, field: str | int) -> str:
        if isinstance(field, str):
            return field
        names = self._task.schema.names
        return names[field] if field < len(names) else f"x{field}"

    def _keep_first_cells(self, samples: list[Sample]) -> None:
        for sample in samples[:ROWS_JUDGED]:
            if isinstance(sample.features, dict):
                for name, value in sample.features.items():
                    if value is not None:
                        self._first_cells.setdefault(name, []).append(str(value))


def _first_cells(rows: Cells, mask: NDArray[np.bool_]) -> dict[int, int]:
    """For each field, its first cell within the mask."""
    cells = np.flatnonzero(mask)
    fields, firsts = np.unique(rows.field[cells], return_index=True)
    return dict(zip(fields.tolist(), cells[firsts].tolist(), strict=True))
