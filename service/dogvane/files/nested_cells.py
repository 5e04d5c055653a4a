"""A list or an object in one cell of a table, as JSON, Python, NumPy or PostgreSQL print it."""

import ast
import json
import re
import warnings
from typing import Any

_NUMBER = r"(?:[-+]?(?:\d++\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|null|none))"
_VECTOR = re.compile(rf"\[\s*+(?:{_NUMBER}(?:[\s,]++|(?=])))++]|\{{{_NUMBER}(?:,{_NUMBER})*+}}")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_LONGEST_LITERAL = 2**16
"""Python's parser takes a hundred times the memory of its text."""


def without_nan(word: str) -> float | None:
    """For JSON's decoder: Python's own encoder writes NaN for a missing number."""
    return None if word == "NaN" else float(word)


_decode = json.JSONDecoder(parse_constant=without_nan).decode


def nested_value(cell: str) -> list[Any] | dict[str, Any] | None:
    """None if the cell is only text."""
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
