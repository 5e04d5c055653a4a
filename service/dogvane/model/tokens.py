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
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, Record
from dogvane.model.kernels import FIRST_MARK, SCORE
from dogvane.rules.block import LARGEST_LOGIT, NO_CLASS, SERVED

FORMAT, SUMMARISED_FORMAT = 2, 3
SUMMARY_NUMBERS = 4
NOT_SERVED = (np.zeros(0, SERVED), np.zeros(0), np.zeros((0, 0)))

_HEADER = struct.Struct("<BBBII")
_CHOSEN_AT, _HEADS_AT, _CHECKSUM_AT, _VERSION_AT = 1, 2, 3, 7
_FIRST_HEADER = struct.Struct("<BBBIQ")
_FIRST_DOUBLES = 17
"""Format 1 has so many for each head of `auto`, the score last, and none for a perceptron."""
_VERSIONS = 2**32
"""A token keeps its version modulo this."""
_NO_SUMMARY = np.full(SUMMARY_NUMBERS, np.nan, "<f2").tobytes()
_LARGEST_HALF = 6e4
_LARGEST_SCORE = 1e30


class _Tokens(NamedTuple):
    """Some tokens of one format and one number of heads."""

    chosen: NDArray[np.uint8]
    checksums: NDArray[np.uint32]
    versions: NDArray[np.uint32] | None
    """None if their marks are of no use."""
    scores: NDArray[np.float32]
    marks: NDArray[np.float16]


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
    alike: defaultdict[tuple[int, int, int], list[int]] = defaultdict(list)
    for row, token in enumerate(tokens):
        if len(token) >= _HEADER.size:
            alike[token[0], token[_HEADS_AT], len(token)].append(row)
    served, scores, marks, at = np.zeros(len(tokens), SERVED), [], [], 0
    served["chosen"] = -1
    for (kind, heads, size), rows in alike.items():
        table = np.frombuffer(b"".join([tokens[row] for row in rows]), np.uint8).reshape(-1, size)
        found = _parsed(table, kind, heads, kept)
        if found is None or (heads > len(classes) if many else heads != 1):
            continue
        chosen = found.chosen
        fits = (chosen < heads) | (chosen == NO_CLASS) if many else chosen < 2
        fits &= found.checksums == _checksum(classes, heads, many)
        places = np.array(rows)[fits]
        served["chosen"][places], served["heads"][places] = chosen[fits], heads
        served["first_head"][places] = at + heads * np.arange(len(places))
        if found.versions is not None:
            lags = (fresh[-1] + places - found.versions[fits]) % _VERSIONS
            usable = lags < len(fresh) + places
            served["fresh"][places], served["lag"][places] = usable, lags * usable
        scores.append(found.scores[fits])
        marks.append(found.marks[fits])
        at += heads * len(places)
    return served, _floats(scores), _floats(marks).reshape(at, kept)


def _parsed(table: NDArray[np.uint8], kind: int, heads: int, kept: int) -> _Tokens | None:
    """`table` has a token in each row. Gives None if their size is wrong for their format."""

    def field(start: int, stop: int, dtype: str) -> NDArray[Any]:
        return table[:, start:stop].copy().view(dtype)

    chosen, checksums = table[:, _CHOSEN_AT], field(_CHECKSUM_AT, _VERSION_AT, "<u4")[:, 0]
    (rows, size), middle = table.shape, _HEADER.size + 4 * heads
    end = middle + 2 * heads * kept
    if (kind, size) in ((FORMAT, end), (SUMMARISED_FORMAT, end + len(_NO_SUMMARY))):
        versions = field(_VERSION_AT, _HEADER.size, "<u4")[:, 0]
        scores, marks = field(_HEADER.size, middle, "<f4"), field(middle, end, "<f2")
        return _Tokens(chosen, checksums, versions, scores, marks)
    body_size = size - _FIRST_HEADER.size
    if kind != 1 or body_size < 0 or (kept and body_size != 8 * heads * _FIRST_DOUBLES):
        return None
    scores = np.zeros((rows, heads))
    if kept:
        scores = field(_FIRST_HEADER.size, size, "<f8")[:, _FIRST_DOUBLES - 1 :: _FIRST_DOUBLES]
    scores = _bounded(scores, _LARGEST_SCORE).astype("<f4")
    return _Tokens(chosen, checksums, None, scores, np.zeros((rows, heads * kept), "<f2"))


def _floats(parts: Sequence[NDArray[np.floating]]) -> Floats:
    with np.errstate(invalid="ignore"):
        values: Floats = np.concatenate([np.zeros(0), *(part.ravel() for part in parts)])
    if np.isfinite(values).all():
        return values
    return np.nan_to_num(values, posinf=_LARGEST_HALF, neginf=-_LARGEST_HALF)
