"""Signs that a file's score is too good to mean anything."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.evaluation.history import History
from dogvane.evaluation.label_runs import is_sorted
from dogvane.formats.files.options import FileOptions
from dogvane.samples.batch import Batch
from dogvane.samples.rows import as_cells, joined

_CELLS_JUDGED = 500_000
_FEWEST_ROWS = 5
"""Of a class, for its rows to be evidence."""
_GIVEN_AWAY = 0.95
"""The share of every class that one column must tell."""
_MOST_LEAKS = 3
_ROWS_OF_TERMS = 2000
_WORD = re.compile(r"\w+")


def doubts(history: History, options: FileOptions) -> list[str]:
    label = quoted(history.file.label)
    notes = [
        f"{quoted(name)} alone gives away the label, {label}; if it is known only afterwards,"
        f" the score means nothing until you pass {options.flag('ignore', name)}"
        for name, _ in zip(_leaks(history), range(_MOST_LEAKS), strict=False)
    ]
    if not is_sorted(history.labels):
        return notes
    if history.times is not None and history.times[0] < history.times[-1]:
        changes = np.count_nonzero(np.diff(history.labels))
        episodes = "is only one episode" if changes <= 2 else "are only a few episodes"
        notes.append(
            f"there {episodes} of {label} in this history, so the score says little about the"
            " next one; evaluate on a longer history"
        )
    else:
        notes.append(
            f"the file is sorted by its label, {label}, so repeating the last label is nearly"
            " always right and the score means nothing; put the rows in the order in which they"
            " happened, or shuffle them"
        )
    return notes


def _leaks(history: History) -> Iterator[str]:
    batches: list[Batch] = []
    size = 0
    for batch in history.file.batches():
        batches.append(batch)
        if (size := size + len(as_cells(batch.features).field)) > _CELLS_JUDGED:
            break
    first = joined(batches)
    assert first.labels is not None
    cells, labels = as_cells(first.features), first.labels.codes
    # Rows that lack a feature are one group, which can tell one class at most.
    second_most = np.sort(np.bincount(labels, minlength=2))[-2]
    if second_most < _FEWEST_ROWS:
        return
    places: dict[str, int] = {}
    words = np.array([*(places.setdefault(s, len(places)) for s in cells.strings), -1])
    row = np.repeat(np.arange(len(labels)), np.diff(cells.starts))
    by_field = np.argsort(cells.field, kind="stable")
    ends = np.append(0, np.cumsum(np.bincount(cells.field, minlength=len(cells.fields))))
    for name, (start, stop) in zip(cells.fields, pairwise(ends), strict=True):
        own = by_field[start:stop]
        if len(own) < second_most * _GIVEN_AWAY:
            continue
        groups: NDArray[np.intp] | None
        if np.isnan(cells.number[own]).all():
            values = np.full(len(labels), -1)
            values[row[own]] = words[cells.string[own]]
            groups = _repeated(values)
            is_set = len(own) > len(np.unique(row[own]))
            if is_set or history.file.types.get(str(name)) == "text":
                spelled = own[cells.string[own] >= 0]
                strings = map(cells.strings.__getitem__, cells.string[spelled].tolist())
                terms = ([text] if is_set else _WORD.findall(text[:1000]) for text in strings)
                if _one_term_tells(zip(row[spelled].tolist(), terms, strict=True), labels):
                    yield str(name)
                    continue
        else:
            numbers = np.full(len(labels), np.nan)
            numbers[row[own]] = cells.number[own]
            groups = _intervals(numbers, labels)
        if groups is not None and _tells(groups, labels):
            yield name if isinstance(name, str) else f"x{name}"


def _repeated(values: NDArray[Any]) -> NDArray[np.intp]:
    """A group for each value. Those seen once are one group, or any id would tell the label."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(sizes[groups] > 1, groups + 1, 0)


def _one_term_tells(terms: Iterable[tuple[int, list[str]]], labels: NDArray[np.uint8]) -> bool:
    """Whether some word, or member of a set, does so by being there. `terms` are by row."""
    labels, rows_with = labels[:_ROWS_OF_TERMS], defaultdict[str, list[int]](list)
    for row, found in takewhile(lambda pair: pair[0] < len(labels), terms):
        for term in set(found):
            rows_with[term].append(row)
    counts = np.bincount(labels)
    needed = np.where(counts >= _FEWEST_ROWS, counts * _GIVEN_AWAY, np.inf)
    return np.count_nonzero(counts >= _FEWEST_ROWS) == 2 and any(
        (np.bincount(labels[rows], minlength=len(counts)) >= needed).any()
        and _tells(np.bincount(rows, minlength=len(labels)), labels)
        for rows in rows_with.values()
        if len(rows) >= _FEWEST_ROWS
    )


def _intervals(numbers: NDArray[np.float64], labels: NDArray[np.uint8]) -> NDArray[np.intp] | None:
    """A group for each stretch of values with one label, unless those are as many as by chance."""
    _, first, value = np.unique(numbers, return_index=True, return_inverse=True)
    if len(first) <= 2 * (int(labels.max()) + 1):
        return value
    usual = labels[first]
    interval = np.cumsum(np.append(0, usual[1:] != usual[:-1]))
    counts = np.bincount(labels)
    few = np.count_nonzero(counts) + (len(labels) - counts.max()) / 10
    return interval[value] if interval[-1] <= few else None


def _tells(groups: NDArray[np.intp], labels: NDArray[np.uint8]) -> bool:
    """Whether nearly all rows of each class are in groups where that class is the majority."""
    _, pair, alike = np.unique(groups * 256 + labels, return_inverse=True, return_counts=True)
    told = 2 * alike[pair] > np.bincount(groups)[groups]
    counts = np.bincount(labels)
    return bool((np.bincount(labels, told) >= _GIVEN_AWAY * counts)[counts >= _FEWEST_ROWS].all())
