"""Checks the features and labels of samples, and lays them out in columns."""

import math
import struct
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, compress, starmap
from operator import is_not, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidSample
from dogvane.samples.batch import Cells, Dense, FeatureType, Joined, Labels, cells_of_table
from dogvane.samples.labels import Label
from dogvane.samples.nested import SCALARS, flattened, is_flat, plain
from dogvane.samples.values import (
    LARGEST_EXACT,
    SampleTooLarge,
    check_names,
    surely_within,
    text_fault,
    value_fault,
)

MOST_VALUES = 2**20
"""The most values in one sample. The model's own limit is checked later."""
_FEW_ROWS = 8

Field = str | int | tuple[str]
"""A name, a position in a list, or the name of a set."""


def laid_out(rows: list[Any]) -> Dense | Cells:
    if table := _table_of(rows):
        return table
    flat = [_flat(features, row) for row, features in enumerate(rows)]
    changed = any(map(is_not, flat, rows))
    return (changed and _table_of(flat)) or _cells_of(flat)


def named_fields(
    fields: Iterable[Field],
) -> tuple[tuple[str | int, ...], tuple[FeatureType | None, ...] | None]:
    """Give `Cells.fields` and `Cells.types`, in which a set is a category."""
    fields = tuple(fields)
    if tuple not in set(map(type, fields)):
        return fields, None  # type: ignore[return-value]
    names = tuple(one[0] if isinstance(one, tuple) else one for one in fields)
    return names, tuple("category" if isinstance(one, tuple) else None for one in fields)


