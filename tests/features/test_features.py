"""Names, missing values, categories and text, in bounded memory."""

import numpy as np
import pytest

from dogvane.errors import InvalidSample, TooLarge
from dogvane.formats.saved.models import pack_model
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import LINEAR_RULES, RULES, ask, assert_same, batch, make, taught


def names_of(features, **settings):
    return taught([(features, 1)], **settings).report().feature_names


def test_the_order_of_an_objects_keys_does_not_matter():
    assert_same(
        taught([({"a": 1, "b": 2}, 0), ({"b": 1, "a": 5}, 1)] * 5),
        taught([({"b": 2, "a": 1}, 0), ({"a": 5, "b": 1}, 1)] * 5),
    )


def test_new_features_follow_the_declared_ones():
    assert names_of({"b": 1, "a": True, "z": 0}, feature_names=["z", "y"]) == ["z", "y", "a", "b"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Win WIN win, a prize now!", ["win", "a", "prize", "now", "!"]),
        ("Straße STRASSE ＣＡＦÉ cafe\u0301", ["strasse", "café"]),
        ("Привет, МИР: это тест", ["привет", "мир", "это", "тест"]),
        ("यह एक हिन्दी वाक्य", ["यह", "एक", "हिन्दी", "वाक्य"]),
        ("東京に行く", ["東", "東京", "京", "京に", "に", "に行", "行", "行く", "く"]),
        ("ฟรี", ["ฟ", "ฟร", "ร", "รี", "ี"]),
        ("call 0800123 for £5 🎉", ["call", "0800123", "<7 digits>", "for", "£", "5", "🎉"]),
        ("\u2764\ufe0fyou \u2764 you", ["\u2764", "you"]),
        ("pri\u00adze prize™", ["prize", "tm"]),
        (" ... \0 ", []),
    ],
)
def test_text_is_split_into_words_in_any_script(text, words):
    assert names_of({"t": text}, types={"t": "text"}) == [f"t:{word}" for word in words]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (1.5, "number"),
        (True, "number"),
        ("New York City", "category"),
        ("a gift for mum", "text"),
        ("北京市", "category"),
        ("恭喜您获得了一等奖请点击领取", "text"),
    ],
)
def test_the_first_value_fixes_the_type(value, kind):
    assert taught([({"f": None}, 0), ({"f": value}, 1)]).schema.type_of("f") == kind


@pytest.mark.parametrize("later_rows", [1, 300])
@pytest.mark.parametrize(("first", "later"), [(1, "a"), ("a", 1), ("7", 1.5), ("a b c d", 2.5)])
def test_a_later_mismatch_points_to_types(first, later, later_rows):
    model = taught([({"f": first}, 1)] * 2)
    with pytest.raises(InvalidSample, match=rf"sample {later_rows}, feature 'f': .*'types'"):
        model.learn(batch(*[({"f": None}, 1)] * (later_rows - 1), ({"f": later}, 1)))


def test_a_declared_category_takes_integers_in_any_form():
    settings = {"types": {"x0": "category"}}
    model = make(**settings)
    model.learn(batch_of_arrays(np.array([[7, 1.5], [-3, 2]]), [1, 0]))
    assert_same(model, taught([(["7", 1.5], 1), ([-3, 2], 0)], **settings))
    model.learn(batch(([2**60 + 1, 0], 1)))
    assert model.report().feature_names == ["x1", "x0=7", "x0=-3", f"x0={2**60 + 1}"]
    with pytest.raises(InvalidSample, match=r"2\.5"):
        model.learn(batch(([2.5, 1], 1)))


def test_names_that_would_clash_are_kept_apart():
    long = "v" * 5000
    model = taught([({"a": "b"}, 1), ({"a=b": 1, "a": long + "1"}, 0), ({"a": long + "2"}, 1)])
    weights = model.weights().weights
    assert len(weights) == 4
    assert max(map(len, weights)) < 120


@pytest.mark.parametrize("rule", RULES)
def test_categories_and_words_are_learned(rule):
    random = np.random.default_rng(0)
    pairs = []
    for label in random.integers(0, 2, 3000).tolist():
        noise = "".join(chr(0x4E00 + i) for i in random.integers(0, 200, 8))
        cue = {"t": noise + ("中奖" if label else "会议")}
        if random.random() < 0.5:
            cue = {"c": f"v{random.integers(10) * 2 + label}"}
        pairs.append((cue, label))
    assert taught(pairs, rule=rule).report().error.rolling < 0.03


