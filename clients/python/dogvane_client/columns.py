"""Reads arrays and data frames as typed columns. pandas, Polars and Arrow need not be installed."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from dogvane_client.errors import InvalidInput, invalid_sample
from dogvane_client.scoring.spellings import means_missing, number_in
from dogvane_client.values import builtin, is_absent

Column = NDArray[Any]
"""Numbers, where NaN is missing; or objects, each a string or None unless its table is `nested`."""

_RICH_TYPES = ("date", "timestamp", "struct", "list", "large_list", "fixed_size", "array", "map")
_CATEGORY_TYPES = ("categor", "enum", "dictionary")
_ARROW_ONLY_TYPES = ("string_view", "extension<arrow.uuid>")
_TEMPORAL = (date, time, timedelta, np.datetime64, np.timedelta64)
_LARGEST_EXACT = 2**53
"""Beyond this, a float cannot tell neighbouring integers apart."""


@dataclass(slots=True)
class Table:
    """Either one matrix of numbers, whose rows are lists, or columns by name."""

    rows: int
    matrix: Any = None
    columns: dict[str, Column] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    """The types of the columns of strings. With "infer", the server decides by the values."""
    nested: bool = False
    """Whether a column holds dicts or lists, so that only `tables.rows_of` can give its rows."""
    dense: bool = False
    """Whether a sparse matrix is given with its zeros, however wide it is."""


def split(given: Any, **roles: str | Iterable[Any] | None) -> tuple[Table, dict[str, NDArray[Any]]]:
    """The features of a table, and the columns that play other roles: labels, weights or ids."""
    raw = named_columns(given)
    rows = given.shape[0]
    others = {}
    for role, source in roles.items():
        if isinstance(source, str):
            if raw is None or source not in raw:
                raise InvalidInput(
                    f"there is no column {source!r}; give `{role}`,"
                    " as the name of a column or as one value for each row"
                )
            source = raw.pop(source)
        if source is not None:
            others[role] = _one_a_row(source, rows, role)
    if raw is None:
        return Table(rows, _matrix(given)), others
    if not raw:
        raise InvalidInput("there is no column of features")
    table = Table(rows)
    for name, column in raw.items():
        _add_column(table, name, column)
    return table, others


def array_of(given: Any) -> NDArray[Any]:
    """Like `np.asarray`, but a masked or null value stays missing, and an integer stays exact."""
    if isinstance(given, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(given), np.array(None), given.data)
    if _type_name(given).startswith("dictionary"):
        return _cells_of(given)
    values = np.asarray(given)
    # NumPy makes floats of a column of integers that has a gap.
    if values.ndim == 1 and values.dtype.kind == "f" and _is_beyond_exact(values):
        return values if isinstance(given, np.ndarray) else _cells_of(given)
    return values


def is_missing(cell: object) -> bool:
    return bool(cell != cell) if isinstance(cell, float | np.floating) else is_absent(cell)


def named_columns(given: Any) -> dict[str, Any] | None:
    """A table's columns as its library gives them, or None if they have no names."""
    fields = getattr(getattr(given, "dtype", None), "names", None)
    names = getattr(given, "column_names", fields or getattr(given, "columns", None))
    # A frame made from an array has the columns 0, 1, ..., which name nothing.
    if names is None or list(names) == list(range(len(names))):
        return None
    columns: dict[str, Any] = {}
    for name in names:
        if str(name) in columns:
            raise InvalidInput(f"two columns have the name {str(name)!r}")
        columns[str(name)] = given[name]
    return columns


def _matrix(given: Any) -> Any:
    matrix = given.tocsr() if hasattr(given, "tocsr") else array_of(given)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InvalidInput(f"an array must have rows and columns, not the shape {matrix.shape}")
    if matrix.dtype.kind not in "biufOUT":
        raise InvalidInput(f"an array must hold numbers or strings, not {matrix.dtype}")
    if hasattr(matrix, "tocsr"):
        return matrix
    may_hold_integers = matrix.dtype.kind in "iu" or hasattr(given, "dtypes")
    if may_hold_integers and matrix.dtype.kind in "iuf" and _is_beyond_exact(matrix):
        return np.asarray(given.astype(object))
    return matrix


def _one_a_row(source: Any, rows: int, role: str) -> NDArray[Any]:
    if hasattr(source, "__array__"):
        values = array_of(source)
    elif isinstance(source, Iterable):
        values = np.fromiter(source, object)
    else:
        raise InvalidInput(f"`{role}` must hold one value for each row, or name a column")
    if values.shape not in ((rows,), (rows, 1)):
        found = f"{len(values)} {role}" if values.ndim == 1 else f"{role} of shape {values.shape}"
        raise InvalidInput(f"there are {rows} rows, but {found}")
    return values.reshape(rows)


