"""The River adapter, in River's own tools and checks."""

import pytest
from river import checks, datasets, evaluate, metrics

from dogvane import Classifier
from dogvane.errors import InvalidSample, InvalidSettings
from dogvane.river import DogvaneClassifier


@pytest.mark.slow
def test_it_passes_rivers_checks():
    checks.check_estimator(DogvaneClassifier())


def test_it_runs_in_progressive_validation_with_a_delay():
    scores = metrics.Accuracy() + metrics.ROCAUC()
    found = evaluate.progressive_val_score(
        datasets.Phishing(), DogvaneClassifier(), scores, delay=50
    )
    assert min(found.get()) > 0.85


def test_it_gives_the_classifiers_own_probabilities():
    adapter, own = DogvaneClassifier(), Classifier()
    for x, y in datasets.Phishing().take(100):
        adapter.learn_one(x, y, w=2)
        own.learn(x, y, 2)
    assert adapter.predict_proba_one(x)[True] == own.predict(x).probability


@pytest.mark.parametrize("rule", ["auto", "normalized"])
def test_labels_and_names_keep_their_types(rule):
    model, labels = DogvaneClassifier(rule), [0, 1, "a", "A"]
    for _ in range(30):
        for label in labels:
            model.learn_one({7: f"was {labels.index(label)}"}, label)
    with pytest.raises(InvalidSample):
        model.learn_one({7: float("inf")}, "never learned")
    assert [model.predict_one({7: f"was {labels.index(label)}"}) for label in labels] == labels
    assert list(model.predict_proba_one({7: "was 2"})) == labels


def test_labels_of_0_and_1_make_a_binary_model():
    adapter, own = DogvaneClassifier(threshold=0.8), Classifier()
    for x, y in datasets.Phishing().take(50):
        adapter.learn_one(x, int(y))
        own.learn(x, int(y))
    chance = own.predict(x).probability
    assert adapter.predict_proba_one(x) == {0: 1 - chance, 1: chance}
    assert type(adapter.predict_one(x)) is int


def test_a_third_label_keeps_what_a_binary_model_learned():
    adapter, own = DogvaneClassifier(), Classifier(classes="open", max_classes=255)
    for label in [0, 1] * 20 + [2]:
        adapter.learn_one({"kind": f"k{label}"}, label)
        own.learn({"kind": f"k{label}"}, label)
    expected = own.predict({"kind": "k1"}).probabilities
    assert list(adapter.predict_proba_one({"kind": "k1"}).values()) == list(expected.values())


def test_settings_that_name_classes_are_refused():
    with pytest.raises(InvalidSettings, match="cannot name classes"):
        DogvaneClassifier(settings={"positive": "fraud"}).learn_one({"a": 1}, "fraud")
