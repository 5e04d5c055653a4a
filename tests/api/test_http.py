"""What any HTTP client may count on, whichever route it calls."""

import re

import pytest
import xxhash

from dogvane.api.routes import ROUTES
from tests.support.api import ok, open_request, refused
from tests.support.stores import private_redis

ONE = {"features": [1, 2], "label": 1}
TABLE = b"a,b,c\n1,0,5\n0,1,7\n"


def test_head_is_get_without_the_body(server, model):
    model.learn(ONE)
    for route in ROUTES:
        if route.method == "GET":
            path = re.sub(r"{\w+}", model.name, route.path)
            head = server.http.head(path)
            with server.http.stream("GET", path) as get:
                assert (head.status_code, head.content) == (get.status_code, b""), path
                assert head.headers["Content-Type"] == get.headers["Content-Type"]
    assert server.http.head("/v1/models/nobody").status_code == 404
    assert server.http.head(model.path + "/samples").status_code == 405
    assert server.http.post(model.path).headers["Allow"] == "DELETE, GET, HEAD, PATCH, PUT"


def test_a_head_leaves_nothing_on_its_connection(server, model):
    model.create()
    heads = "".join(
        f"HEAD {model.path}{route} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" for route in ("/events", "")
    )
    with open_request(server, heads + "GET /healthz HTTP/1.1\r\nConnection: close") as connection:
        *replies, body = connection.makefile("rb").read().split(b"\r\n\r\n")
    assert [reply[:12] for reply in replies] == [b"HTTP/1.1 200"] * 3
    assert body == b'{"status":"ok"}'


@pytest.mark.parametrize(("version", "first"), [("1.0", b"HTTP/1.0 202"), ("1.1", b"HTTP/1.1 100")])
def test_only_http_1_1_is_told_to_continue(server, model, version, first):
    body = b" " * 100_000 + b'{"features": [1], "label": 1}'
    head = (
        f"POST {model.create().path}/samples HTTP/{version}\r\nConnection: close\r\n"
        f"Expect: 100-continue\r\nContent-Length: {len(body)}"
    )
    with open_request(server, head, body) as connection:
        assert connection.makefile("rb").read().startswith(first)


@pytest.mark.parametrize(("bare", "quoted"), [("k 1", '"k 1"'), ('a"b\\', r'"a\"b\\"')])
def test_a_quoted_key_is_the_bare_one(model, bare, quoted):
    assert model.learn(ONE, key=quoted)["samples"] == 1
    assert model.learn(ONE, key=bare)["samples"] == 1
    assert model.learn(ONE, key=bare + '"')["samples"] == 2


def test_a_key_is_for_one_query_but_a_retry_may_wait_otherwise(model):
    def send(key="k", **query):
        return model.post("/samples", TABLE, kind="text/csv", key=key, **query)

    first = ok(send(label="a", ignore="c"), 202)
    again = ok(send(ignore="c", wait="true", label="a", timeout=50), 200)
    assert (again["position"], again["state"]["samples"]) == (first["position"], 2)
    for query in ({"label": "b", "ignore": "c"}, {"label": "a"}):
        assert "another request" in refused(send(**query), 409)

    ok(model.post("/samples", b"b,label\n1,0\n", kind="text/csv", key="plain"), 202)
    refused(model.post("/samples", b"b,label\n1,0\n", kind="text/csv", key="plain", label="b"), 409)


@pytest.mark.parametrize("key", ["k", '"k"'])
def test_a_key_that_the_first_release_stored_still_matches(server, model, key):
    model.create()
    digest = xxhash.xxh3_128_hexdigest(f"POST {model.path}/samples\n".encode() + TABLE)
    with private_redis(server) as store:
        store.hset(f"dogvane:{{{model.name}}}:receipts", key, f"{digest} 7-7 ")
    again = ok(model.post("/samples", TABLE, kind="text/csv", key=key, label="a"), 202)
    assert again["position"] == "7-7"
    refused(model.post("/samples", TABLE + b"1,1,1\n", kind="text/csv", key=key, label="a"), 409)


def test_every_route_refuses_an_unknown_query_parameter_by_name(server, model):
    model.learn({"features": {"a": 1}, "label": 1})
    for route in ROUTES:
        url = re.sub(r"{\w+}", "t", route.path.replace("{name}", model.name))
        response = server.http.request(route.method, url, params={"snapshot": "before"})
        if route.path == "/" or route.path.startswith("/static/"):
            assert response.status_code == 200
        else:
            assert "unknown query parameter 'snapshot'" in refused(response, 400), route.path
    assert model.get()["samples"] == 1


def test_a_parameter_for_tables_is_refused_with_any_other_body(model):
    model.learn(b"a,mail,y\n1,x,1\n", kind="text/csv", label="y", ignore="mail")
    sample = {"features": {"a": 1, "mail": "x"}, "label": 1}
    for route in ("/samples", "/predict"):
        assert "'ignore' is for tables" in refused(model.post(route, sample, ignore="mail"), 400)
    assert "'label'" in refused(model.post("/labels", b"", kind="text/csv", label="y"), 400)
