"""A JSON file of samples, in the shape that the HTTP API takes."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dogvane.core.batch import Batch, Cells, Dense, Labels
from dogvane.core.samples import Sample, batch_of
from dogvane.core.schema import type_of_string
from dogvane.core.settings import FeatureType
from dogvane.core.values import label_fault
from dogvane.errors import InvalidSample, quoted
from dogvane.formats.reading.cells import tidy
from dogvane.formats.reading.columns import TEXT_SHARE
from dogvane.formats.reading.labels import LabelColumn
from dogvane.formats.reading.names import name_key, respelled
from dogvane.formats.reading.options import InvalidLine
from dogvane.formats.reading.records import objects
from dogvane.formats.reading.remarks import ROWS_JUDGED, remarks
from dogvane.formats.reading.source import Source
from dogvane.formats.reading.spool import Part
from dogvane.formats.reading.task import Findings, Task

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
        self._keys = {"features", self._label, self._weight, "id", options.id, *options.ignore}
        self._ignored = set(map(name_key, options.ignore))
        self._known = {name_key(name): name for name in task.known_names}
        self._labels = LabelColumn(self._label, options) if task.labelled else None
        self._first_types: dict[str, FeatureType] = {}
        self._strings: Counter[str] = Counter()
        self._texts: Counter[str] = Counter()
        self._first_cells: dict[str, list[str]] = {}

    def take(self, records: list[_Record]) -> None:
        lines = np.array([line for _, line in records], np.int64)
        samples = [self._sample(record, line) for record, line in records]
        coded = None
        if self._labels is not None:
            places: dict[str, int] = {}
            spelled = (self._spelled(record.get(self._label), line) for record, line in records)
            local = np.array([places.setdefault(s, len(places)) for s in spelled], np.int32)
            codes = self._labels.take(list(places), local, lines)
            samples = [sample for sample, code in zip(samples, codes, strict=True) if code >= 0]
            lines, coded = lines[codes >= 0], Labels(codes[codes >= 0].astype(np.uint8))
        if not samples:
            return
        try:
            batch = batch_of(samples, self._task.labelled)
        except InvalidSample as error:
            raise InvalidLine(error.reason, int(lines[error.row]), error.feature) from None
        self._count(batch)
        if not self._task.spool.rows:
            self._keep_first_cells(samples)
        ids = None
        if (key := self._options.id) is not None:
            ids = [json.dumps(r.get(key, ""), ensure_ascii=False).strip('"') for r, _ in records]
            ids = [text.encode(errors="replace").decode() for text in ids]
        self._task.spool.add(Part(replace(batch, labels=coded), lines, ids))

    def findings(self) -> Findings:
        types, declare, notes = {}, {}, []
        for name, first in self._first_types.items():
            kind = known = self._task.schema.type_of(name)
            if kind is None:
                is_text = self._texts[name] >= TEXT_SHARE * self._strings[name]
                kind = first if first == "number" else "text" if is_text else "category"
                if kind != first:
                    declare[name] = kind
            if known is None and name in self._first_cells:
                notes += remarks(name, kind, self._first_cells[name], self._options)
            types[name] = kind
        return Findings("JSON", types, self._labels, notes, is_table=False, declare=declare)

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
        if isinstance(features, dict):
            features = self._named(features)
        return Sample(features, 0, record.get(self._weight, 1.0))

    def _named(self, features: dict[str, Any]) -> dict[str, Any]:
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

    def _count(self, batch: Batch) -> None:
        """Note each feature's first type, and how many of its strings are text."""
        rows, room = batch.features, self._task.schema.limits.max_features
        if isinstance(rows, Dense):
            width = rows.values.shape[1]
            for name in rows.names or map(self._name, range(min(width, room))):
                if len(self._first_types) < room:
                    self._first_types.setdefault(name, "number")
            return
        self._count_cells(rows, room)

    def _count_cells(self, rows: Cells, room: int) -> None:
        is_text = np.array([type_of_string(value) == "text" for value in rows.strings] + [False])
        is_string = np.isnan(rows.number) & (rows.string >= 0)
        strings = np.bincount(rows.field[is_string], minlength=len(rows.fields))
        texts = np.bincount(rows.field[is_string & is_text[rows.string]], minlength=len(strings))
        given = np.flatnonzero(is_string | ~np.isnan(rows.number))
        fields, firsts = np.unique(rows.field[given], return_index=True)
        for field, cell in zip(fields.tolist(), given[firsts].tolist(), strict=True):
            name = self._name(rows.fields[field])
            if name in self._first_types or len(self._first_types) < room:
                kind: FeatureType = "text" if is_text[rows.string[cell]] else "category"
                self._first_types.setdefault(name, kind if is_string[cell] else "number")
                self._strings[name] += int(strings[field])
                self._texts[name] += int(texts[field])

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
