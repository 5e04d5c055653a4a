"""One odd value never fixes a type, what was accepted is learned, and a patch can retype."""

import random

import numpy as np
import pytest

from dogvane.errors import InvalidInput, InvalidSample
from dogvane.formats.files.reader import read_file
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.model.fit_table import finite_set
from dogvane.settings import Settings
from tests.support.models import ask, assert_same, batch, make, patch, query, taught

AMOUNTS = [({"amount": 100.5 + 9 * (n % 2) + n % 5}, n % 2) for n in range(300)]


def names(model):
    return list(model.weights().weights)


@pytest.mark.parametrize(
    "odd", ["N/A", "", "12.5", "pending", "to be confirmed by phone", "2026-03-01", ["a", "b"]]
)
def test_numbers_that_follow_one_odd_value_are_learned_as_numbers(odd):
    model = taught([({"amount": odd}, 0), *AMOUNTS])
    assert (model.schema.type_of("amount"), names(model)) == ("number", ["amount"])
    assert [ask(model, {"amount": amount}).label for amount in (101, "112.5")] == [0, 1]


@pytest.mark.parametrize(
    ("odd", "usual", "kind"),
    [(0, "NZ", "category"), ("hi", "one two three four", "text"), ("never", "1 Mar 2026", "time")],
)
def test_strings_that_follow_one_odd_value_get_their_own_type(odd, usual, kind):
    model = taught([({"f": odd}, 0)])
    assert ask(model, {"f": usual}).label is not None
    model.learn(batch(*[({"f": usual}, 1)] * 2))
    assert model.schema.settled_type_of("f") == kind
    assert names(model) == names(taught([({"f": usual}, 1)]))


def test_quoted_fractions_are_numbers_except_in_older_models():
    quoted = [({"amount": "12.5"}, 0), ({"amount": "13.50"}, 0)]
    plain = [({"amount": 12.5}, 0), ({"amount": 13.5}, 0)]
    assert_same(taught(quoted + AMOUNTS), taught(plain + AMOUNTS))
    assert names(taught(quoted, edition=2)) == ["amount=12.5", "amount=13.50"]


def test_no_number_of_missing_words_settles_a_type():
    model = taught([({"amount": word}, 0) for word in ["N/A", " null", "", "-"] * 9] + AMOUNTS)
    assert names(model) == ["amount"]


def test_in_a_number_or_a_time_strings_mean_what_they_say():
    start = [({"n": 1, "t": "2026-03-01T10:00"}, 1)] * 2
    spelled = [
        {"n": "N/A", "t": "NaT"},
        {"n": " 2.5"},
        {"n": "00:01:30", "t": "2 Mar 2026 3:00 PM"},
    ]
    plain = [{"n": None, "t": None}, {"n": 2.5}, {"n": 90, "t": "2026-03-02T15:00"}]
    assert_same(*(taught(start + [(row, 0) for row in rows]) for rows in (spelled, plain)))


def test_a_category_keeps_na_and_digits_as_values():
    model = taught([({"c": value}, 1) for value in ("10001", "10002", "NA", 10001, 7)])
    assert names(model) == ["c=10001", "c=10002", "c=NA", "c=7"]


def test_a_date_with_slashes_is_refused_with_its_cause():
    with pytest.raises(InvalidSample, match="'3/2/2026' could have the day or the month first"):
        taught([({"t": "3/2/2026"}, 1)], types={"t": "time"})


def test_letter_case_and_outer_spaces_matter_only_in_ids_and_older_models():
    pairs = [({"c": value}, 1) for value in ("FR", "fr", "FR ", "Zürich", " ZU\u0308RICH")]
    assert names(taught(pairs)) == ["c=FR", "c=Zürich"]
    assert len(names(taught(pairs, edition=2))) == len(names(taught(pairs, entities=["c"]))) == 5


