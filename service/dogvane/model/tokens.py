"""What a prediction leaves for its late label: the class served, the scores and the rule's marks.

A token is a header (the format, the class, the number of heads, a checksum of the classes' names
and the model's version), then each head's score as a float32, then each head's marks as float16,
all little-endian. One that cannot be used, as after an import of a model with other classes, counts
as none: its row is scored afresh.

Format 3 is served by a refitted model, and ends with a *summary* of four float16: the log-odds that
each of the refit's three members gave to one class, and that class. A closed case keeps only this.
"""

import struct
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Record
from dogvane.model.kernels import FIRST_MARK, SCORE
from dogvane.rules.block import LARGEST_LOGIT, NO_CLASS, SERVED

FORMAT, SUMMARISED_FORMAT = 2, 3
SUMMARY_NUMBERS = 4
NOT_SERVED = (np.zeros(0, SERVED), np.zeros(0), np.zeros((0, 0)))

_HEADER = struct.Struct("<BBBII")
_CHOSEN_AT = 1
_FIRST_HEADER = struct.Struct("<BBBIQ")
_FIRST_DOUBLES = 17
"""Format 1 has so many for each head of `auto`, the score last, and none for a perceptron."""
_VERSIONS = 2**32
"""A token keeps its version modulo this."""
_NO_SUMMARY = np.full(SUMMARY_NUMBERS, np.nan, "<f2").tobytes()
_LARGEST_HALF = 6e4
_LARGEST_SCORE = 1e30


class _Token(NamedTuple):
    chosen: int
    heads: int
    checksum: int
    version: int | None
    """None if its marks are of no use."""
    scores: bytes
    marks: bytes


def _checksum(classes: Sequence[str], heads: int, many: bool) -> int:
    return zlib.crc32("\n".join(classes[:heads] if many else classes).encode(), many)


def make_tokens(
    chosen: NDArray[np.uint8],
    found: Floats,
    classes: Sequence[str],
    many: bool,
    version: int,
    held: Mapping[int, float],
) -> list[bytes]:
    """`found` is as the kernel `predict` fills it, and `held` as `held_members` gives it."""
    (rows, heads), kind = found.shape[:2], SUMMARISED_FORMAT if held else FORMAT
    header = _HEADER.pack(kind, 0, heads, _checksum(classes, heads, many), version % _VERSIONS)
    parts = [
        np.frombuffer(header * rows, np.uint8),
        _bounded(found[..., SCORE], _LARGEST_SCORE).astype("<f4"),
        _bounded(found[..., FIRST_MARK:], _LARGEST_HALF).astype("<f2"),
        *([_summary(chosen, found, many, held)] if held else []),
    ]
    tokens = np.concatenate([part.reshape(rows, -1).view(np.uint8) for part in parts], axis=1)
    tokens[:, _CHOSEN_AT] = chosen
    listed: list[bytes] = tokens.view(f"V{tokens.shape[1]}").ravel().tolist()
    return listed


def _bounded(values: Floats, most: float) -> Floats:
    # On a few rows, `clip` takes several times as long.
    return np.minimum(np.maximum(values, -most), most)


def summaries(tokens: Sequence[bytes]) -> NDArray[np.float32]:
    """[rows, SUMMARY_NUMBERS], with NaN for a token that has no summary."""
    size, start = len(_NO_SUMMARY), bytes([SUMMARISED_FORMAT])
    ends = (one[-size:] if one[:1] == start and len(one) > size else _NO_SUMMARY for one in tokens)
    return np.frombuffer(b"".join(ends), "<f2").reshape(-1, SUMMARY_NUMBERS).astype(np.float32)


def _summary(
    chosen: NDArray[np.uint8], found: Floats, many: bool, held: Mapping[int, float]
) -> NDArray[np.float16]:
    """With many classes, it is of the class that was served."""
    (ordered, first), (batch, second) = held.items()
    scores = found[..., [SCORE, FIRST_MARK + ordered, FIRST_MARK + batch]]
    scores[..., 0] -= first * scores[..., 1] + second * scores[..., 2]
    scores[..., 0] /= 1 - first - second
    summary, odds = np.ones((len(found), SUMMARY_NUMBERS), "<f2"), scores[:, 0]
    if many:
        own = np.arange(len(found)), np.minimum(chosen, found.shape[1] - 1)
        odds, summary[:, -1], scores[own] = scores[own], own[1], -np.inf
        odds -= np.logaddexp.reduce(scores, axis=1)
    summary[:, :-1] = _bounded(odds, LARGEST_LOGIT)
    return summary


def read_tokens(
    tokens: Sequence[bytes], classes: Sequence[str], many: bool, kept: int, fresh: range
) -> tuple[Record, Floats, Floats]:
    """The last three fields of `Answers`. Only marks from the `fresh` versions will be judged."""
    served, scores, marks, at = [], [], [], 0
    checksums: dict[int, int] = {}
    for row, token in enumerate(_parsed(raw, kept) for raw in tokens):
        entry = (-1, 0, 0, False, 0)
        if token is not None:
            chosen, heads, checksum, version = token[:4]
            if heads not in checksums:
                checksums[heads] = _checksum(classes, heads, many)
            if many:
                fits = heads <= len(classes) and (chosen < heads or chosen == NO_CLASS)
            else:
                fits = heads == 1 and chosen < 2
            if fits and checksum == checksums[heads]:
                lag = 0 if version is None else (fresh[-1] + row - version) % _VERSIONS
                usable = version is not None and lag < len(fresh) + row
                entry, at = (chosen, at, heads, usable, lag * usable), at + heads
                scores.append(token.scores)
                marks.append(token.marks)
        served.append(entry)
    return np.array(served, SERVED), _floats(scores, "<f4"), _floats(marks, "<f2").reshape(at, kept)


def _parsed(token: bytes, kept: int) -> _Token | None:
    if len(token) >= _HEADER.size + len(_NO_SUMMARY) and token[0] == SUMMARISED_FORMAT:
        token = bytes([FORMAT]) + token[1 : -len(_NO_SUMMARY)]
    if len(token) >= _HEADER.size and token[0] == FORMAT:
        _, chosen, heads, checksum, version = _HEADER.unpack_from(token)
        middle = _HEADER.size + 4 * heads
        if len(token) == middle + 2 * heads * kept:
            return _Token(
                chosen, heads, checksum, version, token[_HEADER.size : middle], token[middle:]
            )
    elif len(token) >= _FIRST_HEADER.size and token[0] == 1:
        _, chosen, heads, checksum, _ = _FIRST_HEADER.unpack_from(token)
        body = token[_FIRST_HEADER.size :] if kept else bytes(8 * heads * _FIRST_DOUBLES)
        if len(body) == 8 * heads * _FIRST_DOUBLES:
            scores = np.frombuffer(body, "<f8")[_FIRST_DOUBLES - 1 :: _FIRST_DOUBLES]
            scores = scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE).astype("<f4")
            return _Token(chosen, heads, checksum, None, scores.tobytes(), bytes(2 * heads * kept))
    return None


def _floats(parts: list[bytes], dtype: str) -> Floats:
    with np.errstate(invalid="ignore"):
        values = np.frombuffer(b"".join(parts), dtype).astype(np.float64)
    return np.nan_to_num(values, posinf=_LARGEST_HALF, neginf=-_LARGEST_HALF)