def _table_of(rows: list[Any]) -> Dense | Cells | None:
    """Lay out rows that all have one shape, without a Python loop. Give None for other rows."""
    first = rows[0]
    shape = type(first)
    if shape not in (list, dict) or not first or set(map(type, rows)) != {shape}:
        return None
    width = len(first)
    if set(map(len, rows)) != {width} or width > MOST_VALUES:
        return None
    if shape is list:
        return _dense_of(rows, width, None)
    check_names(tuple(first))
    names = tuple(sorted(first))
    is_string = [type(first[name]) is str for name in names]
    try:
        if not any(is_string):
            if dense := _dense_of(_picked(rows, names), width, names):
                return dense
        elif len(rows) > _FEW_ROWS and (cells := _by_columns(rows, names, is_string)):
            return cells
        values = list(chain.from_iterable(_picked(rows, names)))
    except KeyError:
        return None
    if not SCALARS.issuperset(map(type, values)):
        return None
    number, string, strings = coded(values, lambda cell: (cell // width, names[cell % width]))
    return cells_of_table(
        list(map(str, names)), number.reshape(-1, width), string, Joined.of(strings)
    )


def _picked(rows: list[Any], names: Sequence[str]) -> Iterable[tuple[Any, ...]]:
    found = map(itemgetter(*names), rows)
    return found if len(names) > 1 else zip(found)


def _by_columns(rows: list[Any], names: tuple[str, ...], is_string: list[bool]) -> Cells | None:
    """For rows with ASCII strings under some names, and numbers under the others. Else None."""
    strings = list(chain.from_iterable(_picked(rows, list(compress(names, is_string)))))
    if set(map(type, strings)) != {str} or not (joined := Joined.of(strings)).text.isascii():
        return None
    shape, mask = (len(rows), len(names)), np.array(is_string)
    number, string = np.full(shape, np.nan), np.full(shape, -1, np.int32)
    string[:, mask] = np.arange(len(strings)).reshape(len(rows), -1)
    if others := list(compress(names, ~mask)):
        picked = list(_picked(rows, others))
        plain_numbers = set(map(type, chain.from_iterable(picked))) <= {int, float, bool}
        if not plain_numbers or not (dense := _dense_of(picked, len(others), None)):
            return None
        number[:, ~mask] = dense.values
    return cells_of_table(list(map(str, names)), number, string, joined)


def _dense_of(rows: Iterable[Any], width: int, names: tuple[str, ...] | None) -> Dense | None:
    try:
        packed = b"".join(starmap(struct.Struct(f"{width}d").pack, rows))
    except (struct.error, TypeError, OverflowError):
        return None
    values = np.frombuffer(packed).reshape(-1, width)
    exact = surely_within(values, LARGEST_EXACT) or np.abs(values).max() < LARGEST_EXACT
    return Dense(values, names) if exact else None


def _flat(features: Any, row: int) -> list[Any] | dict[str, Any]:
    if type(features) is dict and is_flat(features):
        return features
    if isinstance(features, Mapping):
        return flattened(features, row)
    if isinstance(features, list | tuple) or (isinstance(features, np.ndarray) and features.ndim):
        return features if type(features) is list else list(features)
    raise InvalidSample(f"features must be a list or an object, not {type(features).__name__}", row)


def _cells_of(rows: list[Any]) -> Cells:
    fields: dict[Field, int] = {}
    layouts: dict[object, tuple[list[str], array[int]]] = {}
    field = array("i")
    values: list[Any] = []
    widths, starts = [], [0]
    for row, given in enumerate(rows):
        named = type(given) is dict
        if len(given) > MOST_VALUES:
            raise SampleTooLarge(f" has {len(given)} features, too many (--max-features)", row)
        sets = [name for name, value in given.items() if type(value) is list] if named else []
        key = (tuple(given), *sets) if named else len(given)
        if (layout := layouts.get(key)) is None:
            if named:
                check_names(tuple(given), row)
            elif not given:
                raise InvalidSample("the list of features is empty", row)
            names = sorted(map(str, given)) if named else []
            keys = [(n,) if type(given[n]) is list else n for n in names] or range(len(given))
            places = [fields.setdefault(one, len(fields)) for one in keys]
            layout = layouts[key] = names, array("i", places)
        if sets:
            for name, place in zip(*layout, strict=True):
                members = given[name] if type(given[name]) is list else [given[name]]
                values += members
                field.extend([place] * len(members))
        else:
            values += map(given.__getitem__, layout[0]) if named else given
            field += layout[1]
        widths.append(-1 if named else len(given))
        starts.append(len(values))

    found, types = named_fields(fields)

    def place_of(cell: int) -> tuple[int, str]:
        name = found[field[cell]]
        row = int(np.searchsorted(starts, cell, side="right")) - 1
        return row, name if isinstance(name, str) else f"x{name}"

    number, string, strings = coded(values, place_of)
    return Cells(
        fields=found,
        widths=np.array(widths, np.int32),
        starts=np.array(starts, np.int64),
        field=np.frombuffer(field, np.int32),
        number=number,
        string=string,
        strings=strings,
        types=types,
    )


def coded(
    values: list[Any], place_of: Callable[[int], tuple[int, str]]
) -> tuple[NDArray[np.float64], NDArray[np.int32], list[str]]:
    """Give `number`, `string` and `strings` of `Cells`. `place_of` locates a cell for an error."""
    if _are_distinct_ascii(values):
        return np.full(len(values), np.nan), np.arange(len(values), dtype=np.int32), values
    number = array("d", [math.nan]) * len(values)
    string = array("i", [-1]) * len(values)
    strings: dict[str, int] = {}
    for cell, value in enumerate(values):
        kind = type(value)
        if (kind is float or kind is int) and -LARGEST_EXACT < value < LARGEST_EXACT:
            number[cell] = value
        elif kind is str and (value.isascii() or not text_fault(value)):
            string[cell] = strings.setdefault(value, len(strings))
        elif value is not None:
            value = plain(value)
            if fault := value_fault(value):
                raise InvalidSample(fault, *place_of(cell))
            if not isinstance(value, str):
                number[cell] = float(value)
            if isinstance(value, str) or (isinstance(value, int) and abs(value) > LARGEST_EXACT):
                string[cell] = strings.setdefault(str(value), len(strings))
    return np.frombuffer(number, np.float64), np.frombuffer(string, np.int32), list(strings)


def _are_distinct_ascii(values: list[Any]) -> bool:
    """Such values, which most texts are, need not be checked or numbered one by one."""
    try:
        ascii_only = all(map(str.isascii, values))
    except TypeError:
        return False
    return ascii_only and set(map(type, values)) == {str} and len(set(values)) == len(values)


def coded_labels(codes: NDArray[np.integer], values: Sequence[Label]) -> Labels:
    """Make labels from indices into `values`, keeping only the values that occur."""
    used, recoded = renumbered(codes)
    return Labels(recoded.astype(np.uint8), tuple(values[code] for code in used))


def renumbered(codes: NDArray[np.integer]) -> tuple[list[int], NDArray[np.int32]]:
    """Give the distinct codes in order of first appearance, and each code's index among them."""
    used = codes[first_places(codes)]
    places = np.zeros(int(used.max(initial=0)) + 1, np.int32)
    places[used] = np.arange(len(used))
    return used.tolist(), places.take(codes)


def first_places(codes: NDArray[np.integer]) -> NDArray[np.intp]:
    """Give the index at which each distinct code first appears, in ascending order."""
    count = int(codes.max(initial=0)) + 1
    if codes.dtype == np.uint8:
        # Searching bytes is far quicker than sorting them.
        first = np.fromiter(map(codes.tobytes().find, range(count)), np.intp)
    elif count <= len(codes):
        first = np.full(count, len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
    else:
        first = np.unique(codes, return_index=True)[1]
    return np.sort(first[(first >= 0) & (first < len(codes))])