@pytest.mark.parametrize("rule", ["auto", "forest"])
@pytest.mark.slow
def test_a_mess_gives_the_same_model_however_it_is_batched_and_saved(rule):
    rng = random.Random(0)
    values = [1.5, 2, "N/A", "3", "x", "X", "a b c d", "1 Mar 2026", None, ["p", "q"], 2**60]
    for _ in range(6):
        rows = [
            ({f"k{rng.randrange(n + 1)}": rng.choice(values) for _ in range(3)}, n % 2)
            for n in range(60)
        ]
        whole, parts = make(rule=rule, max_features=30), make(rule=rule, max_features=30)
        whole.learn(batch(*rows), lenient=True)
        for at, row in enumerate(rows):
            parts.learn(batch(row), lenient=True)
            parts = parts if at % 9 else unpack_model(pack_model(parts))
        assert_same(whole, parts)
        asked = [features for features, _ in rows[:20]] + [{"new": value} for value in values]
        alone = [whole.predict(query(one), lenient=True)[0] for one in asked]
        assert whole.predict(query(*asked), lenient=True) == alone


def test_what_does_not_suit_is_missing_if_lenient():
    start, types = [([1, 2], 1), ({"c": "a", "t": "2026-03-01"}, 0)] * 2, {"t": "time"}
    odd = [{"x0": "lots", "c": 1.5, "t": "soon"}, [3], [3, 4, 5]]
    lenient, plain = taught(start, types=types), taught(start, types=types)
    for row in odd:
        with pytest.raises(InvalidSample):
            lenient.learn(batch((row, 1)))
        lenient.learn(batch((row, 1)), lenient=True)
    plain.learn(batch(({}, 1), ([3, None], 1), ([3, 4], 1)))
    assert_same(lenient, plain)


@pytest.mark.parametrize("edition", [2, 3])
@pytest.mark.parametrize("rule", ["auto", "forest"])
def test_a_retyped_feature_starts_afresh_and_stays_so_after_a_rollback(rule, edition):
    start = [({"amount": "ab"[n % 2], "c": "xy"[n % 2]}, n % 2) for n in range(100)]
    model = taught(start, rule=rule, edition=edition)
    snapshot = unpack_model(pack_model(model))
    patch(model, types={"amount": "number"})
    fresh = ask(model, {"amount": 5, "c": "x"}).score
    assert sorted(names(model)) == ["amount", "c=x", "c=y"]
    model.learn(batch(*AMOUNTS))
    assert [ask(model, {"amount": amount}).label for amount in (101, 112)] == [0, 1]
    model.rollback(snapshot)
    model = unpack_model(pack_model(model))
    assert sorted(names(model)) == ["amount", "c=x", "c=y"]
    assert ask(model, {"amount": 5, "c": "x"}).score == fresh


def test_a_model_that_meets_another_takes_only_its_settled_types():
    base = taught([({"amount": "pending"}, 0)])
    served = taught([({"amount": "pending"}, 0), *AMOUNTS[:2], ({"late": "odd"}, 1)])
    base.meet(served.schema.beyond(base.schema))
    base.learn(batch(({"late": "odd"}, 1)))
    assert (base.schema.whole(), names(base)) == (served.schema.whole(), names(served))


def test_a_row_of_weight_0_teaches_nothing():
    model, odds = make(), np.ones(301, np.float32)
    model.learn(batch(*AMOUNTS[:5], ({"amount": 1e9}, 0, 0), *AMOUNTS[5:]), odds=odds)
    assert model.weights().weights == taught(AMOUNTS).weights().weights
    assert (model.version, odds[5]) == (301, 0)


@pytest.mark.parametrize(
    ("amounts", "kind", "declared"),
    [
        (['"N/A"', '"12"', '"13"', *map(str, range(20))], "number", True),
        (['"12.5"', '"13.5"'], "number", False),
        (['"1.2"', '"1.3"', '"1.3.1"'], "category", True),
    ],
)
def test_a_file_of_json_types_quoted_numbers_by_all_its_values(tmp_path, amounts, kind, declared):
    (path := tmp_path / "a.jsonl").write_text(
        "".join(f'{{"features": {{"n": {n}}}, "label": 1}}\n' for n in amounts)
    )
    with read_file(path) as file:
        assert file.types == {"n": kind}
        assert file.settings.get("types") == (file.types if declared else None)


def test_fit_takes_a_quoted_number_and_no_other_string():
    rows = [({"n": value}, at % 2) for at, value in enumerate([1, 2, "3.5", "N/A"])]
    assert finite_set([batch(*rows)], Settings()).values.ravel().tolist() == [1, 2, 3.5, 0]
    with pytest.raises(InvalidInput, match="'n' has 'odd'"):
        finite_set([batch(({"n": "odd"}, 1), *rows)], Settings())
