import pytest

from tests.faults.storm import Storm

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("kind", "faults"), [("single", 9), ("sentinel", 5)])
def test_a_short_storm_loses_nothing_and_learns_nothing_twice(tmp_path, kind, faults):
    storm = Storm(kind, tmp_path, samples=100_000, faults=faults, seed=1).run()
    assert len(storm.done) == faults
    assert storm.retries > 0
    sent = storm.correcting.sent
    assert all(sent[kind] for kind in ("corrections", "withdrawals", "voids", "defaults", "refits"))
