"""Joining and reordering keep every row as it was, whatever batches the rows came from."""

import random

import numpy as np
import pytest

from dogvane.errors import InvalidInput
from dogvane.formats.saved.batches import pack_batch, unpack_batch
from dogvane.samples.batch import Batch, Dense, Joined, Labels
from dogvane.samples.rows import as_cells, joined, reordered, rows_of
from dogvane.samples.sample import Sample, batch_of


def listed(batch):
    cells, rows = as_cells(batch.features), []
    for row in range(len(batch)):
        values = [
            (cells.fields[cells.field[at]], repr(cells.number[at]))
            + ((cells.strings[cells.string[at]],) if cells.string[at] >= 0 else ())
            for at in range(cells.starts[row], cells.starts[row + 1])
        ]
        label = repr(batch.labels.values[batch.labels.codes[row]])
        weight = 1 if batch.weights is None else batch.weights[row]
        rows.append((cells.widths[row], values, label, weight))
    return rows


def test_rows_of_mixed_batches_survive_joining_reordering_and_cutting():
    rng = random.Random(0)
    shapes = [
        lambda: [rng.random(), 2],
        lambda: {"a": rng.random()},
        lambda: {rng.choice("abc"): rng.choice(["é😀", "", None, 3, f"v{rng.random()}"])},
        lambda: {"tags": ["x", f"y{rng.randrange(9)}"], "a": 2**60},
    ]
    for _ in range(60):
        parts = []
        for shape in rng.choices(shapes, k=rng.randint(2, 5)):
            labels = rng.choices([1, True, 1.0, "spam", 0], k=rng.randint(1, 40))
            part = batch_of([Sample(shape(), label, rng.choice([1, 1, 2])) for label in labels])
            parts.append(unpack_batch(pack_batch(part)) if rng.random() < 0.5 else part)
        whole, expected = joined(parts), [row for part in parts for row in listed(part)]
        assert listed(whole) == expected
        order = rng.choices(range(len(whole)), k=rng.randrange(2 * len(whole)))
        moved = reordered(whole, np.array(order, np.intp))
        assert listed(moved) == [expected[row] for row in order]
        assert listed(rows_of(moved, 3, 30)) == [expected[row] for row in order[3:30]]
        assert isinstance(moved.features, Dense) or isinstance(moved.features.strings, Joined)


def test_bare_codes_join_labels_that_have_names():
    bare = Batch(Dense(np.ones((2, 1))), Labels(np.array([1, 0], np.uint8)))
    whole = joined([batch_of([Sample([1], "ham")]), bare], classes=["ham", "spam"])
    assert [row[2] for row in listed(whole)] == ["'ham'", "'spam'", "'ham'"]
    with pytest.raises(InvalidInput, match="with labels"):
        joined([bare, Batch(bare.features)])


def test_joined_rows_keep_their_version():
    old = batch_of([Sample({"a": "420.0"}, 1)], version=1)
    assert joined([old, batch_of([Sample({"a": 1}, 1)]), old]).features.version == 1
