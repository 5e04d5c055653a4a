import re
import ssl
import subprocess

import httpx
import pytest
import trustme

from tests.support.api import Remote, ok, open_request, refused, series
from tests.support.servers import DOGVANE, clean_environment
from tests.support.stores import private_redis
from tests.support.waiting import eventually

ONE = {"features": [1, 2], "label": 1}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_tokens_decide_who_reads_and_who_writes_and_stay_out_of_the_log(start_server, tmp_path):
    file = tmp_path / "readers"
    file.write_bytes(
        b"\xef\xbb\xbf# dashboards\r\n\r\n reader-secret \r\nnoted-secret # Grafana\r\n"
    )
    server = start_server("--read-token-file", file, env={"DOGVANE_TOKEN": "writer-secret"})
    http, reader, writer = server.http, bearer("reader-secret"), bearer("writer-secret")
    for path in ("/healthz", "/readyz", "/openapi.json"):
        ok(http.get(path), 200)
    for path in ("/v1/models", "/v1/models/m", "/v1/models/m/events", "/metrics"):
        for headers in ({}, bearer("wrong"), {"Authorization": "Basic writer-secret"}):
            response = http.get(path, headers=headers)
            refused(response, 401)
            assert response.headers["WWW-Authenticate"] == "Bearer"
    ok(http.post("/v1/models/m/samples", json=ONE, headers=writer), 202)
    ok(http.get("/v1/models/m", headers=reader), 200)
    ok(http.get("/v1/models/m", headers=bearer("noted-secret")), 200)
    ok(http.post("/v1/models/m/predict", json={"features": [1, 2]}, headers=reader), 200)
    kept = http.post("/v1/models/m/predict", json={"features": [1, 2], "id": "a"}, headers=reader)
    refused(kept, 403)
    for path, methods in ok(http.get("/openapi.json"))["paths"].items():
        for method in methods.keys() & {"put", "patch", "post", "delete"}:
            if not path.endswith("/predict"):
                url = re.sub(r"{\w+}", "m", path)
                refused(http.request(method, url, headers=reader), 403)
    malformed = "GET /v1/models HTTP/1.1\r\nAuthorization: Bearer writer-secret\x01\x00"
    with open_request(server, malformed) as connection:
        assert b" 400 " in connection.recv(1000)
    server.stop()
    assert "secret" not in server.log


def test_a_read_token_gets_no_raw_data_and_its_predictions_leave_no_trace(start_server):
    server = start_server("--token", "writer", "--read-token", "reader")
    server.http.headers.update(bearer("writer"))
    model, reader = Remote(server, "m"), bearer("reader")
    model.learn([{"features": {"amount": 123456.5 + n}, "label": n % 2} for n in range(50)])
    ok(model.post("/snapshots", {"tag": "t"}), 201)
    with private_redis(server) as store:
        store.xadd(model.stream, {"features": '{"card": "secret"}', "label": "[]"})
    assert "secret" in str(eventually(lambda: model.get("/rejected")["rejected"]))
    for path, methods in ok(server.http.get("/openapi.json"))["paths"].items():
        if "get" in methods and not path.endswith("/events"):
            url = re.sub(r"{\w+}", "t", path.replace("{name}", "m"))
            response = server.http.get(url, headers=reader)
            raw = re.search("/(export|rejected|cases|entities)", path)
            assert response.status_code == (403 if raw else 200), path
            assert not re.search(r"secret|123456\.5", response.text) or "/v1/" not in path, path

    odd = {"features": {"amount": 1e9, "novel": "x"}}
    for body in (odd, odd, [odd] * 5000):
        ok(model.post("/predict", body, headers=reader), 200)
    assert model.get("/inputs")["predictions"] == 0
    assert not [key for key in series(server) if ("feature", "novel") in key]
    ok(model.post("/predict", odd), 200)
    assert model.get("/inputs")["predictions"] == 1
    assert [key for key in series(server) if ("feature", "novel") in key]

    linked = Remote(server, "linked").create(entities=["customer"])
    row = {"features": {"customer": "c1"}}
    ok(linked.post("/predict", row, headers=reader), 200)
    assert "write token" in refused(linked.post("/predict", row, headers=reader, explain=1), 403)
    ok(model.post("/predict", odd, headers=reader, explain=1), 200)


@pytest.mark.parametrize("origin", ["http://other.example", "null", "http://127.0.0.1:1"])
def test_a_page_of_another_origin_can_neither_write_nor_read(server, model, origin):
    headers = {"Origin": origin}
    write = model.post(
        "/samples", b'{"features":[1],"label":1}', kind="text/plain", headers=headers
    )
    assert "--allow-origin" in refused(write, 403)
    for method in ("GET", "OPTIONS"):
        read = server.http.request(method, "/v1/models", headers=headers)
        refused(read, 403)
        assert "Access-Control-Allow-Origin" not in read.headers
    refused(server.http.get(model.path), 404)
    ok(model.post("/samples", ONE, headers={"Origin": server.url}), 202)


def test_a_site_that_points_its_name_at_this_machine_is_refused(server):
    rebound = {"Host": "other.example:8421", "Origin": "http://other.example:8421"}
    assert "--allow-host" in refused(server.http.get("/v1/models", headers=rebound), 403)
    for host in ("localhost:8421", "[::1]:8421", "dogvane", "dogvane.default.svc.cluster.local"):
        ok(server.http.get("/v1/models", headers={"Host": host}), 200)


@pytest.mark.parametrize(
    ("origin", "host"),
    [("https://app.example/", "learn.example"), ("https://App.example:443/", "learn.example:1")],
)
def test_an_origin_and_a_host_can_be_allowed(start_server, origin, host):
    server = start_server(f"--allow-origin={origin}", f"--allow-host={host}")
    headers = {"Origin": "https://app.example", "Host": "learn.example"}
    asked = server.http.options("/v1/models/m/samples", headers=headers)
    assert "Idempotency-Key" in asked.headers["Access-Control-Allow-Headers"]
    posted = server.http.post("/v1/models/m/samples", json=ONE, headers=headers)
    missing = server.http.get("/v1/models/other", headers=headers)
    with server.http.stream("GET", "/v1/models/m/events", headers=headers) as events:
        responses = [asked, posted, missing, events]
    assert [response.status_code for response in responses] == [204, 202, 404, 200]
    assert {r.headers["Access-Control-Allow-Origin"] for r in responses} == {"https://app.example"}


def test_https(start_server, tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    server = start_server("--tls-cert", tmp_path / "pem")
    url = server.url.replace("http", "https") + "/readyz"
    assert ok(httpx.get(url, verify=trust, trust_env=False)) == {"status": "ready", "store": "up"}
    with pytest.raises(httpx.TransportError):
        server.http.get("/readyz")


def test_listening_beyond_loopback_needs_a_token_or_a_flag():
    command = [*DOGVANE, "serve", "--host", "0.0.0.0"]
    result = subprocess.run(
        command, capture_output=True, text=True, env=clean_environment(), timeout=60
    )
    assert result.returncode == 2
    assert "--no-auth" in result.stderr
