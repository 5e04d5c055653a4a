"""The engine as a Python library."""

import copy
import doctest
import importlib
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dogvane
from dogvane import Classifier
from dogvane.errors import Conflict, InvalidInput, InvalidSample, InvalidSettings
from dogvane_client import Client
from tests.support.models import gaussians, payments


def learned(features, labels, weights=None, **settings):
    model = Classifier(**settings)
    model.learn(features, labels, weights)
    return model


def test_every_form_of_input_gives_the_same_state():
    values, labels = gaussians(200, 3)
    values[5, 1] = np.nan
    weights = np.linspace(0.5, 2, 200)
    frame = pd.DataFrame(values, columns=["x0", "x1", "x2"])
    expected = learned(values, labels, weights).state()
    forms = [
        values.tolist(),
        np.asfortranarray(values),
        list(values),
        frame,
        frame.to_dict("records"),
    ]
    for form in [*forms, (tuple(row) for row in values), values.astype(object)]:
        assert learned(form, pd.Series(labels), weights.tolist()).state() == expected
    for rows in (values, values.tolist(), [row for _, row in frame.iterrows()]):
        model = Classifier()
        for row, label, weight in zip(rows, labels, weights, strict=True):
            model.learn(row, label, weight)
        assert model.state() == expected


def test_a_frame_may_hold_strings_and_gaps():
    frame = pd.DataFrame(
        {"c": pd.Categorical(["a", None, "b"]), "n": pd.array([1, 2, None], "Int64")}
    )
    rows = [{"c": "a", "n": 1}, {"n": 2}, {"c": "b", "n": pd.NA}]
    assert learned(frame, [0, 1, 0]).state() == learned(rows, [0, 1, 0]).state()


