"""The types of features that come as samples, by all their values in a file."""

from collections import Counter, defaultdict

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.features.registry import type_of_column, type_of_string
from dogvane.formats.files.options import InvalidLine
from dogvane.formats.files.task import Task
from dogvane.samples.batch import Cells, Dense, FeatureType
from dogvane.samples.rows import cells_in

Types = dict[str, FeatureType]


class SampleTypes:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._counts: dict[str, Counter[FeatureType]] = defaultdict(Counter)
        """For each feature, its values by their type, in the order in which those were met."""
        self._first_strings: dict[str, tuple[int, str]] = {}

    def take(self, features: Dense | Cells, lines: NDArray[np.int64]) -> None:
        rows, kinds = cells_in(features), {"number": 0}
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
        """Each feature's type, and those that a model would not arrive at by their first value."""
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
