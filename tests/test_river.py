"""The River adapter, in River's own tools and checks."""

import pytest
from river import checks, datasets, evaluate, metrics

from dogvane import Classifier
from dogvane.errors import InvalidSample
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
            model.learn_one({7: f"was {label}"}, label)
    with pytest.raises(InvalidSample):
        model.learn_one({7: float("inf")}, "never learned")
    assert [model.predict_one({7: f"was {label}"}) for label in labels] == labels
    assert list(model.predict_proba_one({7: "was a"})) == labels
