"""The scikit-learn adapter, in scikit-learn's own tools and checks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from dogvane import Classifier
from dogvane.errors import InvalidSettings
from dogvane.sklearn import DogvaneClassifier

ORDER_MATTERS = "a weight scales one step of an online learner, which is not a row repeated"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": ORDER_MATTERS,
    "check_sample_weight_equivalence_on_sparse_data": ORDER_MATTERS,
}


def orders(count=300):
    rng = np.random.default_rng(0)
    country = rng.choice(["NZ", "AU", "AQ"], count)
    frame = pd.DataFrame({"total": rng.normal(size=count), "country": country})
    frame.loc[::7, "total"] = np.nan
    return frame, np.where(country == "AQ", "fraud", "good")


@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks():
    results = check_estimator(DogvaneClassifier(), expected_failed_checks=EXPECTED_FAILURES)
    failed = {result["check_name"] for result in results if result["status"] == "xfail"}
    assert failed == set(EXPECTED_FAILURES)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_frame_may_come_as_an_array_as_lists_or_as_events():
    frame, y = orders()
    by_frame = DogvaneClassifier().fit(frame, y)
    expected = by_frame.predict_proba(frame)
    assert by_frame.predict_proba(frame.to_numpy()) == pytest.approx(expected)
    for X in (frame.to_numpy(), frame.to_numpy().tolist(), pd.Series(frame.to_dict("records"))):
        assert DogvaneClassifier().fit(X, y).predict_proba(X) == pytest.approx(expected, abs=1e-4)


def test_rows_sorted_by_label_are_learned_well():
    X, y = load_iris(return_X_y=True)
    assert cross_val_score(DogvaneClassifier(), X, y).mean() > 0.8


def test_a_search_takes_a_frame_with_strings_and_gaps():
    grid = {"rule": ["auto", "normalized"]}
    search = GridSearchCV(DogvaneClassifier(), grid, scoring="roc_auc", cv=2, error_score="raise")
    assert search.fit(*orders()).best_score_ > 0.99
    assert not hasattr(DogvaneClassifier("normalized"), "predict_proba")


def test_a_pipeline_may_give_it_a_sparse_matrix():
    texts, labels = ["win a prize", "lunch at noon"] * 40, ["spam", "ham"] * 40
    model = make_pipeline(CountVectorizer(), DogvaneClassifier()).fit(texts, labels)
    assert model.predict(["a prize", "at noon"]).tolist() == ["spam", "ham"]


def test_fit_partial_fit_and_a_pickle_give_the_classifiers_own_probabilities():
    frame, labels = orders()
    own = Classifier(pace="steady")
    own.learn(frame, labels == "good")
    whole = DogvaneClassifier(pace="steady").fit(frame, labels)
    parts = clone(whole).partial_fit(frame[:1], labels[:1], classes=["fraud", "good"])
    parts = pickle.loads(pickle.dumps(parts)).partial_fit(frame[1:], labels[1:])
    expected = [made.probability for made in own.predict(frame)]
    assert whole.predict_proba(frame)[:, 1].tolist() == expected
    assert parts.predict_proba(frame)[:, 1].tolist() == expected
    with pytest.raises(ValueError, match="'refund'"):
        parts.partial_fit(frame[:1], ["refund"])


def test_it_takes_nested_events():
    events = [{"card": {"country": country}} for country in ("NZ", "AQ") * 30]
    assert DogvaneClassifier().fit(events, [0, 1] * 30).predict(events[:2]).tolist() == [0, 1]


@pytest.mark.parametrize("settings", [{"positive": "fraud"}, {"classes": "open"}])
def test_settings_that_name_classes_are_refused(settings):
    with pytest.raises(InvalidSettings, match="sorted order"):
        DogvaneClassifier(settings=settings).fit([[0], [1]], ["ok", "fraud"])
