"""What the readers of tables and of samples are given, and where they leave their results."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.features.schema import Schema
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.options import FileOptions
from dogvane.samples.batch import Batch, FeatureType


@dataclass(frozen=True)
class Task:
    options: FileOptions
    schema: Schema
    """What the model knows. For a new model, that is only what its settings declare."""
    labelled: bool
    spool: "Spool"
    advance: Callable[[], None] = lambda: None
    """Called after each chunk, to show progress."""

    @property
    def known_names(self) -> list[str]:
        return list(dict.fromkeys([*self.schema.names, *self.schema.declared]))


@dataclass
class Findings:
    form: str
    types: dict[str, FeatureType]
    """Each feature of the file, in order."""
    labels: LabelColumn | None
    notes: list[str]
    is_table: bool
    ignored: list[str]
    """The features that the option `ignore` named, as the file spells them."""
    declare: dict[str, FeatureType] = field(default_factory=dict)
    """Types that a model must be told, since it would guess another from the first value."""


class Part(NamedTuple):
    """Some rows of a file."""

    batch: Batch
    lines: NDArray[np.int64]
    """The line on which each row starts."""
    ids: Sequence[str] | None = None
    times: NDArray[np.float64] | None = None
    """When each row happened, in seconds since 1970."""


class Spool:
    """Keeps the rows that were read until the whole file is known to be good.

    They are pickled into a temporary file of our own, so memory does not grow with the file.
    Without a file they stay in memory, which suits a request's body.
    """

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file = file
        self.clear()

    def clear(self) -> None:
        self._parts: list[Part] = []
        self._offsets = [0]
        self.rows = 0

    def add(self, part: Part) -> None:
        self.rows += len(part.lines)
        if self._file is None:
            self._parts.append(part)
        else:
            self._file.seek(self._offsets[-1])
            pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
            self._offsets.append(self._file.tell())

    def __iter__(self) -> Iterator[Part]:
        yield from self._parts
        if self._file is not None:
            for offset in self._offsets[:-1]:
                self._file.seek(offset)
                yield pickle.load(self._file)
