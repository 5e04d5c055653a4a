"""JSON samples from bytes to a batch, with no Python object for each value.

A JSON library makes those objects while it holds the GIL, and laying them out takes several times
as long as learning them. Here the library reads only each different key, label and member of a
set, and the few values that `json_kernel` leaves unread.

This never refuses anything and never guesses: whatever it is not sure of, it leaves to the library.
"""

import re
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput
from dogvane.features.cell_order import in_order
from dogvane.formats.bodies import json_kernel
from dogvane.formats.bodies.json_kernel import (
    FEATURES,
    FEATURES_END,
    FEATURES_START,
    FIRST_CELL,
    ID,
    LABEL,
    LABEL_NODE,
    LENGTH,
    PARENT,
    START,
    USED,
    WIDTH,
    Buffers,
)
from dogvane.formats.bodies.records import DECODE_ERRORS, MOST_BODY_VALUES
from dogvane.formats.bodies.rows import Rows, SentRow
from dogvane.jit.arrays import frozen
from dogvane.samples.batch import Batch, Cells, Dense, Joined
from dogvane.samples.labels import Label
from dogvane.samples.layout import Field, coded, coded_labels, named_fields
from dogvane.samples.nested import DEEPEST
from dogvane.samples.sample import Value
from dogvane.samples.values import (
    LONGEST_NAME,
    MOST_LABELS,
    checked_weights,
    id_fault,
    label_fault,
)

_OPENING = re.compile(rb"[ \t\r\n]*(\[[ \t\r\n]*)?(?=\{)")
_MOST_NODES = 1 << 17
_MOST_UNREAD_ON_LOOP = 4096
_NODE_COST = 4
"""Decoding a node's name costs as much as decoding this many unread values."""
_LONGEST_BODY_BYTES = 1 << 30
_REMEMBERED_BYTES = 1 << 14
_SHAPE = np.array([PARENT, LENGTH, USED])
_SHORTEST_SAMPLE = b'{"features":{}}'

_decode_values = msgspec.json.Decoder(list[Value]).decode
_compiling = threading.Lock()
_compiled = threading.Event()


class _UnsureError(Exception):
    """The library must read this body, if only to say what is wrong with it."""


def scan_samples(body: bytes, *, lines: bool, labelled: bool, on_loop: bool) -> Rows | None:
    """Read a JSON list of samples, or one a line. None if the library must read the body.

    The first caller that is not `on_loop` compiles the kernel, and others get None meanwhile. A
    caller on the event loop also gets None for a body that would leave much work to Python.
    """
    if not _compiled.is_set():
        if on_loop or _compiling.locked():
            return None
        warm_up()
    try:
        return _rows(body, lines, labelled, on_loop)
    except (_UnsureError, InvalidInput, *DECODE_ERRORS):
        return None


def warm_up() -> None:
    with _compiling:
        _rows(b'{"features":[0],"label":0}', True, True, False)
        _compiled.set()


def _require(sure: object) -> None:
    if not sure:
        raise _UnsureError


