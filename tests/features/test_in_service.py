"""Odd values and ids in a running service, whose record, model and refits must all agree."""

import pytest

from tests.support.api import ok
from tests.support.labelling import change, refit
from tests.support.waiting import eventually


def predict_all(model, amounts, first_id=0):
    rows = [{"id": n, "features": {"amount": one}} for n, one in enumerate(amounts, first_id)]
    ok(model.post("/predict", rows), 200)


def types_of(model):
    return {one["name"]: one["type"] for one in model.get("/schema")["features"]}


@pytest.mark.parametrize("odd", ["N/A", "", "12.5", "pending"])
def test_one_odd_prediction_costs_no_other_its_default(model, odd):
    model.create(default_label=0)
    predict_all(model, [odd])
    predict_all(model, [100.5 + n for n in range(1100)], 1)
    change(model, label_ttl_seconds=0.01)
    eventually(lambda: model.get()["samples"] == 1101)
    refit(model)
    assert (model.get()["rejected"], model.get()["feature_names"]) == (0, ["amount"])
    eventually(lambda: types_of(model) == {"amount": "number"})


def test_two_quoted_amounts_that_are_labelled_first_cost_no_other_its_amount(model):
    model.create()
    predict_all(model, ["12.5", "13.5", *(n + 0.5 for n in range(100))])
    labels = [{"id": n, "label": int(n > 50)} for n in range(102)]
    state = ok(model.post("/labels", labels, wait="true"), 200)["state"]
    assert (state["samples"], state["feature_names"]) == (102, ["amount"])
    assert [model.predict({"amount": one})["label"] for one in (1.5, 99.5)] == [0, 1]


def test_a_retyped_feature_is_learned_again_from_the_kept_cases(model):
    model.create()
    predict_all(model, ["tbd", "tbd", *(100.5 + 9 * (n % 2) for n in range(200))])
    labels = [{"id": n, "label": n % 2} for n in range(202)]
    assert ok(model.post("/labels", labels, wait="true"), 200)["state"]["samples"] == 202
    assert model.get()["feature_names"] == ["amount=tbd"]
    change(model, types={"amount": "number"})
    refit(model)
    assert [model.predict({"amount": one})["label"] for one in (100, "110")] == [0, 1]


@pytest.mark.slow
def test_seventy_thousand_keys_leave_room_for_an_amount(model):
    ids = [{"features": {"seen_by": {f"u{n}": 1}}, "label": n % 2} for n in range(70_000)]
    for start in range(0, len(ids), 10_000):
        state = model.learn(ids[start : start + 10_000])
    assert "feature_limit" in state["warning_codes"]
    real = [{"features": {"amount": 100 + n % 2}, "label": n % 2} for n in range(2000)]
    assert model.learn(real)["error"]["rolling"] < 0.02
    change(model, ignore=["seen_by"])
    assert types_of(model) == {"amount": "number"}
    state = model.learn(real)
    assert (state["feature_names"], state["error"]["rolling"]) == (["amount"], 0)
    assert "feature_limit" not in state["warning_codes"]
