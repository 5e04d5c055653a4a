import pytest

from tests.support.api import PAPER, Remote, gaussians, ok, refused, samples_of

CONTRACT_KEYS = {
    *("name", "settings", "generation", "version", "position", "samples", "mistakes", "rejected"),
    *("feature_names", "weights", "bias", "angle", "rotation", "error", "metrics", "drift"),
    *("backlog", "pending", "held", "unstored", "updated_at"),
}


def test_a_new_model_has_a_whole_state_with_no_rates(server, model):
    state = ok(server.http.put(model.path, json=PAPER), 201)
    assert state.keys() >= CONTRACT_KEYS
    assert state["settings"].items() >= PAPER.items()
    assert (state["version"], state["samples"], state["backlog"], state["pending"]) == (0, 0, 0, 0)
    assert set(state["error"].values()) == set(state["metrics"].values()) == {None}


def test_creating_again_is_fine_unless_a_key_differs(server, model):
    shown = model.create(**PAPER).get()["settings"]
    for same in ({}, {"eta": 0.1}, {"window": 1000}, shown):
        ok(server.http.put(model.path, json=same), 200)
    assert "'eta' set to 0.1, not 0.2" in refused(
        server.http.put(model.path, json={"eta": 0.2}), 409
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"etta": 1}, "etta"),
        ({"eta": 0.1}, "tunes itself"),
        ({"rule": "normalized", "eta": -1}, "eta"),
        ({"classes": ["a", "A "]}, "all different"),
        ({"default_label": "good"}, "default_label"),
        ([], "object"),
    ],
)
def test_bad_settings_create_nothing(server, model, settings, cause):
    assert cause in refused(server.http.put(model.path, json=settings), 400)
    refused(server.http.get(model.path), 404)


@pytest.mark.parametrize("bad", ["-a", "a%20b", "a%7Db", "a%2Fb", "a%0A", "x" * 65, "é"])
def test_a_name_cannot_reach_into_other_keys(server, bad):
    assert "model name" in refused(server.http.put(f"/v1/models/{bad}", json={}), 400)


def test_a_deleted_model_is_gone_and_comes_back_as_a_new_generation(server, model):
    before = model.learn(samples_of(*gaussians(10)))
    ok(server.http.delete(model.path), 204)
    for route in ("", "/weights", "/history", "/rejected", "/export", "/snapshots", "/events"):
        assert model.name in refused(server.http.get(model.path + route), 404)
    refused(model.post("/predict", {"features": [1, 2]}), 404)
    refused(server.http.delete(model.path), 404)
    after = model.learn([{"features": [1, 2, 3], "label": 1}])
    assert after["samples"] == 1
    assert after["generation"] != before["generation"]


def test_the_list_is_paged_and_has_no_weights(server, name):
    names = [f"{name}.{number}" for number in range(5)]
    for one in names:
        Remote(server, one).create()
    first = ok(server.http.get("/v1/models", params={"after": name, "limit": 3}))
    second = ok(server.http.get("/v1/models", params={"after": first["next"], "limit": 2}))
    assert [state["name"] for state in first["models"] + second["models"]] == names
    assert "weights" not in first["models"][0]
    assert first["models"][0]["samples"] == 0


def test_weights_and_history_agree_with_the_state(model):
    state = model.create(**PAPER).learn(samples_of(*gaussians(5000)))
    assert model.get("/weights")["weights"] == dict(
        zip(["x0", "x1"], state["weights"], strict=True)
    )
    marks = [point["sample"] for point in model.get("/history")["points"]]
    assert marks == sorted(marks)
    assert 4000 < marks[-1] <= 5000


def test_the_schema_shows_what_accepted_samples_have_fixed(model):
    ok(model.post("/samples", {"features": {"n": 1, "c": "a", "later": None}, "label": "spam"}))
    schema = model.get("/schema")
    types = [(feature["name"], feature["type"]) for feature in schema["features"]]
    assert types == [("c", "category"), ("later", None), ("n", "number")]
    assert (schema["classes"], schema["width"]) == (["spam"], None)


def test_unknown_paths_and_methods_get_the_usual_error(server):
    assert "/nowhere" in refused(server.http.get("/nowhere"), 404)
    response = server.http.post("/v1/models")
    refused(response, 405)
    assert response.headers["Allow"] == "GET, HEAD"
    assert "limit" in refused(server.http.get("/v1/models?limit=many"), 400)
