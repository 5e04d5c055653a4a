import numpy as np
import pytest

from dogvane.features.cell_order import in_order
from dogvane.jit.arrays import frozen


@pytest.mark.parametrize("shape", ["alike", "one differs", "ragged"])
def test_each_rows_cells_come_in_the_order_of_a_stable_sort(shape):
    random = np.random.default_rng(0)
    for _ in range(300):
        count, width = random.integers(0, 6, 2)
        rows = np.tile(random.integers(0, 5, width), (count, 1)).tolist()
        if shape == "ragged":
            rows = [row[: random.integers(width + 1)] for row in rows]
        elif shape == "one differs" and rows:
            random.shuffle(rows[random.integers(count)])
        starts = frozen(np.cumsum([0, *map(len, rows)]), np.int64)
        field = frozen(np.array([one for row in rows for one in row]), np.int32)
        ranks = random.integers(0, 5, 5).astype(np.int32)
        expected = np.lexsort((ranks[field], np.arange(count).repeat(np.diff(starts))))
        assert in_order(starts, field, ranks).tolist() == expected.tolist()
