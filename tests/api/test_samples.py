import gzip
import json
import math
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest

from tests.support.api import (
    PAPER,
    Remote,
    block_of,
    essence,
    gaussians,
    ok,
    open_request,
    refused,
    samples_of,
)
from tests.support.stores import private_redis
from tests.support.waiting import eventually


def transcription(values, labels, eta):
    """The paper's rule, in plain Python."""
    w, mistakes = [1.0, 0.0], 0
    for (x0, x1), t in zip(values.tolist(), labels.tolist(), strict=True):
        y = 1 if w[0] * x0 + w[1] * x1 >= 0 else 0
        if y != t:
            mistakes += 1
            v = [w[0] + eta * (t - y) * x0, w[1] + eta * (t - y) * x1]
            norm = math.sqrt(v[0] * v[0] + v[1] * v[1])
            w = [v[0] / norm, v[1] / norm]
    return w, mistakes


def as_csv(values, labels):
    header = ",".join(f"x{column}" for column in range(values.shape[1])) + ",label\n"
    rows = (",".join(map(repr, [*s["features"], s["label"]])) for s in samples_of(values, labels))
    return (header + "\n".join(rows)).encode()


FORMATS = {
    "json": ("application/json", lambda *data: json.dumps(samples_of(*data)).encode()),
    "ndjson": (
        "application/x-ndjson",
        lambda *data: "\n".join(map(json.dumps, samples_of(*data))).encode(),
    ),
    "csv": ("text/csv", as_csv),
    "msgpack": ("application/msgpack", lambda *data: msgpack.packb(samples_of(*data))),
    "block": ("application/msgpack", block_of),
}


def by_xadd(server, model, values, labels):
    with private_redis(server) as store, store.pipeline(transaction=False) as pipeline:
        for sample in samples_of(values, labels):
            fields = {"features": json.dumps(sample["features"]), "label": sample["label"]}
            pipeline.xadd(model.stream, fields)
        pipeline.execute()
    return eventually(lambda: (state := model.get())["samples"] == len(labels) and state, 60)


@pytest.mark.parametrize("way", [*FORMATS, "xadd"])
def test_normalized_is_the_papers_rule_whatever_the_way_in(server, model, way):
    data = gaussians(100_000)
    model.create(**PAPER)
    if way == "xadd":
        state = by_xadd(server, model, *data)
    else:
        kind, encode = FORMATS[way]
        state = model.learn(encode(*data), kind=kind)
    assert (state["weights"], state["mistakes"]) == transcription(*data, eta=0.1)
    assert state["angle"] == pytest.approx(math.atan2(*state["weights"][::-1]))


@pytest.mark.parametrize("settings", [{}, PAPER, {"rule": "standard"}], ids=str)
def test_every_format_and_split_gives_an_equal_state(server, name, settings):
    values, labels = gaussians(200, width=12, seed=1)
    states = []
    for number, (way, size) in enumerate(
        [*((way, 7) for way in FORMATS), ("json", 1), ("csv", 200)]
    ):
        model = Remote(server, f"{name}-{number}").create(**settings)
        kind, encode = FORMATS[way]
        for start in range(0, 200, size):
            part = slice(start, start + size)
            state = model.learn(encode(values[part], labels[part]), kind=kind)
        states.append(essence(state))
    states.append(essence(by_xadd(server, Remote(server, name).create(**settings), values, labels)))
    assert states[0]["samples"] == 200
    assert all(state == states[0] for state in states)


def test_the_served_error_is_that_of_the_stationary_law(model):
    model.create(**PAPER)
    for seed in (1, 2):
        state = model.learn(block_of(*gaussians(500_000, seed=seed)))
    assert state["samples"] == 1_000_000
    assert state["error"]["total"] == pytest.approx(0.165, abs=0.002)


def test_curl_needs_no_content_type_and_a_body_may_be_gzipped(server, model):
    body = b'{"features": [1, 2], "label": 1}'
    assert ok(server.http.post(model.path + "/samples", content=body), 202)["accepted"] == 1
    model.learn(body, kind="application/x-www-form-urlencoded")
    packed = gzip.compress(body[:9]) + gzip.compress(body[9:])
    state = model.learn(packed, kind="application/json", headers={"Content-Encoding": "gzip"})
    assert state["samples"] == 3


