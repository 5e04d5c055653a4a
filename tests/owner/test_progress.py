from itertools import pairwise

import pytest

from dogvane.owner.pause import Place
from dogvane.owner.progress import Progress, Turns
from dogvane.store.tenure import Cursor


def checkpoints_in_a_minute(saved_bytes, **wishes):
    """Of a model that learns a small entry a hundred times a second."""
    progress, count = Progress(5, 32 << 20, Place(Cursor()), Cursor(), saved_bytes, saved_at=0), 0
    for tick in range(1, 6001):
        progress.advance(Place(Cursor(f"{tick}-0", tick, 100 * tick)), tick / 100)
        for wish, value in wishes.items():
            setattr(progress, wish, value)
        if progress.checkpoint_at() <= tick / 100:
            progress.checkpointed(saved_bytes, tick / 100)
            count += 1
    return count


def test_a_small_model_is_checkpointed_by_age_and_more_often_when_asked():
    assert checkpoints_in_a_minute(40_000) == 11
    assert checkpoints_in_a_minute(40_000, asked=True) == pytest.approx(240, abs=10)


@pytest.mark.parametrize(
    ("wishes", "count"), [({}, 2), ({"asked": True}, 2), ({"asked": True, "urged": True}, 12)]
)
def test_nobody_can_make_a_large_model_checkpoint_all_the_time(wishes, count):
    assert checkpoints_in_a_minute(200_000_000, **wishes) == count


def test_a_few_models_never_wait_their_turn_and_many_wait_a_second_at_most():
    turns = Turns()
    assert all(turns.take(tick / 20) <= tick / 20 for tick in range(100) for _ in range(4))
    times = [turns.take(100) for _ in range(10_000)]
    assert all(later > earlier for earlier, later in pairwise(times[:100]))
    assert max(times) == 101
