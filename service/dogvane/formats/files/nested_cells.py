"""A list or an object in one cell of a table, as JSON, Python, NumPy or PostgreSQL print it."""

import ast
import json
import re
import warnings
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.formats.files.chunks import Words
from dogvane.formats.files.options import FileOptions, InvalidLine

_NUMBER = r"(?:[-+]?(?:\d++\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|null|none))"
_VECTOR = re.compile(rf"\[\s*+(?:{_NUMBER}(?:[\s,]++|(?=])))++]|\{{{_NUMBER}(?:,{_NUMBER})*+}}")
_OPENINGS = ("[", "{", "(", "c(", "array(", "tensor(")
# Without its space, (1,234) is a negative number.
_CALL = re.compile(r"c?\(([^,]*+, .*)\)|(?:array|tensor)\(\[([^]]*+)][^)]*+\)", re.S)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_LONGEST_LITERAL = 2**16
"""Python's parser takes a hundred times the memory of its text."""


def without_nan(word: str) -> float | None:
    """For JSON's decoder: Python's own encoder writes NaN for a missing number."""
    return None if word == "NaN" else float(word)


_decode = json.JSONDecoder(parse_constant=without_nan).decode


class Nesting:
    """Whether a column holds lists or objects: it does if most of its cells do."""

    def __init__(self, possible: bool, only_sets: bool) -> None:
        """With `only_sets`, only lists of strings count, as for a feature that is a category."""
        self._possible, self._only_sets = possible, only_sets
        self._nested = self._flat = 0
        self._first_flat: tuple[int, str] | None = None

    @property
    def holds(self) -> bool:
        return self._nested > self._flat

    def take(self, words: Words, lines: NDArray[np.int64]) -> Words:
        if not self._possible:
            return words
        flat = given = words.codes >= 0
        if any(map(methodcaller("startswith", _OPENINGS), words.values)):
            nested = list(map(_nested_value, words.values))
            if self._only_sets:
                nested = [value if _is_set(value) else None for value in nested]
            flat = given & np.array([value is None for value in nested])[words.codes]
            words = words._replace(nested=nested)
        self._flat += int(flat.sum())
        self._nested += int(given.sum() - flat.sum())
        if self._first_flat is None and flat.any():
            row = int(flat.argmax())
            self._first_flat = int(lines[row]), words.values[words.codes[row]]
        return words

    def settle(self, name: str, options: FileOptions) -> None:
        if self.holds and self._first_flat:
            line, cell = self._first_flat
            raise InvalidLine(
                f"{quoted(cell)} is not a list or an object, though {self._nested:,} cells of the"
                f" column are; mend it, or pass {options.flag('type', f'{name}=text')}",
                line,
                name,
            )

    def settled(self) -> "Nesting":
        """A `Nesting` for reading the same cells again, with the decision already made."""
        again = Nesting(self.holds, only_sets=False)
        again._nested = int(self.holds)
        return again


def _is_set(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _nested_value(cell: str) -> list[Any] | dict[str, Any] | None:
    """None if the cell is only text."""
    if call := _CALL.fullmatch(cell):
        cell = _NUMPY_SCALAR.sub(r"\1", f"[{call[1] or call[2]}]")
        if not _VECTOR.fullmatch(cell):
            return None
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    try:
        return _decode(cell)  # type: ignore[no-any-return]
    except (ValueError, RecursionError):
        cell = _NUMPY_SCALAR.sub(r"\1", cell)
    if _VECTOR.fullmatch(cell):
        items = cell[1:-1].replace(",", " ").split()
        return [None if item[0] in "nN" else float(item) for item in items]
    return _literal(cell) if len(cell) <= _LONGEST_LITERAL else None


def _literal(cell: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            # NumPy puts no commas between strings, and Python would join them.
            value = ast.literal_eval(re.sub(r"""(?<=[^\s\[,:]['"])\s+(?=['"])""", ",", cell))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    if isinstance(value, set):
        return sorted(value) if all(isinstance(item, str) for item in value) else None
    return value if isinstance(value, list | dict) else None