FRAMES = {
    "unnamed columns": pd.DataFrame([[1.0, 2.0], [-1.0, 0.5], [3.0, None]]),
    "numbers as categories": pd.DataFrame({"zip": pd.Categorical([1, 2, 1])}),
    "text that starts short": pd.DataFrame({"t": ["hi", "one two three four", "a b c d e"]}),
    "mixed, not in order": pd.DataFrame({"z": [1, 2, 3], "c": ["a", None, "b"], "b": [True] * 3}),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_gives_the_state_that_the_server_reaches_from_it(server, name, frame):
    with Client(server.url) as client:
        served = client.feed(name, frame, [0, 1, 0], wait=True)["state"]
    state = learned(frame, [0, 1, 0]).state()
    # Only a server keeps cases, so only its settings say for how long.
    assert state.pop("settings").items() <= served["settings"].items()
    assert state.items() <= served.items()


def test_one_sample_gives_one_prediction_and_many_give_a_list():
    values, labels = gaussians(500, separation=3)
    model = learned(values, np.array(["no", "yes"])[labels])
    assert model.predict([3, 0]).label == "yes"
    assert [p.label for p in model.predict(np.array([[3, 0], [-3, 0]]))] == ["yes", "no"]
    assert model.predict({"x0": 3}, explain=True).contributions[0].feature == "x0"
    assert model.predict([]) == []


def test_a_saved_or_copied_model_goes_on_as_the_original(tmp_path):
    features, labels, weights = zip(*payments(200, classes="abc"), strict=True)
    model = learned(features[:100], labels[:100], weights[:100], max_features=100_000, positive="b")
    model.save(tmp_path / "model.json")
    twins = [Classifier.load(tmp_path / "model.json"), copy.deepcopy(model)]
    for each in (model, *twins):
        each.patch(window=np.int64(30))
        each.learn(features[100:], labels[100:])
    for twin in twins:
        assert (twin.state(), twin.history()) == (model.state(), model.history())
        assert twin.weights() == model.weights()
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ("some text", 1, "not str"),
        ([[1], [2]], 1, "as many labels"),
        ([[1], [2]], [1], "2 samples, but 1 labels"),
        (np.ones((2, 2, 2)), [1, 0], "shape"),
        ([[1], [np.inf]], ["a", "b"], "sample 2"),
        ([[1], [1, 2]], ["a", "b"], "sample 2"),
        ({"a": 1}, None, "label"),
        (pd.DataFrame({"a": [1, "x"]}), [0, 1], "^sample 2, feature 'a': 'x' stands in"),
        (pd.DataFrame({"a": ["\ud800"]}, dtype=object), [0], "Unicode"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(features, labels, message):
    model = Classifier()
    with pytest.raises(InvalidInput, match=message):
        model.learn(features, labels)
    assert model.state() == Classifier().state()


def test_settings_are_checked():
    for settings in ({"rulez": "auto"}, {"max_features": 0}, {"max_classes": "many"}):
        with pytest.raises(InvalidSettings):
            Classifier(**settings)
    with pytest.raises(InvalidSample, match="binary"):
        learned([1], 0).learn([1], "spam")
    assert Classifier(rule="standard", initial_weights=np.ones(2)).state()["weights"] == [1, 1]


def test_threads_may_share_a_model():
    model = Classifier()

    def work(seed):
        for start in range(10):
            model.learn([{"id": f"{seed} {start} {i}"} for i in range(200)], [0, 1] * 100)
            model.predict({"id": "x"})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert model.state()["samples"] == len(model.weights()["weights"]) == 8000


def test_importing_the_package_does_not_load_the_engine():
    code = "import sys, dogvane; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert not hasattr(dogvane, "Regressor")


def test_the_examples_run_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[1] / "docs" / "reference/python-api.md").read_text()
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", page, re.DOTALL))
    page_test = doctest.DocTestParser().get_doctest(examples, {}, "examples", None, 0)
    result = doctest.DocTestRunner().run(page_test)
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize("module", ["classifier", "sklearn", "river"])
def test_the_examples_in_docstrings_run(module):
    result = doctest.testmod(importlib.import_module(f"dogvane.{module}"))
    assert (result.failed, result.attempted > 0) == (0, True)


EVENTS = [
    {
        "at": datetime(2026, 3, 2, 22, tzinfo=UTC),
        "tags": ["a", "b"],
        "card": {"n": 1.0},
        "v": [1, 2],
    },
    {"at": datetime(2026, 3, 3, 7, tzinfo=UTC), "tags": [], "card": {"n": np.nan}, "v": [0, 1]},
]


def test_nested_events_times_and_lists_are_the_same_in_a_frame():
    names = {"at:hour=22", "at:weekday=Mon", "tags=a", "card.n", "v.1"}
    assert names <= learned(EVENTS, [0, 1]).weights()["weights"].keys()
    assert learned(pd.DataFrame(EVENTS), [0, 1]).state() == learned(EVENTS, [0, 1]).state()
    times = [{"at": event["at"]} for event in EVENTS]
    assert learned(pd.DataFrame(times), [0, 1]).state() == learned(times, [0, 1]).state()


def test_a_paused_model_keeps_what_comes_and_learns_it_on_resuming(tmp_path):
    values, labels = gaussians(50)
    model, given = Classifier(paused=True), values.copy()
    model.learn(given, labels)
    given[:] = 0
    with pytest.raises(InvalidSample, match="3 features"):
        model.learn([1, 2, 3], 1)
    with pytest.raises(Conflict, match="resume"):
        model.save(tmp_path / "model.json")
    assert model.state()["samples"] == 0
    model = copy.deepcopy(model)
    model.patch(paused=False)
    assert model.state()["weights"] == learned(values, labels).state()["weights"]


def test_a_pickle_of_the_first_release_gives_its_answers_and_goes_on():
    model = pickle.loads((Path(__file__).parent / "golden/classifier-v1.pickle").read_bytes())
    event = {"amount": 30, "country": "AQ", "note": "a gift now"}
    assert model.predict(event).probabilities["fraud"] == pytest.approx(0.41132004, abs=1e-6)
    model.learn(event, "fraud")
    assert model.state()["samples"] == 61
