"""Schemathesis hooks that steer generated requests at real models, and note how each ended.

Left alone, nearly every request would name a model that does not exist and end at a 404.
"""

import functools
import os
import random
import re

import httpx
import msgpack
import schemathesis

from dogvane.api.route import NAME_PATTERN

TAG = "kept"
ROW = {"amount": 18.5, "country": "NZ", "note": "a gift for my mum"}
MODELS = {
    "binary": ({}, [(ROW, 0), ({"amount": 900}, 1)]),
    "paper": ({"rule": "normalized", "bias": False, "window": 5}, [([1, 2], 1), ([-1, 0], 0)]),
    "plain": ({"rule": "standard", "anneal": {"after": 9}}, [([1, 2, 3], 1), ([0, 1, 0], 0)]),
    "named": ({"classes": ["0", "1", "a"], "default_label": "a"}, [(ROW, "0"), (ROW, "1")]),
    "open": ({"classes": "open"}, [(ROW, "a"), ([0.5], "b")]),
    "untaught": ({"classes": "open"}, []),
    "history": ({"entities": ["customer"]}, [({"customer": "c7", "amount": 5}, 1)]),
}
CASE = "order-1"
LONGEST_WAIT_SECONDS = 0.05
CALLS = "FUZZING_CALLS"
"""The variable that names a file, which gets a line for each reply."""

_chance = random.Random(0)


@functools.cache
def client(url):
    headers = {"Authorization": f"Bearer {os.environ['FUZZING_TOKEN']}"}
    return httpx.Client(base_url=f"{url.rstrip('/')}/v1/models", headers=headers, trust_env=False)


def renew(http, name):
    settings, rows = MODELS[name]
    http.delete(name)
    http.put(name, json=settings).raise_for_status()
    if samples := [{"features": features, "label": label} for features, label in rows]:
        http.post(f"{name}/samples?wait=true", json=samples * 5).raise_for_status()
    kept = {"id": CASE, "features": rows[0][0] if rows else {}}
    http.post(f"{name}/predict", json=kept).raise_for_status()
    http.post(f"{name}/snapshots", json={"tag": TAG}).raise_for_status()
    _spoiled.discard(name)


_spoiled = set(MODELS)


@schemathesis.hook
def before_call(context, case, kwargs):
    _shorten_wait(case.query or {})
    path = case.path_parameters or {}
    if not re.fullmatch(NAME_PATTERN, str(path.get("name", ""))):
        return
    creates = case.method == "PUT" and case.path.endswith("{name}")
    if _chance.random() < (0.7 if creates else 0.1):
        path["name"] = f"new-{_chance.randrange(10**9)}"
        return
    http = client(case.operation.base_url)
    name = path["name"] = "history" if "feature" in path else _chance.choice(list(MODELS))
    if name in _spoiled:
        renew(http, name)
    # Random samples soon fix the types of a model so that it refuses most others.
    if case.method == "DELETE" or case.path.endswith("import") or _chance.random() < 0.05:
        _spoiled.add(name)
    if _chance.random() < 0.7:
        known = {"tag": TAG, "id": CASE, "feature": "customer", "value": "c7"}
        path.update({key: known[key] for key in path.keys() & known.keys()})
    if case.path.endswith("import") and isinstance(case.body, dict) and _chance.random() < 0.7:
        case.body = http.get(f"{name}/export").json() | (
            case.body if _chance.random() < 0.3 else {}
        )


@schemathesis.hook
def after_call(context, case, response):
    with open(os.environ[CALLS], "a") as calls:
        print(case.method, case.path, response.status_code, file=calls)


@schemathesis.serializer("application/x-ndjson", "text/csv")
def text(context, value):
    return value if isinstance(value, bytes) else str(value).encode(errors="surrogatepass")


@schemathesis.serializer("application/msgpack")
def packed(context, value):
    """Raw bytes as they are, or as the contents of a block."""
    raw = getattr(value, "data", value)
    raw = raw if isinstance(raw, bytes) else text(context, raw)
    if len(raw) % 2:
        return raw
    block = {"dtype": "<f4", "shape": [1, 2], "features": raw[:8].ljust(8, b"\0"), "labels": b"\1"}
    return msgpack.packb(block)


def _shorten_wait(query):
    """A request for a version that never comes would otherwise wait for up to an hour."""
    if "min_version" in query:
        try:
            valid = 0 <= float(query.get("timeout", 30)) <= 3600
        except (TypeError, ValueError, OverflowError):
            valid = isinstance(query["timeout"], list | dict | None)
        if valid:
            query["timeout"] = LONGEST_WAIT_SECONDS
