"""Keeps the rolling metrics true to the cases' labels as they now stand."""

import math
from collections.abc import Iterable

import numpy as np

from dogvane.cases.answers import served_score
from dogvane.cases.block import Block
from dogvane.cases.casebook import Casebook
from dogvane.cases.evidence import NO_CLASS, class_codes
from dogvane.model.model import Model
from dogvane.monitors.revision import TAKEN_BACK, revise

_REMEMBERED_WINDOWS = 100
"""No metric rests on older rows."""


def recount(model: Model, book: Casebook, blocks: Iterable[Block]) -> None:
    """Have the metrics count the cases of these blocks by their present labels, or not at all."""
    engine, revised = model.engine, list[tuple[int, int, int, float]]()
    oldest = max(model.samples - _REMEMBERED_WINDOWS * model.settings.window, 0)
    for block in blocks:
        columns = block.columns
        counted = (columns["counted_at"] > oldest) & (columns["counted_at"] <= model.samples)
        if not counted.any():
            continue
        codes = class_codes(block, model.schema, with_open=False)
        for place in np.flatnonzero(counted & (codes != columns["counted_as"])).tolist():
            case, answers = columns[place], block.rows.answers
            known = not engine.many and answers and answers[place]
            score = served_score(answers[place]) if known else math.nan
            new = TAKEN_BACK if codes[place] == NO_CLASS else codes[place] ^ engine.flipped
            age = model.samples - case["counted_at"]
            revised.append((age, case["counted_as"] ^ engine.flipped, new, score))
            case["counted_as"] = codes[place]
            case["counted_at"] *= new != TAKEN_BACK
            block.changed()
    if revised:
        ages, old, now, scores = map(np.array, zip(*revised, strict=True))
        if len(gone := revise(engine.monitors.watch, ages, old, now, scores)):
            _close_gaps(book, model.samples - gone[::-1], model.samples - model.settings.window)


def _close_gaps(book: Casebook, gaps: np.ndarray, before_window: int) -> None:
    """The window's rows have moved up to where others left. `gaps` are those places, rising."""
    for block in book.cases:
        counted_at = block.columns["counted_at"]
        if (moved := (counted_at > max(before_window, 0)) & (counted_at < gaps[-1])).any():
            counted_at[moved] += len(gaps) - gaps.searchsorted(counted_at[moved])
            block.changed()
