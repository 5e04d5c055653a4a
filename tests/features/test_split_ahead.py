"""Terms that were found before a batch reached the learner."""

import pytest

from dogvane.features.fields import split_ahead
from dogvane.formats.saved.models import pack_model
from tests.support.models import batch, make

ROWS = [
    ({"note": f"Words of text number {n % 9}", "shop": f"é{n % 5}", "x": n / 7}, n % 2)
    for n in range(60)
]


@pytest.mark.parametrize("types", [{}, {"note": "category"}], ids=["alike", "retyped"])
def test_they_are_used_only_by_a_model_that_reads_the_fields_alike(types):
    checker, prepared, plain = make(), make(types=types), make(types=types)
    for model in (checker, prepared, plain):
        model.learn(batch(*ROWS[:4]))
    rows = batch(*ROWS)
    split_ahead(rows.features, checker.schema)
    assert rows.features.split_ahead
    prepared.learn(rows)
    plain.learn(batch(*ROWS))
    assert bool(rows.features.split_ahead) == bool(types)
    assert pack_model(prepared) == pack_model(plain)
