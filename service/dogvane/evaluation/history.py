"""A file's rows in the order in which they happened."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dogvane.formats.files.reader import SampleFile
from dogvane.jit.arrays import Floats
from dogvane.samples.batch import Batch
from dogvane.samples.labels import class_key
from dogvane.samples.rows import joined, reordered, rows_of

_BATCH_ROWS = 16_384


class History:
    """It holds a few numbers for each row. The features stay in the file's spool."""

    def __init__(self, file: SampleFile) -> None:
        self.file = file
        self.classes = file.classes
        """The labels' names, or None if they are 0 and 1."""
        places = {class_key(name): place for place, name in enumerate(self.classes or ())}
        lines, labels, known, times, label_times = [], [], [], [], []
        for part in file.parts():
            assert part.batch.labels is not None
            codes, values = part.batch.labels.codes, part.batch.labels.values
            if values is not None:
                codes = np.array([places[class_key(str(v))] for v in values], np.uint8)[codes]
            lines.append(part.lines)
            labels.append(codes.copy())
            known.append(
                np.ones(len(codes), np.bool_) if part.has_label is None else part.has_label
            )
            times += [] if part.times is None else [part.times]
            label_times += [] if part.label_times is None else [part.label_times]
        self.lines: NDArray[np.int64] = np.concatenate(lines)
        self.labels: NDArray[np.uint8] = np.concatenate(labels)
        """0 or 1, or an index into `classes`. A row without one has the default, or a filler."""
        self.has_label: NDArray[np.bool_] = np.concatenate(known)
        self.times: Floats | None = np.concatenate(times) if times else None
        self.label_times: Floats | None = np.concatenate(label_times) if label_times else None
        self.notes: list[str] = []
        self._order = np.arange(file.rows)
        if self.times is not None and (back := np.diff(self.times) < 0).any():
            self.notes.append(
                f"line {self.lines[back.argmax() + 1]} is earlier than the row above it;"
                " the rows are replayed in the order of their times"
            )
            self._order = order = np.argsort(self.times, kind="stable")
            self.lines, self.labels = self.lines[order], self.labels[order]
            self.times, self.has_label = self.times[order], self.has_label[order]
            self.label_times = None if self.label_times is None else self.label_times[order]

    def __len__(self) -> int:
        return self.file.rows

    def code_of(self, label: object) -> int | None:
        """A class, or 0 or 1, as it stands in `labels`."""
        keys = [class_key(name) for name in self.classes or ("0", "1")]
        key = class_key(str(label))
        return keys.index(key) if key in keys else None

    def batches(self) -> Iterator[Batch]:
        """The rows in order. Any order but the file's own needs them all in memory."""
        if (np.diff(self._order) == 1).all():
            return self.file.batches()
        whole = reordered(joined(list(self.file.batches())), self._order)
        return (rows_of(whole, at, at + _BATCH_ROWS) for at in range(0, len(whole), _BATCH_ROWS))
