from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import PAPER, Remote, gaussians, ok, refused, samples_of
from tests.support.labelling import hold, label
from tests.support.waiting import eventually


@pytest.mark.parametrize("value", [0, False, -1, 1])
def test_a_late_label_is_learned_once_whatever_its_value(model, value):
    (prediction,) = hold(model.create(), [[1, 2]])
    assert (prediction["id"], prediction["stored"]) == ("p0", True)
    assert model.get()["pending"] == 1
    first = label(model, [{"id": "p0", "label": value}, {"id": "p0", "label": value == 1}])
    assert (first["accepted"], first["duplicate"]) == (1, ["p0"])
    assert (first["state"]["samples"], first["state"]["pending"]) == (1, 0)
    assert first["state"]["mistakes"] == (prediction["label"] != (value == 1))
    again = label(model, [{"id": "p0", "label": value}, {"id": "never", "label": 1}])
    assert (again["accepted"], again["duplicate"], again["unknown"]) == (0, ["p0"], ["never"])
    assert again["state"]["samples"] == 1


def test_a_repeated_id_gets_the_first_prediction_even_after_its_label(model):
    model.learn(samples_of(*gaussians(100)))
    first = hold(model, [[3, 0]])
    model.learn(samples_of(*gaussians(100, turn=3)))
    assert hold(model, [[3.0, 0]]) == first
    label(model, {"id": "p0", "label": 1})
    assert hold(model, [[3.0, 0]]) == first
    assert model.get()["pending"] == 0


def test_a_repeated_id_gets_its_whole_first_answer(model):
    rows = [{"features": {"a": n, "b": f"v{n % 3}"}, "label": "xyz"[n % 3]} for n in range(30)]
    model.learn(rows)
    asked = {"id": 7, "features": {"a": 10**25, "b": "new"}}
    first = ok(model.post("/predict", asked, explain="true"))
    assert first["contributions"]
    model.learn(rows)
    assert ok(model.post("/predict", {"features": {"b": "new", "a": 10**25}, "id": "7"})) == first


@pytest.mark.parametrize("others", [0, 5000])
def test_an_id_with_other_features_is_a_conflict_that_keeps_nothing(model, others):
    hold(model.create(), [[1, 2]])
    fresh = [{"id": f"new{n}", "features": [n, 2]} for n in range(others + 1)]
    for clash in ("p0", "new0"):
        asked = [*fresh, {"id": clash, "features": [1, 3]}]
        assert f"'{clash}'" in refused(model.post("/predict", asked), 409)
    assert model.get()["pending"] == 1
    twice = ok(model.post("/predict", [fresh[0], {"features": [0, 0]}, fresh[0]]))
    assert twice[0] == twice[2] != twice[1]
    assert model.get()["pending"] == 2


def test_labels_are_learned_in_the_order_of_their_predictions(server, model):
    values, labels = gaussians(5000)  # More than the store takes at once.
    hold(model.create(**PAPER), values.tolist())
    backwards = [{"id": f"p{n}", "label": int(labels[n])} for n in reversed(range(5000))]
    state = label(model, backwards)["state"]
    twin = Remote(server, model.name + "-twin").create(**PAPER).learn(samples_of(values, labels))
    assert state["weights"] == twin["weights"]


def test_the_metrics_score_what_was_served(model):
    values, labels = gaussians(500, turn=3.14)
    served = hold(model.create(**PAPER), values.tolist())
    state = label(model, [{"id": f"p{n}", "label": int(t)} for n, t in enumerate(labels)])["state"]
    assert state["mistakes"] == sum(p["label"] != t for p, t in zip(served, labels, strict=True))
    assert state["weights"][0] < 0


def test_a_label_may_carry_the_features_of_an_unknown_id(model):
    carried = {"id": 17, "label": 1, "features": {"a": 1}}
    assert label(model.create(), carried)["state"]["feature_names"] == ["a"]
    assert label(model, carried)["duplicate"] == ["17"]


