"""Predictions as CSV that neither a terminal nor a spreadsheet would run."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

# A spreadsheet that splits on semicolons starts a cell at each one, and heeds no quote mid-cell.
_FORMULA = re.compile(r'(?:\A|(?<=;))(?=[\s"]*+(?:[=@＝＠＋－]|[+\-](?!\d+(\.\d+)?\Z)))')
_NEEDS_QUOTES = re.compile(r'[",;]')


def header(classes: Sequence[str]) -> list[str]:
    return ["label", "score", "probability", *(f"p({name})" for name in classes)]


def cells(prediction: Mapping[str, Any], classes: Sequence[str]) -> list[object]:
    """A prediction as the service gives it, under `header`."""
    shares = prediction.get("probabilities") or {}
    own = [prediction["label"], prediction["score"], prediction["probability"]]
    return own + [shares.get(name) for name in classes]


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    return "".join(",".join(map(_spelled, row)) + "\n" for row in rows)


def _spelled(cell: object) -> str:
    return _inert(cell) if isinstance(cell, str) else "" if cell is None else str(cell)


@lru_cache(maxsize=256)
def _inert(text: str) -> str:
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    text = _FORMULA.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
