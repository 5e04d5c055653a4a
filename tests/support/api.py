"""Talking to a server as a program would, and the data that tests send."""

import contextlib
import json
import socket
import threading

import httpx
import msgpack
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import PLAIN_HTTP
from tests.support.waiting import eventually

PAPER = {"rule": "normalized", "eta": 0.1, "bias": False}
_INCIDENTAL = {
    "name",
    "generation",
    "position",
    "updated_at",
    "backlog",
    "pending",
    "held",
    "unstored",
    "labels",
    "changes_position",
    "lost_at",
}


def essence(state):
    """What two equal states have in common."""
    kept = {key: value for key, value in state.items() if key not in _INCIDENTAL}
    if alarm := kept.get("drift", {}).get("last"):
        kept["drift"] = kept["drift"] | {"last": alarm | {"time": None}}
    return kept


def gaussians(count, width=2, seed=0, turn=0.0):
    """The paper's classes, N(±(1, 0, …), I), turned by an angle."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, count)
    values = rng.standard_normal((count, width))
    values[:, :2] += np.outer(2 * labels - 1, [np.cos(turn), np.sin(turn)])
    return values, labels


def samples_of(values, labels):
    return [
        {"features": row, "label": label}
        for row, label in zip(values.tolist(), labels.tolist(), strict=True)
    ]


def block_of(values, labels):
    return msgpack.packb(
        {
            "dtype": values.dtype.str,
            "shape": values.shape,
            "features": values.tobytes(),
            "labels": labels.astype("u1").tobytes(),
        }
    )


def ok(response, *statuses):
    assert response.status_code in (statuses or (200, 201, 202)), response.text
    return response.json() if response.content else None


def refused(response, status):
    """The message of an error."""
    error = ok(response, status)["error"]
    assert set(error) == {"code", "message"}
    return error["message"]


class Remote:
    """One model on one server."""

    def __init__(self, server, name):
        self.http = server.http
        self.name = name
        self.path = f"/v1/models/{name}"
        self.stream = f"dogvane:{{{name}}}:samples"

    def create(self, **settings):
        ok(self.http.put(self.path, json=settings), 201)
        return self

    def get(self, route=""):
        return ok(self.http.get(self.path + route), 200)

    def post(self, route, body=None, *, kind=None, key=None, headers=None, **query):
        """Bytes are sent as they are, as a block unless `kind` says otherwise; the rest as JSON."""
        if not isinstance(body, bytes):
            body, kind = json.dumps(body).encode(), "application/json"
        headers = {"Content-Type": kind or "application/msgpack", **(headers or {})}
        headers |= {"Idempotency-Key": key} if key else {}
        return self.http.post(self.path + route, content=body, headers=headers, params=query)

    def learn(self, body, **options):
        """The state once the samples are learned."""
        return ok(self.post("/samples", body, wait="true", **options), 200)["state"]

    def learn_at_last(self, body, *, key):
        """As `learn`, sending again after each 503, as a producer would."""

        def answered():
            response = self.post("/samples", body, key=key, wait="true")
            return response.status_code != 503 and response

        return ok(eventually(answered, seconds=90), 200)["state"]

    def predict(self, features, **query):
        return ok(self.post("/predict", {"features": features}, **query), 200)


class Subscription:
    """Collects a model's events on a thread, until closed or until the server ends them."""

    def __init__(self, server, name, headers=None):
        self.events = []
        self._client = httpx.Client(timeout=None, **PLAIN_HTTP)
        request = self._client.build_request(
            "GET", f"{server.url}/v1/models/{name}/events", headers=headers
        )
        self.response = self._client.send(request, stream=True)
        self._socket = self.response.extensions["network_stream"].get_extra_info("socket")
        self.thread = threading.Thread(target=self._read, daemon=True)
        self.thread.start()

    def of(self, kind):
        return [event["data"] for event in self.events if event["event"] == kind]

    def versions(self):
        return [state["version"] for state in self.of("state")]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self._client.close()

    def _read(self):
        event = {}
        with contextlib.suppress(httpx.HTTPError):
            for line in self.response.iter_lines():
                field, _, value = line.partition(": ")
                if value:
                    event[field] = json.loads(value) if field == "data" else value
                elif event:
                    self.events.append(event)
                    event = {}


def open_request(server, head, body=b""):
    """A socket down which a hand-written request has been sent."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    connection.sendall(f"{head}\r\nHost: 127.0.0.1\r\n\r\n".encode() + body)
    return connection


def series(server, **options):
    """Every Prometheus sample of a server, by name and labels."""
    families = text_string_to_metric_families(server.http.get("/metrics", **options).text)
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for family in families
        for sample in family.samples
    }


def owned(server):
    """The names of the models that a server owns and has caught up with."""
    return {key[1][1] for key in series(server) if key[0] == "dogvane_samples_total"}
