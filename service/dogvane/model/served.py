"""What a prediction leaves for its late label: the class served, and each member's margin.

A token is a header (the format, the class, the number of heads, a checksum of the classes' names
and the model's version), then each head's marks and score, as little-endian doubles. One that
cannot be used, as after an import of a model with other classes, counts as none: its row is scored
afresh.
"""

import struct
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.model.kernels import FIRST_MARK, SCORE
from dogvane.rules.decision import NO_CLASS

_FORMAT = 1
_HEADER = struct.Struct("<BBBIQ")
NOT_SERVED = (np.zeros((0, 4), np.int64), np.zeros(0), np.zeros((0, 0)))


def _checksum(classes: Sequence[str], heads: int, many: bool) -> int:
    return zlib.crc32("\n".join(classes[:heads] if many else classes).encode(), many)


def make_tokens(
    chosen: Sequence[int], found: Floats, classes: Sequence[str], many: bool, version: int
) -> list[bytes]:
    heads, kept = found.shape[1], found.shape[2] - FIRST_MARK
    marks = found[..., [*range(FIRST_MARK, FIRST_MARK + kept), SCORE] if kept else []]
    checksum, marks = _checksum(classes, heads, many), marks.astype("<f8")
    return [
        _HEADER.pack(_FORMAT, code, heads, checksum, version) + marks[row].tobytes()
        for row, code in enumerate(chosen)
    ]


def read_tokens(
    tokens: Sequence[bytes], classes: Sequence[str], many: bool, kept: int, fresh: range
) -> tuple[NDArray[np.int64], Floats, Floats]:
    """The last three fields of `Answers`. Members are judged only by `fresh` versions' margins."""
    served, bodies, at = [], [], 0
    checksums: dict[int, int] = {}
    for token in tokens:
        entry = (-1, 0, 0, False)
        if len(token) >= _HEADER.size and token[0] == _FORMAT:
            _, chosen, heads, checksum, version = _HEADER.unpack_from(token)
            if heads not in checksums:
                checksums[heads] = _checksum(classes, heads, many)
            if many:
                fits = heads <= len(classes) and (chosen < heads or chosen == NO_CLASS)
            else:
                fits = heads == 1 and chosen < 2
            size = _HEADER.size + bool(kept) * heads * (kept + 1) * 8
            if fits and checksum == checksums[heads] and len(token) == size:
                entry = (chosen, at, heads, version in fresh)
                bodies.append(token[_HEADER.size :])
                at += heads
        served.append(entry)
    marks = (
        np.frombuffer(b"".join(bodies), "<f8").reshape(-1, kept + 1) if kept else np.zeros((at, 1))
    )
    marks = np.nan_to_num(marks).clip(-1e6, 1e6)
    return np.array(served, np.int64), marks[:, -1].copy(), marks[:, :-1].copy()
