from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

from dogvane.errors import UnreadableModel
from dogvane.formats.saved.batches import pack_batch, unpack_batch
from dogvane.samples.sample import Sample, batch_of, batch_of_arrays
from tests.support import strategies
from tests.support.models import make
from tests.support.rows import rows_in
from tests.support.strategies import quick, rows_given

GOLDEN = Path(__file__).parents[2] / "golden"
CELLS = [({"amount": 18.5, "país": "NZ", "note": None}, "fraud", 2.0), ([1.0, "two"], True, 1.0)]
DENSE = [({"b": 0.5, "a": None}, 1, 1.0), ({"b": -2.0, "a": 3.0}, 0, 1.0)]
EVENTS = [
    ({"at": "2024-03-01T22:15Z", "shop": "420.0", "tags": ["a", "é"], "v.0": 0.5}, 1, 1.0)
] * 2


@quick
@given(strategies.samples)
def test_a_batch_comes_back_as_it_was(samples):
    assert rows_in(unpack_batch(pack_batch(batch_of(samples)))) == rows_given(samples)


@pytest.mark.parametrize(("name", "rows"), [("cells", CELLS), ("dense", DENSE)])
def test_batches_stored_by_the_first_release_are_read(name, rows):
    assert rows_in(unpack_batch((GOLDEN / f"batch-v1-{name}.bin").read_bytes())) == rows


def test_a_batch_of_version_2_is_read_and_written_alike():
    data = (GOLDEN / "batch-v2-cells.bin").read_bytes()
    assert unpack_batch(data).features.strings[-1] == "é"
    assert pack_batch(batch_of([Sample(*row) for row in EVENTS])) == data


def test_what_the_first_release_stored_is_learned_by_its_rules():
    model = make(edition=2)
    model.learn(unpack_batch((GOLDEN / "batch-v1-strings.bin").read_bytes()))
    names = ["at=2024-03-01T22:15Z", "shop=420.0", "shop=420"]
    assert list(model.weights().weights) == names
    model.learn(batch_of([Sample({"at": "2025-01-01", "shop": s}, 1) for s in ("420.0", "7.0")]))
    assert list(model.weights().weights) == [*names, "at=2025-01-01", "shop=7"]


@pytest.mark.parametrize("count", [2**7, 2**7 + 1, 2**15, 2**15 + 1])
def test_indices_come_back_at_the_edges_of_each_width(count):
    event = {f"k{n}": f"v{n}" for n in range(count)}
    assert rows_in(unpack_batch(pack_batch(batch_of([Sample(event, 1)])))) == [(event, 1, 1)]


def test_dense_values_are_read_where_they_lie_unless_they_are_not_aligned():
    data = pack_batch(batch_of_arrays(np.ones((5, 3)), [1] * 5))
    assert np.shares_memory(unpack_batch(data).features.values, np.frombuffer(data, np.uint8))
    assert unpack_batch(memoryview(b"." + data)[1:]).features.values.flags.aligned


def test_a_newer_format_is_told_from_a_corrupt_one():
    data = pack_batch(batch_of([Sample([1], 1)]))
    with pytest.raises(UnreadableModel, match="format 3"):
        unpack_batch(data[:3] + b"\3" + data[4:])
    for damaged in (b"", data[:-1], data + b"\0", b"junk" * 10):
        with pytest.raises(UnreadableModel, match="corrupt"):
            unpack_batch(damaged)


@pytest.mark.parametrize("name", ["v1-cells", "v1-dense", "v2-cells"])
def test_with_any_byte_changed_a_batch_is_refused_or_is_safe_to_index(name):
    data = (GOLDEN / f"batch-{name}.bin").read_bytes()
    refused = 0
    for at in range(len(data)):
        for byte in (0, 3, 0x7F, 0xFF):
            try:
                batch = unpack_batch(data[:at] + bytes([byte]) + data[at + 1 :])
            except UnreadableModel:
                refused += 1
                continue
            for features, _, weight in rows_in(batch):
                values = features.values() if isinstance(features, dict) else features
                assert all(abs(value) <= 1e30 for value in values if isinstance(value, float))
                assert weight >= 0
    assert refused > len(data)
