"""How many replicas a write waits for, second by second."""

import math

from dogvane.store.replication import AwaitedReplicas, Replicas

ONE, TWO = Replicas((("a", 1),)), Replicas((("a", 1), ("b", 1)))
NONE = Replicas()


def counts(start, *spans):
    """Each span is its seconds, the replicas in sync, and what Sentinel says."""
    awaited, seen = AwaitedReplicas(start), []
    for seconds, in_sync, listed in spans:
        for _ in range(seconds):
            awaited.update(in_sync, listed, len(seen))
            seen.append(awaited.count)
    return seen


def test_a_dead_replica_is_waited_for_briefly_and_again_as_soon_as_it_is_back():
    assert counts(TWO, (1, 2, TWO), (6, 1, ONE), (1, 2, ONE)) == [2] * 5 + [1, 1, 2]


def test_a_replica_that_is_up_and_never_follows_does_not_stop_writes_for_good():
    assert counts(ONE, (32, 0, ONE)) == [1] * 30 + [0, 0]


def test_a_primary_that_no_majority_confirms_never_writes_alone():
    cut_off = Replicas((), confirmed_until=-math.inf)
    assert set(counts(ONE, (1, 1, ONE), (1000, 0, cut_off), (4, 0, NONE))) == {1}


def test_a_replica_that_is_still_syncing_holds_up_no_write():
    assert set(counts(NONE, (100, 0, ONE))) == {0}


def test_the_list_alone_decides_where_info_is_denied():
    assert counts(ONE, (100, None, ONE), (5, None, NONE))[-6:] == [1] * 5 + [0]


def test_time_in_which_the_primary_was_not_seen_does_not_count():
    awaited = AwaitedReplicas(ONE)
    awaited.update(1, ONE, 0)
    awaited.update(0, NONE, 100)
    assert awaited.count == 1
