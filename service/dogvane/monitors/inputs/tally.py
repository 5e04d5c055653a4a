"""What one replica has seen of one model's predicted rows, and not yet handed over."""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.features.cell_values import of_each_string
from dogvane.features.schema import Schema
from dogvane.jit.arrays import Floats, Slots, frozen
from dogvane.jit.compiler import unchecked
from dogvane.monitors.inputs import sums
from dogvane.monitors.inputs.sums import ROWS, SUMS, WINDOW_ROWS
from dogvane.samples.batch import Batch, Cells, Dense, Joined
from dogvane.samples.labels import Label
from dogvane.samples.limits import Limits
from dogvane.samples.spellings import number_in
from dogvane.settings import Settings

MOST_FEATURES = 1024
_MOST_BYTES = 8 << 20
_MOST_LAYOUTS = 8
_KINDS = {None: sums.NUMBER, "number": sums.NUMBER, "text": sums.TEXT, "time": sums.TIME}

_add_rows = unchecked(sums.add_rows)
_NO_INDICES, _NO_OFFSETS = np.zeros(0, np.int32), np.zeros(0, np.int64)
_NO_POINTS = np.zeros(0, np.uint32)


class Columns(msgspec.Struct, frozen=True):
    """What is watched: the predicted label, and then these features."""

    names: tuple[str, ...] = ()
    types: tuple[str | None, ...] = ()
    decision: tuple[float, int] = (0.0, 0)
    """The threshold and the number of classes. With others, other labels are to be expected."""

    def kinds(self) -> Slots:
        kinds = [_KINDS.get(kind, sums.CATEGORY) for kind in self.types]
        return np.array([sums.LABEL, *kinds], np.int32)


class Windows(NamedTuple):
    columns: Columns
    sums: Floats
    """[windows, columns, SUMS]. Only column 0 counts the rows."""
    learned: Mapping[str, float]
    """The features that most of the rows lately learned have had, with their shares of those."""


