"""Single samples that arrive together for many models."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Remote, essence, gaussians, ok, refused
from tests.support.stores import private_redis
from tests.support.waiting import eventually


def events(count, seed):
    values, labels = gaussians(count, seed=seed)
    return [
        {"features": {"a": a, "b": b, "shop": f"s{round(b)}"}, "label": label, "weight": 1 + label}
        for (a, b), label in zip(values.tolist(), labels.tolist(), strict=True)
    ]


@pytest.fixture
def many(server, name):
    remotes = [Remote(server, f"{name}-{number}") for number in range(6)]
    yield remotes
    for remote in remotes:
        server.http.delete(remote.path)


def kinds(server, model):
    with private_redis(server) as store:
        return {fields[b"kind"] for _, fields in store.xrange(model.stream)}


def test_each_model_learns_the_same_bits_as_from_one_batch(server, many):
    sent = {model: events(30, number) for number, model in enumerate(many[:3])}
    for row in range(30):
        for model, rows in sent.items():
            ok(model.post("/samples", rows[row]), 202)
    assert b"rows" in kinds(server, many[0])
    for (model, rows), twin in zip(sent.items(), many[3:], strict=True):
        state = eventually(lambda: not (state := model.get())["backlog"] and state)  # noqa: B023
        assert essence(state) == essence(twin.learn(rows))


def test_a_bad_or_a_novel_sample_gets_its_own_answer_and_spoils_no_other(many):
    (good,) = events(1, 0)
    for model in many:
        model.learn([good, good])
        model.learn(good)
    bodies = [good, good | {"label": 7}, good, {"features": {"new": 1}, "label": 0}, good, good]
    with ThreadPoolExecutor(len(many)) as pool:
        for _ in range(10):
            responses = list(pool.map(lambda m, body: m.post("/samples", body), many, bodies))
            assert [response.status_code for response in responses] == [
                202,
                400,
                202,
                202,
                202,
                202,
            ]
    assert "the label is 7" in refused(responses[1], 400)
    assert [model.learn(good)["samples"] for model in many] == [14, 4, 14, 14, 14, 14]
    assert "new" in [feature["name"] for feature in many[3].get("/schema")["features"]]


def test_a_record_that_an_import_has_replaced_is_not_trusted(many):
    model, other, source = many[:3]
    narrow, wide = ({"features": [1] * width, "label": 1} for width in (2, 3))
    for one in (model, model, other, other):
        one.learn(narrow)
    source.learn(wide)
    ok(model.http.put(model.path + "/import", json=source.get("/export")), 200)
    ok(other.post("/samples", narrow), 202)
    assert "3" in refused(model.post("/samples", narrow), 400)


def test_a_note_on_an_id_comes_once_though_its_samples_are_pooled(server, many):
    notes = []
    for number in range(60):
        for model in many[:2]:
            sample = {"features": {"order": f"o-{1000 + number}", "x": 0.5}, "label": number % 2}
            notes += ok(model.post("/samples", sample), 202).get("notes", [])
    assert ["'order'" in note for note in notes] == [True, True]
    assert b"rows" in kinds(server, many[0])


def test_a_table_is_not_read_by_the_types_of_a_model_that_was_replaced(many):
    model, source, twin = many[:3]
    model.learn({"features": {"shop": 1.5}, "label": 1})
    model.learn(b"shop,label\n1.5,0\n", kind="text/csv")
    for one in (source, twin):
        one.create(types={"shop": "category"}).learn({"features": {"shop": "a"}, "label": 1})
    ok(model.http.put(model.path + "/import", json=source.get("/export")), 200)
    for one in (model, twin):
        one.learn(b"shop,label\n7,0\n2.5,1\n", kind="text/csv")
    assert "shop=2.5" in model.get()["feature_names"]
    assert model.get()["weights"] == twin.get()["weights"]


def test_a_listener_on_the_public_channel_hears_of_every_sample(server, many):
    with private_redis(server) as store, store.pubsub(ignore_subscribe_messages=True) as listener:
        listener.subscribe(many[0].stream.replace("samples", "updates"))
        for sample in events(10, 0):
            for model in many:
                ok(model.post("/samples", sample), 202)
        eventually(lambda: (m := listener.get_message()) and json.loads(m["data"])["samples"] == 10)