def test_a_client_that_asks_before_sending_is_told_to_go_on(server, model):
    body = b'{"features": [1, 2], "label": 1}'
    head = (
        f"POST {model.path}/samples HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {len(body)}"
    )
    with open_request(server, head) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        connection.sendall(body)
        assert connection.recv(1000).startswith(b"HTTP/1.1 202")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"features": [1, NaN], "label": 1}', "x1"),
        ('{"features": [1, 1e999], "label": 1}', "x1"),
        ('{"features": [1, 1e200], "label": 1}', "x1"),
        ('{"features": [1, %s], "label": 1}' % ("9" * 400), "x1"),
        ('{"features": [1, "two"], "label": 1}', "types"),
        ('{"features": [1, 2, 3], "label": 1}', "3 features"),
        ('{"features": [1, 2], "label": 7}', "7"),
        ('{"features": [1, 2]}', "label"),
        ('{"features": [1, 2], "label": 1, "weight": -1}', "weight"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_sample_is_named_and_nothing_of_its_request_is_stored(server, model, bad, cause):
    good = '{"features": [1, 2], "label": 1}'
    before = model.learn(good.encode(), kind="application/json")
    response = model.post("/samples", f"[{good}, {bad}]".encode(), kind="application/json")
    message = refused(response, 400)
    assert "sample 2" in message
    assert cause in message
    assert response.json()["error"]["code"] == "invalid_sample"
    with private_redis(server) as store:
        assert store.xinfo_stream(model.stream)["entries-added"] == 1
    assert model.get() == before


def test_nan_in_a_block_is_named_and_creates_no_model(server, model):
    values, labels = gaussians(10)
    values[4, 1] = np.nan
    assert "sample 5, feature 'x1'" in refused(
        model.post("/samples", block_of(values, labels)), 400
    )
    refused(model.post("/samples", {"features": [1], "label": 7}), 400)
    refused(server.http.get(model.path), 404)


def test_a_named_first_label_opens_the_classes(model):
    state = model.learn([{"features": {"a": 1}, "label": name} for name in ("Ham", "spam", " HAM")])
    assert state["settings"]["classes"] == "open"
    assert list(state["classes"]) == ["Ham", "spam"]
    assert model.predict({"a": 1})["probabilities"].keys() == {"Ham", "spam"}


def test_posts_at_once_are_each_answered_for_themselves_and_counted_exactly(model):
    def post(number):
        label = 7 if number % 10 == 3 else number % 2
        sample = {"features": {"a": number, f"k{number % 40}": 1}, "label": label}
        return model.post("/samples", sample, key=f"key{number}" if number % 7 == 0 else None)

    with ThreadPoolExecutor(100) as pool:
        responses = list(pool.map(post, range(300)))
    assert [r.status_code for r in responses] == [400 if n % 10 == 3 else 202 for n in range(300)]
    assert all("sample 1" in r.text for r in responses if r.status_code == 400)
    state = model.learn({"features": {}, "label": 0})
    assert (state["samples"], state["rejected"]) == (271, 0)


def test_a_repeated_key_gets_the_first_reply_and_adds_nothing(server, model):
    body = block_of(*gaussians(5000))
    first = ok(model.post("/samples", body, key="k 1"), 202)
    assert ok(model.post("/samples", body, key="k 1"), 202) == first
    assert model.learn(body, key="k 1")["samples"] == 5000
    other = model.post("/samples", block_of(*gaussians(5000, seed=1)), key="k 1")
    assert "another request" in refused(other, 409)
    assert model.learn(body, key="k 2")["samples"] == 10_000
    assert Remote(server, model.name + "-2").learn(body, key="k 1")["samples"] == 5000


def test_a_wait_that_runs_out_is_a_plain_202(model):
    model.create()
    reply = ok(model.post("/samples", block_of(*gaussians(300_000)), wait="true", timeout=0), 202)
    assert reply.keys() == {"accepted", "position"}


def test_a_prediction_has_the_shape_of_its_request_and_changes_nothing(server, model):
    values, labels = gaussians(400)
    twin = Remote(server, model.name + "-twin")
    model.learn(block_of(values[:200], labels[:200]))
    one = model.predict([3, 0], explain="true")
    assert (one["label"], one["version"]) == (1, 200)
    assert one["probability"] > 0.5
    assert one["contributions"][0]["feature"] == "x0"
    many = ok(model.post("/predict", [{"features": [1e30, 0]}, {"features": {"new": 1}}]))
    assert [math.isfinite(prediction["score"]) for prediction in many] == [True, True]
    after = model.learn(block_of(values[200:], labels[200:]))
    assert essence(after) == essence(twin.learn(block_of(values, labels)))


def test_a_prediction_can_wait_for_a_version(model):
    model.learn(block_of(*gaussians(10)))
    late = model.post("/predict", {"features": [1, 0]}, min_version=20, timeout=0.05)
    assert "version 10" in refused(late, 409)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(model.predict, [1, 0], min_version=20)
        model.post("/samples", block_of(*gaussians(10)))
        assert waiting.result()["version"] == 20
