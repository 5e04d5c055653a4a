"""Packs arrays and data frames into msgpack blocks, with no Python loop over rows of numbers."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from dogvane_client import records
from dogvane_client.calls import Call, Plan, model_path
from dogvane_client.columns import Table, array_of, is_missing, named_columns, split
from dogvane_client.errors import InvalidInput, NotFound, invalid_sample
from dogvane_client.records import BODY_BYTES, Packed

MOST_LABELS = 255
WIDEST_DENSE = 1024
"""A sparse matrix with more columns than this may be sent without its zeros."""

_LARGEST_SET = 4096
_SET_MEMBER = re.compile(r"nonzero\d+=")
_MOST_FEATURES = 65_536
"""A server's usual limit, beyond which no matrix can be sent with its zeros."""


def labelled(
    given: Any,
    labels: str | Iterable[Any] | None,
    weights: str | Iterable[Any] | None,
    most_rows: int | None,
    dense: bool = False,
) -> Iterator[Packed]:
    table, others = split(given, labels="label" if labels is None else labels, weights=weights)
    table.dense = dense
    if not fits_a_block(table):
        samples = records.samples(rows_of(table), others["labels"], others.get("weights"))
        yield from records.packed(samples, most_rows)
        return
    codes, classes = _coded(others["labels"])
    scales = None if weights is None else _weights(others["weights"])
    for part in _parts(table, most_rows, extra_bytes=1 if scales is None else 9):
        block = _block(table, part) | {"labels": codes[part].tobytes(), "classes": classes}
        if scales is not None:
            block["weights"] = scales[part].tobytes()
        yield _packed(part, block)


def unlabelled(
    given: Any, ids: str | Iterable[Any] | None, most_rows: int, dense: bool = False
) -> Iterator[Packed]:
    table, others = split(given, ids=ids)
    table.dense = dense
    if ids is not None or not fits_a_block(table):
        yield from records.packed(records.queries(rows_of(table), others.get("ids")), most_rows)
        return
    for part in _parts(table, most_rows, extra_bytes=0):
        yield _packed(part, _block(table, part))


def late_labels(given: Any) -> Iterator[dict[str, Any]]:
    """The rows of a table of labels. A gap in it never withdraws a label."""
    columns = named_columns(given) or {}
    if not columns.keys() >= {"id", "label"}:
        raise InvalidInput("a table of labels needs the columns 'id' and 'label'")
    ids, labels = (array_of(columns[name]).tolist() for name in ("id", "label"))
    voids = array_of(columns["void"]).tolist() if "void" in columns else [False] * len(ids)
    voids = [not is_missing(void) and void == 1 for void in voids]
    for row, (label, void) in enumerate(zip(labels, voids, strict=True)):
        if is_missing(label) and not void:
            raise invalid_sample("the label is missing", row)
    for case, label, void in zip(ids, labels, voids, strict=True):
        yield {"id": case, "void": True} if void else {"id": case, "label": label}


def stays_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr") and matrix.shape[1] > WIDEST_DENSE


def needs_its_zeros(name: str, given: Any) -> Plan[bool]:
    """Whether a wide sparse matrix is sent as lists. It is, unless it is too wide for that, or
    the model `name` has learned such matrices without their zeros, as a `Classifier` does.
    """
    if not stays_sparse(given) or given.shape[1] > _MOST_FEATURES:
        return False
    try:
        state = yield Call("GET", model_path(name))
    except NotFound:
        return True
    return not any(map(_SET_MEMBER.match, state["feature_names"]))


def fits_a_block(table: Table) -> bool:
    if table.matrix is None:
        return not table.nested
    return table.matrix.dtype.kind in "biuf" and (table.dense or not stays_sparse(table.matrix))


