"""Input alarms over HTTP."""

import numpy as np
import pytest

from tests.support.api import Remote, Subscription, ok, refused, series
from tests.support.waiting import eventually


def payments(seed, count, scale=1, ids=False):
    rng = np.random.default_rng(seed)
    amounts, countries = scale * rng.lognormal(3, 1, count), rng.choice(["NZ", "AU"], count)
    return [
        {"features": {"amount": amount, "country": country}}
        | ({"id": f"{seed}-{n}"} if ids else {})
        for n, (amount, country) in enumerate(
            zip(amounts.tolist(), countries.tolist(), strict=True)
        )
    ]


def trained(model):
    model.learn([row | {"label": row["features"]["amount"] > 100} for row in payments(0, 2000)])
    return model


def named(model):
    return [(alarm["feature"], alarm["cause"]) for alarm in model.get("/inputs")["alarms"]]


def test_amounts_in_cents_raise_one_alarm_which_clears_when_they_are_mended(server, model):
    refused(server.http.get(model.path + "/inputs"), 404)
    assert trained(model).get("/inputs") == {
        "predictions": 0,
        "alarms": [],
        "features": [],
        "rows": 0,
    }
    with Subscription(server, model.name) as heard:
        ok(model.post("/predict", payments(1, 2000)))
        model.predict({"amount": 3})
        healthy = model.get("/inputs")
        assert (healthy["predictions"], healthy["alarms"]) == (2001, [])
        assert {one["feature"] for one in healthy["features"] if one["armed"]} == {
            "amount",
            "country",
        }

        ok(model.post("/predict", payments(2, 1500, scale=100, ids=True)))
        eventually(lambda: heard.of("input"))
        assert named(model) == [("amount", "scale")]
        assert series(server)["dogvane_input_alarms", ("model", model.name)] == 1
        listed = ok(server.http.get("/v1/models", params={"limit": 1000}))["models"]
        for state in (model.get(), next(one for one in listed if one["name"] == model.name)):
            warned = dict(zip(state["warning_codes"], state["warnings"], strict=True))
            assert "'amount' has changed scale" in warned["input_alarm"]

        ok(model.post("/predict", payments(3, 1000)))
        eventually(lambda: len(heard.of("input")) == 2)
        assert named(model) == []
        assert "input_alarm" not in model.get()["warning_codes"]
    assert [(one["feature"], one["standing"]) for one in heard.of("input")] == [
        ("amount", True),
        ("amount", False),
    ]


def test_a_change_that_was_meant_can_be_taken_as_usual(server, model):
    ok(trained(model).post("/predict", payments(1, 2000) + payments(2, 1500, scale=100)))
    assert named(model) == [("amount", "scale")]
    ok(server.http.delete(model.path + "/inputs"), 204)
    ok(model.post("/predict", payments(3, 3000, scale=100)))
    assert named(model) == []


def test_replicas_watch_together(start_redis, start_server, name):
    url = start_redis().url
    starting = [start_server("--redis-url", url, wait=False) for _ in range(2)]
    first, second = (Remote(server.await_ready(), name) for server in starting)
    trained(first)
    # Neither sees enough to know what is usual, nor enough of the fault.
    for count, rows, scale in (700, 1400, 1), (600, 2600, 100):
        for seed, replica in enumerate((first, second), count):
            ok(replica.post("/predict", payments(seed, count, scale)))
        eventually(lambda rows=rows: first.get("/inputs")["predictions"] == rows)
    assert named(first) == named(second) == [("amount", "scale")]


def test_a_quoted_number_counts_as_its_number_and_a_word_for_missing_as_missing(model):
    trained(model)
    amounts = ["12.5", " 7.5 ", "N/A", 10] * 32
    ok(model.post("/predict", [{"features": {"amount": a, "country": "NZ"}} for a in amounts]))
    amount = next(one for one in model.get("/inputs")["features"] if one["feature"] == "amount")
    assert (amount["missing"], amount["mean"]) == pytest.approx((0.25, 10))


def test_derived_features_are_not_expected_in_requests(model):
    trained(model.create(entities=["country"]))
    ok(model.post("/predict", payments(1, 2000)))
    inputs = model.get("/inputs")
    assert {one["feature"] for one in inputs["features"]} == {"amount", "country"}
    assert inputs["alarms"] == []


def test_a_trial_is_answered_but_not_counted(server, model):
    def traffic():
        counters = ("dogvane_predictions_total", "dogvane_refusals_total")
        return [
            key for key in series(server) if key[0] in counters and ("model", model.name) in key
        ]

    rows = payments(1, 5)
    tried = ok(trained(model).post("/predict", rows, trial="true"))
    assert "'id'" in refused(model.post("/predict", payments(1, 1, ids=True), trial="true"), 400)
    assert (model.get("/inputs")["predictions"], traffic()) == (0, [])
    assert ok(model.post("/predict", rows)) == tried
    assert model.get("/inputs")["predictions"] == 5
    assert traffic()