def test_a_bad_label_is_named_and_its_request_changes_nothing(model):
    hold(model.create(), [[1, 2], [3, 4]])
    for bad, cause in [
        ({"label": 7}, "binary"),
        ({}, "no 'label'"),
        ({"void": False}, "no 'label'"),
        ({"label": 1, "void": True}, "one or the other"),
        ({"label": 1, "time": 5}, "replay"),
    ]:
        message = refused(model.post("/labels", [{"id": "p0", "label": 1}, {"id": 1} | bad]), 400)
        assert "sample 2" in message
        assert cause in message
    assert label(model, [{"id": f"p{n}", "label": 1} for n in (0, 1)])["accepted"] == 2


def test_a_key_covers_labels(model):
    hold(model.create(), [[1, 2]])
    labels = [{"id": "p0", "label": 1}, {"id": "other", "label": 1}]
    first = ok(model.post("/labels", labels, key="k"))
    assert (first["accepted"], first["unknown"]) == (1, ["other"])
    assert ok(model.post("/labels", labels, key="k")) == first


def test_racing_labels_are_learned_once(model):
    hold(model.create(), gaussians(50)[0].tolist())
    requests = [[{"id": f"p{n}", "label": 1} for n in range(start, 50)] for start in range(20)]
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda labels: label(model, labels), requests))
    assert sum(reply["accepted"] for reply in replies) == 50
    assert model.get()["samples"] == 50


def test_with_no_default_an_expired_case_teaches_nothing_until_its_label_comes(model):
    hold(model.create(label_ttl_seconds=0.2), [[1, 2]])
    state = eventually(lambda: (state := model.get())["pending"] == 0 and state)
    assert (state["samples"], state["labels"]["dropped"]) == (0, 1)
    reply = label(model, {"id": "p0", "label": 1})
    assert (reply["accepted"], reply["corrected"], reply["state"]["samples"]) == (1, [], 1)
    assert reply["state"]["labels"]["dropped"] == 0


def test_expired_predictions_are_learned_in_order_with_the_default_label(server, model):
    values, labels = gaussians(1500)
    hold(model.create(**PAPER, label_ttl_seconds=0.2, default_label=0), values.tolist())
    state = eventually(lambda: (state := model.get())["samples"] == 1500 and state)
    twin = Remote(server, model.name + "-twin").create(**PAPER)
    assert state["weights"] == twin.learn(samples_of(values, labels * 0))["weights"]
    assert state["pending"] == 0


def test_a_case_whose_features_no_longer_suit_costs_no_label(model):
    model.create()
    for number, value in enumerate([1, "word", 2]):
        hold(model, [{"a": value}], prefix=f"{number}-")
    model.learn([{"features": {"a": n}, "label": n % 2} for n in range(5)])
    reply = label(model, [{"id": f"{n}-0", "label": 1} for n in range(3)])
    assert (reply["accepted"], reply["state"]["samples"], reply["state"]["rejected"]) == (3, 8, 0)


def test_a_nested_event_is_learned_late_as_it_would_be_at_once(server, model):
    events = [
        {"card": {"bin": n, "checks": {"cvc": "pass", "zip": None}}, "flags": ["gift"], "e": {}}
        | ({"items": [{"price": 2.5}], "at": "2024-03-01T22:15:00+13:00"} if n % 2 else {})
        for n in range(20)
    ]
    hold(model.create(**PAPER), events)
    late = label(model, [{"id": f"p{n}", "label": n % 2} for n in range(20)])["state"]
    twin = Remote(server, model.name + "-twin").create(**PAPER)
    state = twin.learn([{"features": event, "label": n % 2} for n, event in enumerate(events)])
    assert (late["feature_names"], late["weights"]) == (state["feature_names"], state["weights"])
    assert "card.checks.cvc=pass" in late["feature_names"]


def test_a_retry_that_asks_why_gets_reasons_that_add_up_to_its_first_score(model):
    model.learn([{"features": {"a": n}, "label": int(n > 20)} for n in range(40)])
    first = ok(model.post("/predict", asked := {"id": 7, "features": {"a": 1}}))
    again = ok(model.post("/predict", asked, explain="true"))
    (reason,) = again["contributions"]
    assert again["baseline"] + reason["contribution"] == pytest.approx(first["score"])