def _parts(table: Table, most_rows: int | None, extra_bytes: int) -> Iterator[slice]:
    strings = [column for column in table.columns.values() if column.dtype == object]
    width = len(table.columns) - len(strings) if table.matrix is None else table.matrix.shape[1]
    row_bytes = max(1, width * _dtype(table).itemsize + extra_bytes)
    step = max(1, min(BODY_BYTES // row_bytes, most_rows or table.rows))
    ends = None
    if strings and not table.nested:
        sizes = np.full(table.rows, row_bytes)
        for column in strings:
            sizes += np.fromiter((len(cell or "") + 2 for cell in column), int, table.rows)
        ends = np.concatenate([[0], np.cumsum(sizes)])
    start = 0
    while start < table.rows:
        stop = min(start + step, table.rows)
        if ends is not None:
            full = int(np.searchsorted(ends, ends[start] + BODY_BYTES, side="right")) - 1
            stop = min(stop, max(start + 1, full))
        yield slice(start, stop)
        start = stop


def _dtype(table: Table) -> np.dtype[Any]:
    arrays = table.columns.values() if table.matrix is None else [table.matrix]
    single = all(array.dtype in (np.float32, object) for array in arrays)
    return np.dtype("<f4" if single else "<f8")


def _matrix_part(table: Table, part: slice) -> Any:
    rows = table.matrix[part]
    return rows.toarray() if hasattr(rows, "toarray") else rows


def _block(table: Table, part: slice) -> dict[str, Any]:
    dtype = _dtype(table)
    block: dict[str, Any] = {"dtype": dtype.str, "missing": True}
    if table.matrix is not None:
        values = np.ascontiguousarray(_matrix_part(table, part), dtype)
    else:
        numbers = [column for column in table.columns.values() if column.dtype != object]
        values = np.empty((part.stop - part.start, len(numbers)), dtype)
        for place, column in enumerate(numbers):
            values[:, place] = column[part]
        block["names"] = list(table.columns)
        if strings := {n: c[part].tolist() for n, c in table.columns.items() if c.dtype == object}:
            block |= {"strings": strings, "types": table.types}
    return block | {"shape": values.shape, "features": values.reshape(-1).view(np.uint8).data}


def _packed(part: slice, block: dict[str, Any]) -> Packed:
    try:
        return Packed(part.start, msgpack.packb(block))
    except (UnicodeError, OverflowError) as error:
        for name, cells in block.get("strings", {}).items():
            if isinstance(error, UnicodeEncodeError) and error.object in cells:
                row = part.start + cells.index(error.object)
                raise invalid_sample("the text is not valid Unicode", row, name) from None
        raise InvalidInput(f"a label or a column's name cannot be sent: {error}") from None


def rows_of(table: Table) -> Iterator[Any]:
    """The rows as dicts or lists, for what a block cannot carry."""
    if stays_sparse(table.matrix) and not table.dense:
        yield from _sparse_rows(table.matrix)
        return
    for part in _parts(table, None, extra_bytes=0):
        if table.matrix is not None:
            rows = _matrix_part(table, part).tolist()
        else:
            rows = zip(*(column[part].tolist() for column in table.columns.values()), strict=True)
        for row in rows:
            cells = [None if is_missing(cell) else cell for cell in row]
            yield dict(zip(table.columns, cells, strict=True)) if table.columns else cells


def _sparse_rows(matrix: Any) -> Iterator[dict[str, Any]]:
    """Each row as its values that are not zero, named `x12`, and sets of their columns' numbers.

    A model takes an absent number for missing, not for zero, so the sets tell it which is which.
    """
    matrix = matrix.copy()
    matrix.sum_duplicates()
    for start, stop in pairwise(matrix.indptr.tolist()):
        row: dict[str, Any] = {}
        cells = matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist()
        for column, value in zip(*cells, strict=True):
            if value and not is_missing(value):
                row[f"x{column}"] = value
                row.setdefault(f"nonzero{column // _LARGEST_SET}", []).append(str(column))
        yield row


def _coded(labels: NDArray[Any]) -> tuple[NDArray[np.uint8], list[Any]]:
    """A byte for each label, and the labels that the bytes stand for."""
    if labels.dtype.kind in "biuf" and ((ones := labels == 1) | (labels == 0)).all():
        return ones.view(np.uint8), np.array([0, 1], labels.dtype).tolist()
    if labels.dtype.kind not in "biufOUT":
        raise InvalidInput(f"labels must be numbers, booleans or strings, not {labels.dtype}")
    codes: dict[Any, int] = {}
    coded = bytearray(len(labels))
    for row, label in enumerate(labels.tolist()):
        if not isinstance(label, str | int | float | np.generic) or label not in codes:
            if is_missing(label):
                raise invalid_sample("the label is missing", row)
            if not isinstance(label, str | int | float | np.bool_ | np.number):
                raise invalid_sample(f"{label!r:.60} cannot be a label", row)
            if len(codes) == MOST_LABELS:
                reason = f"more than {MOST_LABELS} different labels; a label must name a class"
                raise invalid_sample(reason, row)
            codes[label] = len(codes)
        coded[row] = codes[label]
    classes = [label.item() if isinstance(label, np.generic) else label for label in codes]
    return np.frombuffer(coded, np.uint8), classes


def _weights(weights: NDArray[Any]) -> NDArray[np.float64]:
    try:
        return weights.astype("<f8")
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput("the weights must be numbers") from None
