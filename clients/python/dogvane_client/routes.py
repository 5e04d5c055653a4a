"""The operations that take one request each, or one a page."""

from collections.abc import Mapping
from typing import Any, Unpack

from dogvane_client.calls import Call, Plan, json_body, key_for, model_path, query_of
from dogvane_client.errors import Unavailable
from dogvane_client.shapes import (
    Changes,
    History,
    Inputs,
    Listing,
    Rejected,
    Schema,
    Settings,
    Snapshot,
    State,
    Summary,
    Weights,
)


def create(name: str, **settings: Unpack[Settings]) -> Plan[State]:
    """Create a model. If it exists with other values for these settings, raise `Conflict`."""
    state: State = yield Call("PUT", model_path(name), body=json_body(settings, "the settings"))
    return state


def state(name: str, *, weights: int | None = None) -> Plan[State]:
    """A model's state: its angles, error and drift alarms, and so many of its largest `weights`."""
    state: State = yield Call("GET", model_path(name), query_of(weights=weights))
    return state


def models() -> Plan[list[Summary]]:
    """Every model's state, without weights."""
    return (yield from listing())["models"]


def listing() -> Plan[Listing]:
    """The same under `models`, and under `unreadable` the models that have no state to give."""
    found = Listing(models=[], unreadable=[])
    query = {"limit": "1000"}
    while True:
        page = yield Call("GET", "/v1/models", query)
        found["models"] += page["models"]
        found["unreadable"] += page.get("unreadable", [])
        if page.get("next") is None:
            return found
        query = {**query, "after": page["next"]}


def patch(name: str, **changes: Unpack[Changes]) -> Plan[State]:
    """Change settings, in order with the samples, and wait until they are in force."""
    body = json_body(changes, "the settings")
    state: State = yield Call("PATCH", model_path(name), body=body, key=key_for(), waits=True)
    return state


def delete(name: str) -> Plan[None]:
    """Delete a model and all that it stores."""
    yield Call("DELETE", model_path(name))


def weights(name: str, *, weights: int | None = None) -> Plan[Weights]:
    """A model's curves, and its weights by name: all, or so many of the largest."""
    found: Weights = yield Call("GET", model_path(name, "weights"), query_of(weights=weights))
    return found


def scorer_document(name: str) -> Plan[dict[str, Any]]:
    """What a `Scorer` is made from. It is plain JSON, and may be kept in a file."""
    document: dict[str, Any] = yield Call("GET", model_path(name, "scorer"))
    return document


def schema(name: str) -> Plan[Schema]:
    """What new samples are checked against: the features with their types, and the classes."""
    schema: Schema = yield Call("GET", model_path(name, "schema"))
    return schema


def history(name: str) -> Plan[History]:
    """A thinned record of a model's angle and error, and its drift alarms."""
    history: History = yield Call("GET", model_path(name, "history"))
    return history


def inputs(name: str) -> Plan[Inputs]:
    """The health of the features that predictions are asked for, and the alarms that stand."""
    inputs: Inputs = yield Call("GET", model_path(name, "inputs"))
    return inputs


def restart_inputs(name: str) -> Plan[None]:
    """Clear the input alarms, and take the feed as it now is for the usual one."""
    yield Call("DELETE", model_path(name, "inputs"))


def rejected(name: str) -> Plan[list[Rejected]]:
    """The newest stream entries that could not be learned, each with its reason."""
    reply = yield Call("GET", model_path(name, "rejected"))
    return list(reply["rejected"])


def export(name: str) -> Plan[bytes]:
    """The whole model, as JSON."""
    document: bytes = yield Call("GET", model_path(name, "export"), raw=True)
    return document


def import_(name: str, document: bytes | str | Mapping[str, Any]) -> Plan[State]:
    """Create or replace a model from an export."""
    if isinstance(document, Mapping):
        document = json_body(document, "the model")
    body = document.encode() if isinstance(document, str) else document
    path = model_path(name, "import")
    state: State = yield Call("PUT", path, body=body, key=key_for(), waits=True)
    return state


def snapshots(name: str) -> Plan[list[Snapshot]]:
    """A model's snapshots."""
    reply = yield Call("GET", model_path(name, "snapshots"))
    return list(reply["snapshots"])


def snapshot(name: str, tag: str) -> Plan[Snapshot]:
    """Take a snapshot, after every sample accepted so far."""
    path, body = model_path(name, "snapshots"), json_body({"tag": tag}, "the tag")
    snapshot: Snapshot = yield Call("POST", path, body=body, key=key_for(), waits=True)
    return snapshot


def restore(name: str, tag: str) -> Plan[State]:
    """Roll a model back to a snapshot, and wait until that is done."""
    path = model_path(name, "snapshots", tag, "restore")
    state: State = yield Call("POST", path, key=key_for(), waits=True)
    return state


def delete_snapshot(name: str, tag: str) -> Plan[None]:
    """Delete one snapshot."""
    yield Call("DELETE", model_path(name, "snapshots", tag))


def alive() -> Plan[bool]:
    """Whether a server is running. Does not retry."""
    return _probe("/healthz")


def ready() -> Plan[bool]:
    """Whether a server can answer for its models. Does not retry."""
    return _probe("/readyz")


def metrics() -> Plan[str]:
    """The metrics of the server in use, in Prometheus's text format."""
    text: bytes = yield Call("GET", "/metrics", raw=True)
    return text.decode()


def openapi() -> Plan[dict[str, Any]]:
    """The description of the HTTP API."""
    document: dict[str, Any] = yield Call("GET", "/openapi.json")
    return document


def _probe(path: str) -> Plan[bool]:
    try:
        yield Call("GET", path, raw=True, once=True)
    except Unavailable:
        return False
    return True