def _add_column(table: Table, name: str, column: Any) -> None:
    dtype = _type_name(column)
    is_rich = dtype.startswith(_RICH_TYPES + _CATEGORY_TYPES + _ARROW_ONLY_TYPES)
    values = _cells_of(column) if is_rich else array_of(column)
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    kinds = set(map(type, values)) if values.dtype == object else set()
    is_temporal = any(issubclass(kind, _TEMPORAL) for kind in kinds)
    is_category = UUID in kinds or (dtype.startswith(_CATEGORY_TYPES) and not is_temporal)
    if any(issubclass(kind, Mapping | list | tuple | Set | np.ndarray) for kind in kinds):
        keys = object if "map<" in dtype else str
        table.columns[name] = np.fromiter((_with_maps(cell, keys) for cell in values), object)
        table.nested = True
    elif is_category or _holds_long_ids(values, kinds):
        cells = [None if is_missing(cell) else _spelled(cell) for cell in values.tolist()]
        table.columns[name], table.types[name] = np.array(cells, object), "category"
    else:
        if is_temporal:
            values = np.fromiter(
                (builtin(c) if isinstance(c, _TEMPORAL) else c for c in values), object
            )
        table.columns[name] = _typed(name, values)
        if table.columns[name].dtype == object:
            timed = any(issubclass(kind, date | np.datetime64) for kind in kinds)
            table.types[name] = "time" if timed else "infer"


def _type_name(column: Any) -> str:
    return str(getattr(column, "dtype", getattr(column, "type", ""))).lower()


def _is_beyond_exact(numbers: NDArray[Any]) -> bool:
    if numbers.itemsize <= 2:  # A float16 cannot even hold the bound.
        return False
    return bool(((numbers >= _LARGEST_EXACT) | (numbers <= -_LARGEST_EXACT)).any())


def _holds_long_ids(values: NDArray[Any], kinds: set[type]) -> bool:
    """Whether a column has integers too long for a float. Those are ids, not quantities."""
    if any(issubclass(kind, Integral | Decimal) for kind in kinds):
        digits = [str(cell).removeprefix("-") for cell in values if not is_missing(cell)]
        return (
            all(map(str.isdecimal, digits)) and max(map(int, digits), default=0) >= _LARGEST_EXACT
        )
    return values.dtype.kind in "iu" and _is_beyond_exact(values)


def _with_maps(cell: Any, keys: type) -> Any:
    """Turn maps into dicts. Arrow gives a map, also to pandas, as a list of pairs."""
    if isinstance(cell, dict):
        return {key: _with_maps(value, keys) for key, value in cell.items()}
    if not (isinstance(cell, list) and cell and isinstance(cell[0], tuple | dict | list)):
        return cell
    if all(type(pair) is tuple and len(pair) == 2 and isinstance(pair[0], keys) for pair in cell):
        return {str(key): _with_maps(value, keys) for key, value in cell}
    return [_with_maps(item, keys) for item in cell]


def _cells_of(column: Any) -> NDArray[np.object_]:
    """The cells as Python objects. Through NumPy, a time would lose its zone and local hour."""
    listed = getattr(column, "to_pylist", None) or getattr(column, "to_list", None)
    return np.fromiter(listed() if listed else column, object)


def _spelled(cell: object) -> str:
    # A column of integers turns into floats as soon as one of them is missing.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _number_or_text(text: str) -> float | str | None:
    """Among numbers, a word such as N/A is missing and a quoted number is one, as in a request."""
    number = number_in(text)
    return None if means_missing(text) else text if number is None else number


def _typed(name: str, values: NDArray[Any]) -> Column:
    if values.ndim == 1 and values.dtype.kind in "biuf":
        return values
    if values.ndim != 1 or values.dtype.kind not in "OUT":
        raise InvalidInput(
            f"the column {name!r} holds {values.dtype}; turn it into numbers, or drop it"
        )
    cells = [c if type(c) is str or not is_missing(c) else None for c in values.tolist()]
    if any(issubclass(kind, Real | Decimal) for kind in set(map(type, cells))):
        cells = [_number_or_text(cell) if type(cell) is str else cell for cell in cells]
    strings = isinstance(next((cell for cell in cells if cell is not None), None), str)
    allowed = (str,) if strings else (Real, Decimal, np.bool_)
    kinds = {k for k in set(map(type, cells)) - {type(None)} if not issubclass(k, allowed)}
    if kinds:
        row = next(row for row, cell in enumerate(cells) if type(cell) in kinds)
        reason = "is neither a number nor a string"
        if isinstance(cells[row], str | Real):
            reason = f"stands in a column of {'strings' if strings else 'numbers'}"
        raise invalid_sample(f"{cells[row]!r:.60} {reason}", row, name)
    try:
        return np.array(cells, object if strings else np.float64)
    except OverflowError:
        raise InvalidInput(f"the column {name!r} holds a number that is too large") from None
