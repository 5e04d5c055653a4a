import gzip
import socket
import zlib

import psutil
import pytest

from tests.support.api import (
    Remote,
    Subscription,
    ok,
    open_request,
    refused,
)
from tests.support.servers import Server
from tests.support.waiting import eventually

JSON = "application/json"
ONE = {"features": [1, 2], "label": 1}


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    limits = {
        "max-body-bytes": 500_000,
        "max-features": 8,
        "max-classes": 3,
        "max-models": 2,
        "max-subscribers": 1,
        "max-pending-bytes": 2000,
        "max-keys": 3,
        "max-labels": 20,
        "max-snapshots": 1,
    }
    flags = [f"--{flag}={value}" for flag, value in limits.items()]
    server = Server(tmp_path_factory.mktemp("tight"), *flags, "--no-auto-create").start()
    yield server
    server.stop()
    assert "Traceback" not in server.log


@pytest.fixture
def small(tight):
    yield Remote(tight, "small").create(classes="open")
    ok(tight.http.delete("/v1/models/small"), 204)


def test_a_large_body_is_refused_by_its_header_or_as_it_streams(tight, small):
    head = f"POST {small.path}/samples HTTP/1.1\r\nContent-Length: 99999999999"
    with open_request(tight, head) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")
    chunked = tight.http.post(small.path + "/samples", content=iter([b" " * 100_000] * 6))
    assert "--max-body-bytes" in refused(chunked, 413)


def test_a_gzip_bomb_is_refused_in_bounded_memory(server, model):
    packer = zlib.compressobj(9, wbits=31)
    first = packer.compress(bytes(1 << 24)) + packer.flush(zlib.Z_FULL_FLUSH)
    more = packer.compress(bytes(1 << 24)) + packer.flush(zlib.Z_FULL_FLUSH)
    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    response = model.post("/samples", first + more * 200, headers={"Content-Encoding": "gzip"})
    assert "--max-body-bytes" in refused(response, 413)
    assert process.memory_info().rss - before < 100 << 20


@pytest.mark.parametrize(
    ("body", "kind", "encoding", "status"),
    [
        (b"not gzip", JSON, "gzip", 400),
        (gzip.compress(b"[]" * 999)[:-9], JSON, "gzip", 400),
        (b"{}", JSON, "br", 415),
        (b"<a/>", "application/xml", "identity", 415),
        (b"", JSON, "identity", 400),
        (b"[" * 200_000, JSON, "identity", 400),
        (b'{"features":{"a":' + b"[" * 200_000, JSON, "identity", 400),
        (b"\x91" * 200_000, "application/msgpack", "identity", 400),
        (b"\xdd\xff\xff\xff\xff", "application/msgpack", "identity", 400),
    ],
    ids=range(9),
)
def test_an_unreadable_body_is_a_4xx_on_every_route(model, body, kind, encoding, status):
    model.create()
    headers = {"Content-Type": kind, "Content-Encoding": encoding}
    routes = ["POST /samples", "POST /predict", "POST /labels", "POST /snapshots"]
    for route in routes + ["PATCH ", "PUT "] * bool(body):
        method, path = route.split(" ")
        refused(
            model.http.request(method, model.path + path, content=body, headers=headers), status
        )


def test_a_stalled_upload_is_ended_and_holds_its_memory_only_until_then(start_server):
    tight = start_server("--max-upload-bytes=600000", "--upload-timeout-seconds=1")
    small = Remote(tight, "small").create(classes="open")
    head = f"POST {small.path}/samples HTTP/1.1\r\nContent-Length: 400000"
    large = b" " * 300_000 + b'{"features": [1], "label": "a"}'

    def meets_a_stalled_one():
        with open_request(tight, head, b" " * 399_000) as stalled:
            tight.http.get("/healthz")
            response = small.post("/samples", large, kind=JSON)
            return (
                stalled.recv(1000).startswith(b"HTTP/1.1 408")
                and response.status_code == 429
                and response
            )

    assert "--max-upload-bytes" in refused(eventually(meets_a_stalled_one), 429)
    eventually(lambda: small.post("/samples", large, kind=JSON).status_code == 202)


def test_a_connection_whose_request_never_comes_is_closed(start_server):
    server = start_server("--idle-timeout-seconds=0.5")
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as silent:
        silent.sendall(b"POST /v1/models/small/samples HTTP/1.1\r\nHost: 127")
        assert silent.recv(1000) == b""


def test_each_limit_names_its_flag(tight, small):
    wide = small.post("/samples", {"features": list(range(9)), "label": "a"})
    assert "--max-features" in refused(wide, 413)
    classes = small.post("/samples", [{"features": [1], "label": name} for name in "abcd"])
    assert "--max-classes" in refused(classes, 413)
    labels = [{"id": number, "label": "a"} for number in range(21)]
    assert "--max-labels" in refused(small.post("/labels", labels), 413)
    ok(small.post("/snapshots", {"tag": "a"}), 201)
    assert "--max-snapshots" in refused(small.post("/snapshots", {"tag": "b"}), 413)
    second = Remote(tight, "second").create()
    assert "--max-models" in refused(tight.http.put("/v1/models/third", json={}), 413)
    ok(tight.http.delete(second.path), 204)
    with Subscription(tight, small.name) as first:
        eventually(first.versions)
        assert "--max-subscribers" in refused(tight.http.get(small.path + "/events"), 429)


def test_without_auto_create_an_unknown_name_is_a_404(tight):
    refused(Remote(tight, "unknown").post("/samples", ONE), 404)


def test_predictions_beyond_the_cap_are_answered_but_not_kept(small):
    asked = [{"id": f"p{number}", "features": [1]} for number in range(200)]
    kept = [one["id"] for one in ok(small.post("/predict", asked)) if one["stored"]]
    assert 0 < len(kept) == small.get()["pending"] < 200
    ok(small.post("/labels", [{"id": one, "label": "a"} for one in kept[:20]], wait="true"))
    assert ok(small.post("/predict", asked[-1]))["stored"]


def test_the_newest_keys_are_the_ones_remembered(small):
    sample = {"features": [1], "label": "a"}
    for key in "abcd":
        small.learn(sample, key=key)
    assert small.learn(sample, key="b")["samples"] == 4
    assert small.learn(sample, key="a")["samples"] == 5
