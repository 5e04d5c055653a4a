"""The kept cases as they now stand, in the form in which a refit reads them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.cases.block import NO_LABEL, Block, statuses
from dogvane.cases.clock import DeadlineClock
from dogvane.errors import InvalidSample
from dogvane.features.schema import Schema
from dogvane.samples.batch import Batch, Labels
from dogvane.samples.labels import Label
from dogvane.samples.rows import joined, reordered

NO_CLASS = -1
_NEEDED = ("time", "stamp", "weight", "label_time", "delay", "served")


class Evidence(NamedTuple):
    """Cases in the order of their events. Void ones and those in the base are left out."""

    rows: Callable[[NDArray[np.intp]], Batch]
    """Gives the features of the cases at some places. Only those are decoded."""
    labels: Labels
    """Each case's own, or the default label where it has none yet."""
    weights: NDArray[np.float64]
    times: NDArray[np.float64]
    label_times: NDArray[np.float64]
    """When the label came or the default was given; NaN while the case is open."""
    ages: NDArray[np.float64]
    """For how long a label has had the chance to come."""
    delays: NDArray[np.float64]
    """The age at which its first label came; NaN if none did, and for plain samples."""
    is_open: NDArray[np.bool_]
    """No label and no default yet. There are such rows only if the model has a default label."""
    served: NDArray[np.float16]
    """[rows, SERVED_NUMBERS], from `summary_of`; NaN for a row that was never predicted."""
    deadline_seconds: float


def class_code(schema: Schema, label: Label | None) -> int:
    """NO_CLASS for a label that the model lacks, as when its class was removed."""
    try:
        code = None if label is None else schema.class_of(label)
    except InvalidSample:
        return NO_CLASS
    return NO_CLASS if code is None else code


def labels_of_codes(schema: Schema, codes: NDArray[np.int64]) -> Labels:
    return Labels(codes.astype(np.uint8), tuple(schema.classes) or (0, 1))


def class_codes(block: Block, schema: Schema, *, with_open: bool) -> NDArray[np.int64]:
    """The class that each case teaches, or NO_CLASS. `with_open` takes the default for granted."""
    settings, columns = schema.settings, block.columns
    # The last three stand for the verdicts that are below zero.
    table = np.array([*(class_code(schema, label) for label in block.labels), *[NO_CLASS] * 3])
    codes: NDArray[np.int64] = table[columns["verdict"]]
    now = statuses(columns, settings)
    presumed = now.default
    if with_open:
        # A flagged case that will be void at its deadline is no evidence for the default.
        will_be_void = columns["flagged"] & settings.void_flagged
        presumed = presumed | (now.pending & columns["predicted"] & ~will_be_void)
    codes[presumed] = class_code(schema, settings.default_label)
    codes[columns["in_base"]] = NO_CLASS
    return codes


def evidence_of(blocks: Sequence[Block], schema: Schema, clock: DeadlineClock) -> Evidence | None:
    """None if none of the cases teaches anything."""
    teaching, parts = [], []
    for block in blocks:
        codes = class_codes(block, schema, with_open=True)
        if len(places := np.flatnonzero(codes != NO_CLASS)):
            columns = block.columns
            is_open = (columns["verdict"] == NO_LABEL) & ~columns["overdue"]
            needed = (codes.astype(np.uint8), is_open, *(columns[name] for name in _NEEDED))
            parts.append([places.astype(np.int32), *(column[places] for column in needed)])
            teaching.append(block)
    if not parts:
        return None
    owners = np.arange(len(parts), dtype=np.int32).repeat([len(part[0]) for part in parts])
    arrays = [owners, *map(np.concatenate, zip(*parts, strict=True))]
    del parts
    if (np.diff(arrays[4]) < 0).any():
        order = np.argsort(arrays[4], kind="stable")
        arrays = [array[order] for array in arrays]
    owners, places, codes, is_open, times, stamps, weights, label_times, delays, served = arrays
    return Evidence(
        rows=lambda wanted: rows_in_blocks(teaching, owners[wanted], places[wanted]),
        labels=labels_of_codes(schema, codes),
        weights=weights,
        times=times,
        label_times=np.where(is_open, np.nan, label_times),
        ages=clock.ages(stamps),
        delays=delays.astype(np.float64),
        is_open=is_open,
        served=served,
        deadline_seconds=schema.settings.label_ttl_seconds,
    )


def rows_in_blocks(
    blocks: Sequence[Block], owners: NDArray[np.integer], places: NDArray[np.integer]
) -> Batch:
    """Row k is at `places[k]` in the block `owners[k]`."""
    order = np.lexsort((places, owners))
    parts = []
    for some in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
        rows = blocks[owners[some[0]]].rows
        parts.append(rows if len(some) == len(rows) else rows.take(places[some].astype(np.intp)))
    return reordered(joined([part.batch() for part in parts]), np.argsort(order))
