"""What the forest can learn, and what it must not be misled by."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.forests import SMALL_BYTES, accuracy, forest, probabilities, quadrants
from tests.support.models import ask, batch, make, patch, query


def test_it_learns_what_no_sum_of_curves_can():
    model, linear = forest(), make()
    for learner in (model, linear):
        learner.learn(batch_of_arrays(*quadrants(2000, 10)))
    values, labels = quadrants(1000, 10, seed=1)
    assert accuracy(model, batch_of_arrays(values, labels), labels) > 0.95
    assert accuracy(linear, batch_of_arrays(values, labels), labels) < 0.6
    assert model.weights().weights == linear.weights().weights


@pytest.mark.parametrize(
    ("yes", "no"),
    [("red", "blue"), ("it is now urgent", "it is now late"), (None, 1.5), (1e30, -1e30)],
    ids=["category", "text", "missing", "huge"],
)
def test_any_kind_of_feature_can_turn_a_number_round(yes, no):
    values, labels = quadrants(1500)
    rows = [{"x": x, "other": yes if other > 0 else no} for x, other, *_ in values.tolist()]
    model = forest()
    model.learn(batch(*zip(rows[:1000], labels.tolist(), strict=False)))
    assert accuracy(model, query(*rows[1000:]), labels[1000:]) > 0.95


def test_a_feature_and_a_class_that_turn_up_late_are_learned():
    model, random = forest(classes="open"), np.random.default_rng(0)
    model.learn(batch(*(({"a": a}, "pq"[a > 0]) for a in random.normal(size=3000).tolist())))
    pairs = [
        ({"a": a, "b": b}, "r" if a * b > 0.3 else "pq"[a > 0])
        for a, b in random.normal(size=(2500, 2)).tolist()
    ]
    model.learn(batch(*pairs[:2000]))
    rows, labels = zip(*pairs[2000:], strict=True)
    assert accuracy(model, query(*rows), labels) > 0.93


def test_features_that_are_gone_give_their_columns_to_new_ones():
    model = forest(SMALL_BYTES)
    model.learn(batch(*[({f"old{i}": i + row % 2 for i in range(40)}, 0) for row in range(20)]))
    values, labels = quadrants(3500, 2)
    rows = [{"a": a, "b": b} for a, b in values.tolist()]
    model.learn(batch(*zip(rows[:3000], labels.tolist(), strict=False)))
    assert accuracy(model, query(*rows[3000:]), labels[3000:]) > 0.9


def test_it_follows_a_change_long_before_the_window_has_forgotten():
    values, labels = quadrants(8000, 3)
    labels[6000:] ^= 1
    model, rows = forest(), batch_of_arrays(values, labels)
    model.learn(rows_of(rows, 0, 7000))
    assert accuracy(model, rows_of(rows, 7000, 8000), labels[7000:]) > 0.9


def _noisy(rows, seed):
    values, _ = quadrants(rows, seed=seed)
    chance = 1 / (1 + np.exp(1 - 2 * values[:, 0] * values[:, 1]))
    return values, (np.random.default_rng(seed + 9).random(rows) < chance).astype(int), chance


def test_its_probabilities_are_calibrated():
    model = forest()
    model.learn(batch_of_arrays(*_noisy(8000, 0)[:2]))
    values, labels, chance = _noisy(2000, 1)
    said = probabilities(model, batch_of_arrays(values, labels))
    for quarter in np.split(np.argsort(said), 4):
        assert said[quarter].mean() == pytest.approx(chance[quarter].mean(), abs=0.05)
    assert np.abs(said - chance).mean() < 0.1


def test_a_class_weight_multiplies_the_odds():
    values, labels, chance = _noisy(7000, 0)
    model, rows = forest(), batch_of_arrays(values, labels, np.where(labels, 9.0, 1.0))
    model.learn(rows_of(rows, 0, 6000))
    said = probabilities(model, rows_of(rows, 6000, 7000))
    assert said.mean() == pytest.approx((9 * chance / (1 + 8 * chance))[6000:].mean(), abs=0.05)


def test_a_burst_of_one_label_does_not_flag_ordinary_traffic():
    random = np.random.default_rng(0)
    values = random.normal(size=(22_000, 5))
    labels = (random.random(22_000) < 1 / (1 + np.exp(6.5 - 2 * values[:, 0]))).astype(int)
    rows, model = batch_of_arrays(values, labels), forest()
    model.learn(rows_of(rows, 0, 20_000))
    ordinary = rows_of(rows, 20_000, 22_000)
    cut = np.quantile(probabilities(model, ordinary), 0.99)
    model.learn(batch_of_arrays(values[labels == 1][-30:] + 0.05, np.ones(30, int)))
    assert (probabilities(model, ordinary) > cut).mean() < 0.03


def test_the_stack_is_judged_by_what_was_served():
    # Events come in clumps that share a label, so a neighbour helps only if its label is known.
    random = np.random.default_rng(0)
    centres = random.normal(size=(600, 3))
    labels = np.repeat(random.random(600) < 1 / (1 + np.exp(-centres[:, 0])), 8).astype(int)
    rows, losses = batch_of_arrays(np.repeat(centres, 8, axis=0), labels), []
    for judged in (True, False):
        model, said = forest(), []
        for start in range(0, len(rows), 80):
            made, tokens = model.serve(rows_of(rows, start, start + 80))
            model.learn(rows_of(rows, start, start + 80), tokens if judged else None)
            said += [one.probability for one in made]
        losses.append(log_loss(labels[2400:], said[2400:]))
    assert losses[0] < losses[1] - 0.1
    assert len(tokens[0]) <= 80


def test_late_labels_do_not_teach_it_to_chase_a_spell_that_is_over():
    # The usual label turns round every 250 rows, and each label comes 250 rows late.
    random = np.random.default_rng(0)
    labels = (random.random(8000) < np.where(np.arange(8000) // 250 % 2, 0.8, 0.2)).astype(int)
    rows, model, said, tokens = (
        batch_of_arrays(random.normal(size=(8000, 2)), labels),
        forest(),
        [],
        [],
    )
    for start in range(0, len(rows), 50):
        made, more = model.serve(rows_of(rows, start, start + 50))
        said, tokens = said + [one.probability for one in made], tokens + more
        if start >= 250:
            model.learn(rows_of(rows, start - 250, start - 200), tokens[start - 250 : start - 200])
    assert log_loss(labels[4000:], said[4000:]) < 0.72


def test_a_steady_pace_is_slower_to_believe_a_change():
    values, labels = quadrants(8000)
    labels[6000:] = (values[:, 2] * values[:, 3] > 0)[6000:]
    rows, found = batch_of_arrays(values, labels), {}
    for pace in ("auto", "steady"):
        model = forest()
        model.learn(rows_of(rows, 0, 6000))
        patch(model, pace=pace)
        model.learn(rows_of(rows, 6000, 6700))
        found[pace] = accuracy(model, rows_of(rows, 6700, 8000), labels[6700:])
    assert found["auto"] > found["steady"] + 0.05


@pytest.mark.parametrize("classes", [None, "open"])
def test_the_score_angle_and_an_alarm_see_a_change_that_no_weight_shows(classes):
    values, labels = quadrants(32_000)
    labels[24_000:] = (values[:, 2] * values[:, 3] > 0)[24_000:]
    model, rows = forest(classes=classes), batch_of_arrays(values, labels)
    model.learn(rows_of(rows, 0, 24_000))
    assert 0 < np.degrees(model.report().score_angle) < 20
    assert not model.alarms
    model.learn(rows_of(rows, 24_000, 32_000))
    assert np.degrees(model.report().score_angle) > 35
    assert len(model.alarms) == 1
    patch(model, reference="current")
    assert np.degrees(model.report().score_angle) < 1


@pytest.mark.parametrize("classes", [None, "open"])
def test_an_explanation_names_the_features_that_act_together(classes):
    values, labels = quadrants(3000, 6)
    model = forest(classes=classes)
    model.learn(batch_of_arrays(values + 5, labels))
    made = ask(model, [6.5, 6.5, 6.5, 3.5, 6, 4], explain=True)
    first, second, third, *_ = made.contributions
    assert {first.feature, second.feature} == {"x0", "x1"}
    assert second.contribution > 1.5 * abs(third.contribution)
    assert made.score == ask(model, [6.5, 6.5, 6.5, 3.5, 6, 4]).score