class Tally:
    """Safe for threads. If nobody takes its windows, it forgets the oldest."""

    _open: Floats
    _filled: int
    _previous: Floats

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._whole: deque[Windows] = deque()
        self._whole_bytes = 0
        self._settings: object = None
        self._sizes = (0, 0, 0)
        self._codes: dict[Label | None, int] = {}
        self._layouts: dict[object, Slots] = {}
        self._learned: Mapping[str, float] = {}
        self._rows_to_asking = 0
        self._start(Columns())

    @property
    def has_window(self) -> bool:
        return bool(self._whole)

    @property
    def has_rows(self) -> bool:
        return bool(self._whole or self._filled)

    @property
    def bytes(self) -> int:
        return self._whole_bytes + 2 * self._open.nbytes

    def add(
        self,
        schema: Schema,
        batch: Batch,
        labels: Sequence[Label | None],
        learned: Callable[[], Mapping[str, float]] = dict,
    ) -> None:
        """Count rows that suit the schema, with the labels that were predicted for them.

        `learned` gives that field of `Windows`. It is called once in many rows.
        """
        with self._lock:
            sizes = (
                len(schema.names),
                len(schema.types) - len(schema.tentative),
                len(schema.classes),
            )
            if schema.settings is not self._settings or sizes != self._sizes:
                self._follow(schema)
                self._settings, self._sizes = schema.settings, sizes
            if self._rows_to_asking <= 0:
                self._learned, self._rows_to_asking = learned(), 4 * WINDOW_ROWS
            self._rows_to_asking -= len(labels)
            rows = batch.features
            columns = self._columns_of(_fields_of(rows), schema)
            if isinstance(rows, Cells) and len(rows.strings):
                rows = _with_numbers_read(rows, self._is_number.take(columns))
            codes = np.frombuffer(bytes(map(self._codes.__getitem__, labels)), np.uint8)
            whole, self._filled = divmod(self._filled + len(codes), WINDOW_ROWS)
            windows = self._open
            if whole:
                windows = np.zeros((whole + 1, *windows.shape[1:]))
                windows[0] = self._open[0]
            _add_rows(windows, self._previous, self._kinds, columns, codes, *_cells_of(rows))
            if whole:
                self._open = windows[whole:].copy()
                self._keep(windows[:whole])

    def take(self) -> list[Windows]:
        """All that it has, oldest first."""
        with self._lock:
            self._close()
            taken, self._whole, self._whole_bytes = list(self._whole), deque(), 0
            return taken

    def _follow(self, schema: Schema) -> None:
        names = tuple(
            name
            for name in schema.names[:MOST_FEATURES]
            if not (schema.ignores(name) or schema.settings.is_derived(name))
        )
        decision = schema.settings.threshold, len(schema.classes)
        columns = Columns(names, tuple(map(schema.type_of, names)), decision)
        if columns != self._columns:
            self._close()
            self._start(columns)
        classes: Sequence[Label] = schema.classes or (0, 1)
        self._codes = {None: 0, **{name: code for code, name in enumerate(classes)}}
        self._layouts.clear()

    def _start(self, columns: Columns) -> None:
        self._columns, self._kinds = columns, columns.kinds()
        self._is_number = np.array([False, *(kind == "number" for kind in columns.types)])
        self._index = {name: column for column, name in enumerate(columns.names, 1)}
        self._open, self._filled = np.zeros((1, len(self._kinds), SUMS)), 0
        self._previous = np.full((len(self._kinds), 2), np.nan)

    def _columns_of(self, fields: Sequence[str | int], schema: Schema) -> Slots:
        if (columns := self._layouts.get(fields)) is None:
            listed = dict(enumerate(schema.names[: schema.width or 0]))
            found = (self._index.get(listed.get(one, one), 0) for one in fields)  # type: ignore[arg-type]
            columns = np.fromiter(found, np.int32, len(fields))
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
            if len(fields) <= MOST_FEATURES:
                self._layouts[fields] = columns
        return columns

    def _close(self) -> None:
        if self._open[0, 0, ROWS]:
            self._keep(self._open)
            self._open, self._filled = np.zeros_like(self._open), 0

    def _keep(self, windows: Floats) -> None:
        self._whole.append(Windows(self._columns, windows, self._learned))
        self._whole_bytes += windows.nbytes
        while self._whole_bytes > _MOST_BYTES and len(self._whole) > 1:
            self._whole_bytes -= self._whole.popleft().sums.nbytes


def _fields_of(rows: Dense | Cells) -> Sequence[str | int]:
    return rows.names or range(rows.values.shape[1]) if isinstance(rows, Dense) else rows.fields


def _with_numbers_read(rows: Cells, is_number: NDArray[np.bool_]) -> Cells:
    """Read a string in a number's field as the model does: as a quoted number, or as missing."""
    (chosen,) = (is_number.take(rows.field) & (rows.string >= 0)).nonzero()
    if not len(chosen):
        return rows
    number, string = rows.number.copy(), rows.string.copy()
    chosen = chosen[np.isnan(number[chosen])]
    number[chosen], string[chosen] = of_each_string(rows, chosen, number_in).astype(float), -1
    return replace(rows, number=number, string=string)


def _cells_of(rows: Dense | Cells) -> tuple[Any, ...]:
    """The last arguments of `add_rows`."""
    if isinstance(rows, Dense):
        number = frozen(rows.values.ravel(), np.float64)
        return _NO_OFFSETS, _NO_INDICES, number, _NO_INDICES, _NO_POINTS, _NO_OFFSETS
    text = Joined.of(rows.strings)
    return rows.starts, rows.field, rows.number, rows.string, text.points, text.offsets


def warm_up() -> None:
    """Compile what a request for a prediction would otherwise wait for."""
    Tally().add(Schema(Settings(), Limits()), Batch(Dense(np.zeros((1, 1)))), [0])
