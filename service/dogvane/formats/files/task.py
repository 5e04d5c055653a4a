"""A `Task` is a file to read. Its rows go into a `Spool`, and the result is a `SampleFile`."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features.schema import Schema
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.names import name_key
from dogvane.formats.files.options import FileOptions
from dogvane.samples.batch import Batch, Cells, FeatureType


@dataclass(frozen=True)
class Task:
    options: FileOptions
    schema: Schema
    """What the model knows. For a new model, that is only what its settings declare."""
    labelled: bool
    spool: "Spool"
    advance: Callable[[], None] = lambda: None
    """Called after each chunk, to show progress."""
    is_new: bool = False
    """Whether the file's settings will make the model."""

    @property
    def known_names(self) -> list[str]:
        return list(dict.fromkeys([*self.schema.names, *self.schema.declared]))

    @property
    def parents(self) -> set[str]:
        """The keys of the objects that hold a time or an id, and so are read even if ignored."""
        options = self.options
        names = options.id, options.time, options.label_time, *self.schema.settings.implied_types
        return {name_key(name.partition(".")[0]) for name in names if name and "." in name}

    def feeds_history(self, name: str, is_time: bool) -> bool:
        """Whether a column is kept even if it is ignored. A new model takes the file's time."""
        has_history = bool(self.schema.settings.entities)
        return self.schema.feeds_history(name) or (is_time and self.is_new and has_history)


class Part(NamedTuple):
    """Some rows of a file."""

    batch: Batch
    lines: NDArray[np.int64]
    """The line on which each row starts."""
    ids: Sequence[str] | None = None
    times: NDArray[np.float64] | None = None
    """When each row happened, in seconds since 1970."""
    label_times: NDArray[np.float64] | None = None
    """When each row's label came, or NaN if none did."""
    has_label: NDArray[np.bool_] | None = None
    """None if every row has one. The others hold the default label, or else a filler."""


class Spool:
    """Keeps the rows that were read until the whole file is known to be good.

    They are pickled into a temporary file of our own, so memory does not grow with the file.
    Without a file they stay in memory, which suits a request's body.
    """

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file = file or io.BytesIO()
        self.clear()

    def clear(self) -> None:
        self._offsets, self.rows = [0], 0

    def add(self, part: Part) -> None:
        self.rows += len(part.lines)
        self._file.seek(self._offsets[-1])
        pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
        self._offsets.append(self._file.tell())

    def __iter__(self) -> Iterator[Part]:
        for offset in self._offsets[:-1]:
            self._file.seek(offset)
            yield pickle.load(self._file)


@dataclass
class SampleFile:
    """A file that has been read to its end."""

    spool: Spool
    form: str
    types: dict[str, FeatureType]
    """The type of each feature, in the file's order."""
    labels: LabelColumn | None
    how_read: list[str]
    """The notes that concern neither the model nor the labels."""
    is_table: bool
    ignored: list[str]
    """The features that the option `ignore` named, as the file spells them."""
    declare: dict[str, FeatureType]
    """Types that a model must be told, since it would guess others from the first values."""
    time: str | None = None
    """The feature that the option `time` named, if it is one, even an ignored one."""
    settings: dict[str, Any] = field(default_factory=dict)
    """For a new model: the settings that were given, and those that the file calls for."""
    summary: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return self.spool.rows

    @property
    def label(self) -> str | None:
        return self.labels.name if self.labels else None

    @property
    def classes(self) -> list[str] | None:
        """The classes as the file first spells them, or None if the labels are binary."""
        return self.labels.values if self.labels and self.labels.binary is None else None

    def batches(self) -> Iterator[Batch]:
        """The rows in order, a megabyte or so at a time. It may be called again."""
        return (part.batch for part in self.parts())

    def parts(self) -> Iterator[Part]:
        """The batches with their lines and ids. Types and labels are as the whole file showed."""
        for part in self.spool:
            rows, labels = part.batch.features, part.batch.labels
            if self.is_table and isinstance(rows, Cells):
                rows = replace(rows, types=tuple(self.types.values()))
            if labels is not None and self.labels is not None:
                labels = self.labels.labels(labels.codes)
            yield part._replace(batch=Batch(rows, labels, part.batch.weights))
