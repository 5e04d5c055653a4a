"""The values of ignored features never reach the store, whichever way they come."""

import json
from pathlib import Path

import msgpack
import numpy as np

from tests.support.api import Remote, ok

NUMBER = 987654.321


def event(n):
    return {"amount": n % 9, "mail": f"secret{n}@example.com", "card": {"number": NUMBER}}


def test_nothing_that_redis_has_logged_holds_an_ignored_value(start_server):
    server = start_server()
    settings = {"rule": "normalized", "ignore": ["mail", "card"]}
    model, other = (Remote(server, name).create(**settings) for name in "ab")
    samples = [{"features": event(n), "label": n % 2} for n in range(300)]
    model.learn({"features": {"amount": 1, "shop": "plainly-kept"}, "label": 1})
    for sample in samples[:6]:  # The first for each model are merged, and the others pooled.
        for one in (model, other):
            ok(one.post("/samples", sample), 202)
    model.learn(samples[0], key="once")
    model.learn(samples)
    model.learn(msgpack.packb(samples))
    model.learn("\n".join(map(json.dumps, samples)).encode(), kind="application/x-ndjson")
    for _ in range(2):
        table = f"amount,mail,card.number,label\n1,secret,{NUMBER},1\n2,secret,{NUMBER},0\n"
        model.learn(table.encode(), kind="text/csv")
    block = {"dtype": "<f8", "shape": [1, 2], "names": ["amount", "card.number"], "labels": b"\1"}
    model.learn(msgpack.packb(block | {"features": np.array([1, NUMBER]).tobytes()}))

    cases = [{"id": n, "features": event(n)} for n in range(300)]
    for body in (cases[0], cases[1:]):
        ok(model.post("/predict", body), 200)
    ok(model.post("/labels", [{"id": n, "label": 1} for n in range(300)], wait=True), 200)
    assert model.get()["samples"] == 1213
    logged = b"".join(path.read_bytes() for path in Path(server.data_dir).rglob("*.aof"))
    assert b"plainly-kept" in logged
    for trace in (b"secret", str(NUMBER).encode(), np.float64(NUMBER).tobytes()):
        assert trace not in logged
