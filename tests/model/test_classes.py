"""Named classes, many classes, and classes that turn up late."""

import numpy as np
import pytest

from dogvane.errors import InvalidSample, InvalidSettings, TooLarge
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import RULES, ask, assert_same, batch, gaussians, make, query, taught

CORNERS = {"east": (3, 0), "north": (0, 3), "west": (-3, 0), "south": (0, -3)}


def corners(rows, names=tuple(CORNERS), seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(names, rows).tolist()
    return [((random.normal(size=2) * 0.7 + CORNERS[name]).tolist(), name) for name in labels]


def test_every_spelling_of_a_binary_label_is_learned_alike():
    assert_same(
        taught([([1], 1), ([2], True), ([3], 1.0), ([4], 0), ([5], -1), ([6], False)]),
        taught([([x], int(x < 4)) for x in range(1, 7)]),
    )


@pytest.mark.parametrize("rule", RULES)
def test_a_class_that_first_appears_late_is_learned(rule):
    model = taught(corners(1000, ("east", "west")), rule=rule, classes="open")
    model.learn(batch(*corners(2000)))
    assert [p.label for p in model.predict(query(*CORNERS.values()))] == list(CORNERS)
    report = model.report()
    assert report.error.rolling < 0.05
    assert report.classes.keys() == CORNERS.keys()
    assert report.weights == next(iter(report.classes.values())).weights
    assert report.classes["north"].weights[1] > 0 > report.classes["south"].weights[1]


def test_an_open_model_has_no_label_until_it_has_met_a_class():
    model = make(classes="open")
    assert (ask(model, [1]).label, ask(model, [1]).probabilities) == (None, {})
    model.learn(batch(([1], "only")))
    assert (ask(model, [1]).label, ask(model, [1]).probability) == ("only", 1)
    assert model.report().mistakes == 1


def test_names_match_whatever_their_case_or_outer_spaces():
    model = taught([([1], "Spam"), ([2], " SPAM "), ([3], 7), ([4], "7")], classes="open")
    assert list(model.report().classes) == ["Spam", "7"]


def test_a_class_outside_the_list_or_the_limit_is_refused():
    with pytest.raises(InvalidSample, match="sample 2: the label 'c' is not among"):
        taught([([1], "a"), ([1], "c")], classes=["a", "b"])
    with pytest.raises(TooLarge, match=r"sample 4.*--max-classes"):
        taught([([1], name) for name in "abac"], classes="open", max_classes=2)


@pytest.mark.parametrize("positive", [None, "good", "BAD"])
def test_two_names_are_a_binary_model_of_the_positive_one(positive):
    values, labels = gaussians(500)
    names = ["good", "bad"] if positive == "BAD" else ["bad", "good"]
    named, binary = make(classes=["bad", "good"], positive=positive), make()
    named.learn(batch_of_arrays(values, [names[label] for label in labels]))
    binary.learn(batch_of_arrays(values, labels))
    assert named.report().weights == binary.report().weights
    assert named.report().metrics == binary.report().metrics
    prediction, p = ask(named, [1, 0]), ask(binary, [1, 0]).probability
    assert (prediction.label, prediction.probability) == (names[1], p)
    assert prediction.probabilities == {names[0]: 1 - p, names[1]: p}


@pytest.mark.parametrize("positive", [None, "west"])
def test_probability_and_score_are_the_positive_or_else_the_predicted_class(positive):
    model = taught(corners(1000), classes=list(CORNERS), positive=positive, bias=False)
    prediction = ask(model, [2, 1], explain=True)
    assert prediction.label == max(prediction.probabilities, key=prediction.probabilities.get)
    assert sum(prediction.probabilities.values()) == pytest.approx(1)
    assert prediction.probability == prediction.probabilities[positive or "east"]
    assert (prediction.score > 0) == (positive is None)
    assert sum(c.contribution for c in prediction.contributions) == pytest.approx(prediction.score)
    assert model.report().weights == model.report().classes[positive or "east"].weights


def test_a_positive_class_that_has_not_come_yet_has_no_probability():
    model = taught(corners(50, ("east", "west")), classes="open", positive="north", threshold=0.1)
    assert (ask(model, [3, 0]).label, ask(model, [3, 0]).probability) == ("east", 0)
    assert (model.report().weights, model.report().metrics.recall) == ([], None)


@pytest.mark.parametrize("threshold", [0.05, 0.9])
@pytest.mark.parametrize("classes", [["west", "east"], list(CORNERS)])
def test_the_threshold_is_the_least_probability_labelled_positive(classes, threshold):
    model = taught(corners(600, classes), classes=classes, positive="east", threshold=threshold)
    made = model.predict(query(*([x, 0.5] for x in np.linspace(-3, 3, 200))))
    assert [p.label == "east" for p in made] == [p.probability >= threshold for p in made]
    assert any((p.label == "east") != (p.probability >= 0.5) for p in made)


@pytest.mark.parametrize("classes", ["open", ["a", "b", "c"]])
def test_a_threshold_that_is_for_no_class_is_refused(classes):
    with pytest.raises(InvalidSettings, match="needs 'positive'"):
        make(classes=classes, threshold=0.1)
