"""Good samples of every shape, for property tests."""

from hypothesis import settings
from hypothesis import strategies as st

from dogvane.samples.sample import Sample

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)

numbers = st.floats(-1e30, 1e30) | st.integers(-(2**53), 2**53) | st.booleans()
values = numbers | st.none() | st.text(max_size=6)
names = st.sampled_from(["a", "b", "größe", "x y", ""])
labels = st.sampled_from([0, 1, -1, True, False, 1.0, "spam", "Ham"])
weights = st.just(1.0) | st.floats(1e-3, 1e3)

_keys = st.sampled_from(["a", "b", "a.b", "0", "é", 'q"', "a_key_of_many_bytes", "features"])
_strings = st.sampled_from(["", "x", "420.0", "2024-03-01T22:15Z", "one two three 4444", "東京"])
_leaves = values | _strings | st.integers(-(2**63), 2**64 - 1) | st.lists(_strings, max_size=3)
events = st.dictionaries(
    _keys,
    st.recursive(
        _leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_keys, inner, max_size=3),
        max_leaves=5,
    ),
    max_size=4,
)
"""With objects and lists in them. Some give one name twice."""


def _of(features):
    return st.lists(st.builds(Sample, features, labels, weights), min_size=1, max_size=6)


samples = st.one_of(
    _of(st.lists(numbers, min_size=2, max_size=2)),
    _of(st.fixed_dictionaries({"b": numbers, "a": numbers})),
    _of(st.lists(values, min_size=1, max_size=3) | st.dictionaries(names, values)),
)


def rows_given(given):
    return [(sample.features, sample.label, sample.weight) for sample in given]
