from hypothesis import given, settings
from hypothesis import strategies as st

from dogvane.owner.fleet import fair_share


@settings(derandomize=True)
@given(
    st.dictionaries(st.text("abc", max_size=3), st.integers(0, 50), min_size=1), st.integers(0, 200)
)
def test_shares_are_even_and_once_reached_move_no_model(owned, total):
    shares = {replica: fair_share(replica, owned, total) for replica in owned}
    assert sum(shares.values()) == total
    assert max(shares.values()) - min(shares.values()) <= 1
    assert {replica: fair_share(replica, shares, total) for replica in shares} == shares
