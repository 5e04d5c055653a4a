"""A list or an object in a cell: Arrow's own, or as JSON, Python, NumPy or PostgreSQL print it."""

import ast
import json
import re
import warnings
from datetime import time
from typing import Any

_NUMBER = r"(?:[-+]?(?:\d++\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|null|none))"
_VECTOR = re.compile(rf"\[\s*+(?:{_NUMBER}(?:[\s,]++|(?=])))++]|\{{{_NUMBER}(?:,{_NUMBER})*+}}")
OPENINGS = ("[", "{", "(", "c(", "array(", "tensor(")
# Without its space, (1,234) is a negative number.
_CALL = re.compile(r"c?\(([^,]*+, .*)\)|(?:array|tensor)\(\[([^]]*+)][^)]*+\)", re.S)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_LONGEST_LITERAL = 2**16
"""Python's parser takes a hundred times the memory of its text."""
DECODER = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))
"""Python's own encoder writes NaN for a missing number."""


def as_in_json(value: Any) -> Any:
    """A value from Arrow as JSON would give it: keys and bytes are strings, and NaN is missing."""
    if isinstance(value, dict):
        return {str(key): as_in_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_in_json, value))
    if isinstance(value, bytes | time):
        return value.decode(errors="replace") if isinstance(value, bytes) else value.isoformat()
    return value if value == value else None


def is_set(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def nested_value(cell: str) -> list[Any] | dict[str, Any] | None:
    """None if the cell is only text."""
    if call := _CALL.fullmatch(cell):
        cell = _NUMPY_SCALAR.sub(r"\1", f"[{call[1] or call[2]}]")
        if not _VECTOR.fullmatch(cell):
            return None
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    try:
        return DECODER.decode(cell)  # type: ignore[no-any-return]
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