def _buffers_for(size: int) -> Buffers:
    """Buffers for the most that a body of this size can hold. Untouched pages cost nothing."""
    nodes, cells = min(64 + size // 16, _MOST_NODES), size // 2 + 2
    return Buffers(
        nodes=np.empty((nodes, USED + 1), np.int32),
        places=np.zeros((2 << nodes.bit_length()) + 1, np.int32),
        rows=np.empty((size // len(_SHORTEST_SAMPLE) + 2, FEATURES_END + 1), np.int32),
        node=np.empty(cells, np.int32),
        number=np.empty(cells),
        string=np.empty(cells, np.int32),
        text=np.empty(size, np.uint8),
        offsets=np.empty(cells, np.int32),
        unread=np.empty(size + 8, np.uint8),
        owners=np.empty(cells, np.int32),
        stack=np.empty((DEEPEST + 1, 2), np.int32),
    )


def _rows(body: bytes, lines: bool, labelled: bool, on_loop: bool) -> Rows:
    opening = _OPENING.match(body)
    if opening is None or bool(opening[1]) == lines or len(body) > _LONGEST_BODY_BYTES:
        raise _UnsureError
    found, data = _buffers_for(len(body)), np.frombuffer(body + json_kernel.PADDING, np.uint8)
    rows, string_count, unread, unread_bytes = json_kernel.scan(data, opening.end(), lines, found)
    _require(rows and found.rows[rows, FIRST_CELL] <= MOST_BODY_VALUES)
    _require(not on_loop or unread + _NODE_COST * found.places[0] <= _MOST_UNREAD_ON_LOOP)
    offsets = found.offsets[: string_count + 1]
    strings, weights = Joined(str(found.text[: offsets[-1]].data, "ascii"), offsets), None
    sent: Sequence[SentRow] = []
    if unread:
        listed = b"[%b]" % found.unread[: unread_bytes - 1].tobytes()
        values = np.array(_decode_values(listed), np.object_)
        _require(len(values) == unread)
        owners = found.owners[:unread]
        is_id, is_weight = (owners < 0) & (~owners & 1 == 1), (owners < 0) & (~owners & 1 == 0)
        weights = _weights(values[is_weight], ~owners[is_weight] >> 1, rows)
        sent = _RowsWithIds(body, found, values[is_id].tolist(), ~owners[is_id] >> 1)
        cells = owners[owners >= 0]
        found.number[cells], string, more = coded(values[owners >= 0].tolist(), lambda _: (0, ""))
        found.string[cells] = np.where(string < 0, -1, string + len(strings))
        strings = _extended(strings, more) if more else strings
    tree = _tree_of(body, found.nodes[: found.places[0]])
    features = _features(found, rows, tree, strings)
    if not labelled:
        return Rows(labelled, laid_out=Batch(features), sent=sent)
    codes = tree.label_codes.take(found.rows[:rows, LABEL_NODE])
    _require(codes.min() >= 0 and len(tree.labels) <= MOST_LABELS)
    _require(not any(map(label_fault, tree.labels)))
    labels = coded_labels(codes.astype(np.uint8), tree.labels)
    return Rows(labelled, laid_out=Batch(features, labels, weights), sent=sent)


def _tree_of(body: bytes, nodes: NDArray[np.int32]) -> "_Tree":
    spans = nodes[ID + 1 :, START : LENGTH + 1].tolist()
    tokens = b",".join([body[start : start + length] for start, length in spans if length >= 0])
    make = _remembered_tree if len(tokens) + len(nodes) <= _REMEMBERED_BYTES else _Tree
    return make(tokens, nodes[ID + 1 :].take(_SHAPE, axis=1).tobytes())


class _Tree:
    """The feature, set member or label that each of the kernel's nodes stands for."""

    def __init__(self, spelled: bytes, shape: bytes) -> None:
        """`spelled` has the nodes' tokens, and `shape` their columns `_SHAPE`."""
        described = np.frombuffer(shape, np.int32).reshape(-1, len(_SHAPE)).tolist()
        count = ID + 1 + len(described)
        tokens: list[Any] = _decode_values(b"[%b]" % spelled)
        _require(len(tokens) == sum(length >= 0 for _, length, _ in described))
        tokens.reverse()
        self.labels: list[Label] = []
        self.label_codes = np.full(count, -1, np.int32)
        names: dict[int, Any] = {}
        taken: dict[str, int] = {}
        leaves: list[tuple[bool, Any, str | None, int]] = []
        for node, (parent, length, used) in enumerate(described, ID + 1):
            step: Any = tokens.pop() if length >= 0 else ~length
            if parent == ~LABEL:
                self.label_codes[node] = len(self.labels)
                self.labels.append(step)
            elif parent < 0:
                leaves.append((True, names[~parent], step, node))
            else:
                name = names[node] = step if parent == FEATURES else f"{names[parent]}.{step}"
                named = isinstance(name, str)
                # One name by two paths, or in two spellings, may be twice in one sample.
                _require(not named or (len(name) <= LONGEST_NAME and name not in taken))
                taken[name] = node
                if used:
                    leaves.append((named, name, None, node))
        leaves.sort(key=lambda leaf: (*leaf[:2], leaf[2] is not None, leaf[2]))
        fields: dict[Field, int] = {}
        self.members: list[str] = []
        ranks, meanings = [0] * count, [(0, -1)] * count
        for rank, (_, name, member, node) in enumerate(leaves):
            field = fields.setdefault(name if member is None else (name,), len(fields))
            ranks[node], meanings[node] = rank, (field, -1)
            if member is not None:
                meanings[node] = field, len(self.members)
                self.members.append(member)
        self.ranks, self.meanings = np.array(ranks, np.int32), np.array(meanings, np.int32)
        self.fields, self.types = named_fields(fields)


_remembered_tree = lru_cache(maxsize=8)(_Tree)
"""A steady producer's bodies all have the same keys."""


def _features(found: Buffers, rows: int, tree: _Tree, strings: Joined) -> Dense | Cells:
    starts = frozen(found.rows[: rows + 1, FIRST_CELL], np.int64)
    widths = found.rows[:rows, WIDTH].copy()
    order = in_order(starts, frozen(found.node[: starts[-1]], np.int32), tree.ranks)
    field, number, string = np.empty_like(order), np.empty(len(order)), np.empty_like(order)
    meanings = tree.meanings
    if tree.members:
        meanings = meanings.copy()
        meanings[meanings[:, 1] >= 0, 1] += len(strings)
    numbers = json_kernel.gather(order, found, meanings, field, number, string)
    full = len(order) == rows * len(tree.fields) > 0 and (widths == widths[0]).all()
    if full and numbers and not len(strings):
        names = None if widths[0] >= 0 else tuple(map(str, tree.fields))
        return Dense(number.reshape(rows, -1), names)
    if tree.members:
        strings = _extended(strings, tree.members)
    return Cells(tree.fields, widths, starts, field, number, string, strings, tree.types)


def _weights(
    values: NDArray[np.object_], rows: NDArray[np.int32], count: int
) -> NDArray[np.float64] | None:
    _require({*map(type, values.tolist())} <= {int, float})
    weights = np.ones(count)
    weights[rows] = values
    return checked_weights(weights)


class _RowsWithIds(Sequence[SentRow]):
    """Their features are cut out of the body on first use, since most samples' ids go unused."""

    def __init__(
        self, body: bytes, found: Buffers, ids: list[Any], rows: NDArray[np.int32]
    ) -> None:
        if not ({*map(type, ids)} == {str} and all(ids) and max(map(len, ids)) <= LONGEST_NAME):
            rows = rows[np.array([one is not None for one in ids], np.bool_)]
            ids = [one for one in ids if one is not None]
            _require(not any(map(id_fault, ids)))
        self._body, self._ids, self._rows = body, ids, rows
        self._spans = found.rows[rows, FEATURES_START : FEATURES_END + 1]

    @cached_property
    def _listed(self) -> list[SentRow]:
        body, (starts, ends) = self._body, self._spans.T.tolist()
        texts = [body[start:end] for start, end in zip(starts, ends, strict=True)]
        return list(map(SentRow, self._rows.tolist(), map(str, self._ids), texts))

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, at: Any) -> Any:
        return self._listed[at]

    def __iter__(self) -> Iterator[SentRow]:
        return iter(self._listed)


def _extended(strings: Joined, more: list[str]) -> Joined:
    added = Joined.of(more)
    offsets = np.append(strings.offsets, added.offsets[1:] + len(strings.text))
    return Joined(strings.text + added.text, offsets)
