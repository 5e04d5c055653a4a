"""Where checked rows wait until the whole file has been read, so that memory stays constant."""

import struct
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.formats.saved.batches import pack_batch, unpack_batch
from dogvane.samples.batch import Batch

_SIZES = struct.Struct("<QQQQ")


class Part(NamedTuple):
    """Some rows of a file."""

    batch: Batch
    lines: NDArray[np.int64]
    """The line on which each row starts."""
    ids: Sequence[str] | None = None
    times: NDArray[np.float64] | None = None
    """In seconds."""


class Spool:
    def __init__(self, file: IO[bytes] | None) -> None:
        """Without a file the parts are kept as they are, which suits a request's body."""
        self._file = file
        self._kept: list[Part] = []
        self._end = 0
        self.rows = 0

    def clear(self) -> None:
        self._end = self.rows = 0
        self._kept.clear()

    def add(self, part: Part) -> None:
        lines = part.lines
        self.rows += len(lines)
        if self._file is None:
            self._kept.append(part)
            return
        if (np.diff(lines) == 1).all():
            lines = lines[:1]
        times = b"" if part.times is None else part.times.tobytes()
        pieces = pack_batch(part.batch), lines.tobytes(), msgspec.msgpack.encode(part.ids), times
        self._file.seek(self._end)
        self._file.writelines((_SIZES.pack(*map(len, pieces)), *pieces))
        self._end = self._file.tell()

    def __iter__(self) -> Iterator[Part]:
        yield from self._kept
        offset = 0
        while self._file and offset < self._end:
            self._file.seek(offset)
            sizes = _SIZES.unpack(self._file.read(_SIZES.size))
            packed, numbers, ids, times = map(self._file.read, sizes)
            offset = self._file.tell()
            batch, lines = unpack_batch(packed), np.frombuffer(numbers, np.int64)
            if len(lines) < len(batch):
                lines = lines[0] + np.arange(len(batch))
            yield Part(
                batch, lines, msgspec.msgpack.decode(ids), np.frombuffer(times) if times else None
            )
