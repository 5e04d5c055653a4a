import secrets

import pytest

from dogvane.api.traffic import MOST_VALUES
from tests.support.api import Remote, block_of, gaussians, ok, refused, series
from tests.support.servers import Server

OTHER = ("model", "_other")


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("capped"), "--max-metric-models=2").start()
    yield server
    server.stop()
    assert "Traceback" not in server.log


def named(found, name):
    return {key[1:]: value for key, value in found.items() if key[0] == name}


def test_metrics_show_the_state_and_keep_names_as_text(server, model):
    odd = 'a"b\\c\nd}'
    values, labels = gaussians(500, width=40)
    names = [odd, *map(str, range(39))]
    state = model.create(feature_names=names, window=200).learn(block_of(values, labels))
    found, own = series(server), ("model", model.name)
    assert found["dogvane_samples_total", own] == 500
    assert found["dogvane_mistakes_total", own] == state["mistakes"]
    assert found["dogvane_rolling_error", own] == state["error"]["rolling"]
    for key in ("recall", "average_precision", "auc"):
        assert found[f"dogvane_{key}", own] == state["metrics"][key]
    assert found["dogvane_model_bytes", own] == state["bytes"]
    assert found["dogvane_angle_radians", ("class", ""), own] == state["angle"]
    assert found["dogvane_weight", ("class", ""), ("feature", odd), own] == state["weights"][0]
    assert sum(key[0] == "dogvane_weight" and own in key for key in found) == MOST_VALUES


def test_predictions_are_counted_by_label_and_refusals_by_cause(server, model):
    model.learn(block_of(*gaussians(500)))
    model.predict([3, 0])
    ok(model.post("/predict", [{"features": [-3, 0]}] * 5000))
    refused(model.post("/samples", {"features": [1], "label": 1}), 400)
    found, own = series(server), ("model", model.name)
    assert [found["dogvane_predictions_total", ("label", one), own] for one in "01"] == [5000, 1]
    route = ("route", "/v1/models/{name}/samples")
    assert found["dogvane_refusals_total", ("code", "invalid_sample"), own, route] == 1


def test_models_beyond_the_cap_are_summed_and_no_counter_falls(capped):
    models = [Remote(capped, f"m{size}") for size in (1, 2, 30, 40)]
    for model in models:
        model.learn(block_of(*gaussians(int(model.name[1:]))))
    for model in models:
        ok(model.post("/predict", {"id": 1, "features": [1, 1]}))
    found = series(capped)
    assert named(found, "dogvane_samples_total") == {
        (("model", "m30"),): 30,
        (("model", "m40"),): 40,
        (("epoch", "0"), OTHER): 3,
    }
    assert sum(named(found, "dogvane_predictions_total").values()) == 4
    assert {key[0][1] for key in named(found, "dogvane_rolling_error")} == {"m30", "m40"}

    models[0].learn(block_of(*gaussians(100)))
    assert series(capped)["dogvane_samples_total", ("epoch", "0"), OTHER] == 103
    ok(capped.http.delete(models[2].path), 204)
    assert named(series(capped), "dogvane_samples_total") == {
        (("model", "m1"),): 101,
        (("model", "m40"),): 40,
        (("epoch", "1"), OTHER): 2,
    }
    for model in models:
        capped.http.delete(model.path)


def test_random_paths_and_names_add_no_series(capped):
    def wander(times):
        for _ in range(times):
            capped.http.get(f"/{secrets.token_hex(4)}")
            capped.http.get(f"/v1/models/{secrets.token_hex(4)}")
        series(capped)
        return {key for key in series(capped) if key[0].startswith("dogvane_re")}

    assert wander(1) == wander(50)


def test_the_largest_weights_are_taken_over_all_classes(server, model):
    values, _ = gaussians(300, width=20)
    rows = [{"features": row, "label": "abc"[n % 3]} for n, row in enumerate(values.tolist())]
    every = {
        (("class", name), ("feature", feature), ("model", model.name)): weight
        for name, one in model.learn(rows)["classes"].items()
        for feature, weight in zip(one["feature_names"], one["weights"], strict=True)
    }
    found = named(series(server), "dogvane_weight")
    largest = sorted(every, key=lambda key: -abs(every[key]))[:MOST_VALUES]
    assert {key: found[key] for key in found if key in every} == {k: every[k] for k in largest}


def test_troubles_have_series_and_unknown_names_are_bounded(server, model):
    model.create(default_label=0).learn([{"features": {"shop": "a"}, "label": 1}] * 50)
    rows = [{"id": n, "features": {f"junk{n}": 1, "shop": "b"}} for n in range(MOST_VALUES + 5)]
    ok(model.post("/predict", rows))
    ok(model.post("/labels", {"id": 1, "label": 1}))
    ok(server.http.patch(model.path, json={"paused": True}))
    found, own = series(server), ("model", model.name)
    assert found["dogvane_model_warning", ("kind", "one_class"), own] == 1
    assert (found["dogvane_model_paused", own], found["dogvane_held_labels", own]) == (1, 1)
    assert found["dogvane_unknown_values_total", ("feature", "shop"), own] == len(rows)
    unknown = {
        k[0][1]: n for k, n in named(found, "dogvane_unknown_features_total").items() if own in k
    }
    assert unknown == {f"junk{n}": 1 for n in range(MOST_VALUES)} | {"_other": 5}