@pytest.mark.parametrize("largest", [1, 3])
def test_counts_that_are_sent_only_when_present_are_learned(largest):
    random = np.random.default_rng(0)
    pairs = []
    for label in random.integers(0, 2, 3000).tolist():
        words = [*random.integers(0, 300, 6), 300 + 2 * random.integers(20) + label]
        pairs.append(({f"w{w}": int(random.integers(largest)) + 1 for w in words}, label))
    assert taught(pairs).report().error.rolling < 0.05


def test_a_feature_that_arrives_late_or_is_often_missing_is_still_scaled():
    random = np.random.default_rng(0)
    model = taught([({"old": random.normal()}, int(random.integers(2))) for _ in range(20_000)])
    pairs = []
    for label in random.integers(0, 2, 3000).tolist():
        name = "a" if random.random() < 0.5 else "b"
        pairs.append(({name: 1e9 + random.normal() + 5 * label}, label))
    model.learn(batch(*pairs))
    assert model.report().error.rolling < 0.03


@pytest.mark.parametrize("rule", RULES)
def test_values_beyond_the_limit_are_hashed_and_memory_stays_flat(rule):
    model, sizes = make(rule=rule, max_features=400), []
    for start in range(0, 20_000, 5000):
        model.learn(batch(*[({"id": f"u{i}"}, i % 2) for i in range(start, start + 5000)]))
        sizes.append((len(model.engine.vocabulary.names), model.engine.room[1]))
    assert len(set(sizes)) == 1
    names = list(model.weights().weights)
    assert [name for name in names if name.startswith("id=")] == [f"id=u{i}" for i in range(356)]
    assert len(names) <= 500
    model.learn(batch(*[({"id": "good"}, 1), ({"id": "bad"}, 0)] * 200))
    assert [ask(model, {"id": value}).label for value in ("good", "bad")] == [1, 0]


def test_keys_beyond_the_limit_are_hashed_too():
    model = taught([({f"k{i}": 1}, i % 2) for i in range(2000)], max_features=200)
    size = len(pack_model(model))
    late = [({"n": 2}, 1), ({"n": -2}, 0), ({"s": "yes"}, 1), ({"s": "no it is not"}, 0)]
    model.learn(batch(*late * 100))
    assert len(model.schema.names) == 200
    assert len(pack_model(model)) < size * 1.1
    assert [ask(model, features).label for features, _ in late] == [1, 0, 1, 0]


def test_a_number_that_comes_after_the_limit_has_its_own_weight():
    model = taught([({"id": f"u{i}"}, i % 2) for i in range(100)], max_features=20)
    model.learn(batch(*[({"amount": 1000 + i % 2}, i % 2) for i in range(500)]))
    assert model.weights().weights["amount"] > 0


def test_a_row_wider_than_the_limit_is_refused():
    for features in ([1] * 11, {f"k{i}": "v" for i in range(11)}):
        with pytest.raises(TooLarge, match="--max-features"):
            taught([(features, 1)], max_features=10)


def test_a_state_lists_the_largest_1024_weights():
    words = " ".join(f"w{i}" for i in range(30_000))
    model = taught([({"t": words}, 1), ({"t": " ".join(reversed(words.split()[::7]))}, 0)] * 2)
    every, report = model.weights().weights, model.report()
    assert (len(every), len(report.weights)) == (30_000, 1024)
    assert [every[name] for name in report.feature_names] == report.weights
    assert sorted(map(abs, report.weights)) == sorted(map(abs, every.values()))[-1024:]


@pytest.mark.parametrize("rule", LINEAR_RULES)
def test_an_explanation_names_what_decided(rule):
    random = np.random.default_rng(0)
    pairs = [
        ({"noise": random.normal(), "c": "ab"[label], "zero": 0}, label)
        for label in random.integers(0, 2, 500).tolist()
    ]
    model = taught(pairs, rule=rule, bias=False)
    prediction = ask(model, {"noise": 0.1, "c": "a", "zero": 0}, explain=True)
    first, *others = [part.feature for part in prediction.contributions]
    # A number that is 0 counts only by its curve.
    assert (first, set(others) - {"zero"}) == ("c=a", {"noise"})
    assert sum(part.contribution for part in prediction.contributions) == pytest.approx(
        prediction.score
    )
