"""Keeps the rolling metrics true to the cases' labels as they now stand."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from dogvane.cases.answers import served_score
from dogvane.cases.block import NO_LABEL, Block, Mask
from dogvane.cases.casebook import Casebook
from dogvane.cases.evidence import NO_CLASS, class_codes
from dogvane.model.model import Model
from dogvane.monitors.revision import TAKEN_BACK, revise

_REMEMBERED_WINDOWS = 100
"""No metric rests on older rows."""


def recount(
    model: Model, book: Casebook, blocks: Iterable[Block], *, with_neighbours: bool = False
) -> None:
    """Have the metrics count the cases of these blocks by their present labels, or not at all.

    A patch can take back many defaults at once. The labels among them then leave too, if
    `with_neighbours`, since by themselves they would look like nothing but fraud.
    """
    engine, revised, found = model.engine, list[tuple[int, int, int, float]](), []
    oldest = max(model.samples - _REMEMBERED_WINDOWS * model.settings.window, 0)
    for block in blocks:
        columns = block.columns
        counted = (columns["counted_at"] > oldest) & (columns["counted_at"] <= model.samples)
        if counted.any():
            codes = class_codes(block, model.schema, with_open=False)
            codes[codes >= max(engine.clock["heads"], 2)] = NO_CLASS  # It has not been learned yet.
            found.append((block, counted, codes))
    first, last = _span_taken_back(found) if with_neighbours else (0, 0)
    for block, counted, codes in found:
        columns = block.columns
        codes[(first < columns["number"]) & (columns["number"] < last)] = NO_CLASS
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


def _span_taken_back(found: list[tuple[Block, Mask, NDArray[np.int64]]]) -> tuple[float, float]:
    """The numbers between which all the defaults that were counted are gone."""
    lost, kept = list[int](), list[int]()
    for block, counted, codes in found:
        columns = block.columns
        # A flagged case may have turned void instead, which says nothing of its neighbours.
        defaults = counted & (columns["verdict"] == NO_LABEL) & ~columns["flagged"]
        lost += columns["number"][defaults & (codes == NO_CLASS)].tolist()
        kept += columns["number"][defaults & (codes != NO_CLASS)].tolist()
    if not lost:
        return 0, 0
    return (
        max((number for number in kept if number < lost[0]), default=0),
        min((number for number in kept if number > lost[-1]), default=math.inf),
    )


def _close_gaps(book: Casebook, gaps: np.ndarray, before_window: int) -> None:
    """The window's rows have moved up to where others left. `gaps` are those places, rising."""
    for block in book.cases:
        counted_at = block.columns["counted_at"]
        if (moved := (counted_at > max(before_window, 0)) & (counted_at < gaps[-1])).any():
            counted_at[moved] += len(gaps) - gaps.searchsorted(counted_at[moved])
            block.changed()
