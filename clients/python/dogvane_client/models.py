"""The methods that manage and inspect models, and those that ask about the server."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from dogvane_client import shapes
from dogvane_client.calls import Call, Plan, change, json_body, model_path, operation, query_of
from dogvane_client.errors import Unavailable, UnexpectedReply
from dogvane_client.files import FileBody, replacing
from dogvane_client.shapes import Imported, State


class ModelMethods:
    @operation
    def create(self, name: str, **settings: Unpack[shapes.Settings]) -> Plan[State]:
        """Create the model `name` with these `settings`, unless it exists, and return its state.

        Raises `InvalidSettings`, or `Conflict` if the model exists with other values for them.
        """
        return Call("PUT", model_path(name), body=json_body(settings, "the settings")).reply()

    @operation
    def delete(self, name: str) -> Plan[None]:
        """Delete the model `name`, with everything that it stores."""
        return Call("DELETE", model_path(name)).reply()

    @operation
    def state(self, name: str, *, weights: int | None = None) -> Plan[State]:
        """Return a model's state. `weights` is how many of the largest weights it lists."""
        return Call("GET", model_path(name), query_of(weights=weights)).reply()

    @operation
    def models(self) -> Plan[list[shapes.Summary]]:
        """Return every model's state, without its weights."""
        return (yield from _listing())["models"]

    @operation
    def listing(self) -> Plan[shapes.Listing]:
        """Return the same under `models`, and the models that cannot be read under `unreadable`."""
        return _listing()

    @operation
    def weights(self, name: str, *, weights: int | None = None) -> Plan[shapes.Weights]:
        """Return a model's curves and weights: all of them, or the `weights` largest."""
        return Call("GET", model_path(name, "weights"), query_of(weights=weights)).reply()

    @operation
    def scorer_document(self, name: str) -> Plan[dict[str, Any]]:
        """Return the plain JSON that a `Scorer` is made from. Raises `Conflict` for a forest."""
        return Call("GET", model_path(name, "scorer")).reply()

    @operation
    def schema(self, name: str) -> Plan[shapes.Schema]:
        """Return what samples are checked against: the features, their types and the classes."""
        return Call("GET", model_path(name, "schema")).reply()

    @operation
    def history(self, name: str) -> Plan[shapes.History]:
        """Return a thinned record of a model's angle and error, and its drift alarms."""
        return Call("GET", model_path(name, "history")).reply()

    @operation
    def inputs(self, name: str) -> Plan[shapes.Inputs]:
        """Return the health of each feature in recent predictions, and the active input alarms."""
        return Call("GET", model_path(name, "inputs")).reply()

    @operation
    def restart_inputs(self, name: str) -> Plan[None]:
        """Clear a model's input alarms, and accept the inputs as they now are as normal."""
        return Call("DELETE", model_path(name, "inputs")).reply()

    @operation
    def rejected(self, name: str) -> Plan[list[shapes.Rejected]]:
        """Return the newest stream entries that could not be learned, each with its reason."""
        return Call("GET", model_path(name, "rejected")).reply("rejected")

    @operation
    def export(self, name: str, *, cases: bool = True) -> Plan[bytes]:
        """Return a model as JSON. With its `cases`, that is a full backup."""
        return Call("GET", model_path(name, "export"), _export_query(cases), raw=True).reply()

    @operation
    def export_to(
        self, name: str, path: str | os.PathLike[str], *, cases: bool = True
    ) -> Plan[int]:
        """Stream the same into the file at `path`, and return its size in bytes.

        An older file is replaced only once the new one is whole. Raises `OSError` if it cannot be.
        """
        with replacing(path) as file:
            yield Call("GET", model_path(name, "export"), _export_query(cases), into=file)
            if not file.tell():
                raise UnexpectedReply("the server's reply is not an export")
            return file.tell()

    @operation
    def import_(self, name: str, document: bytes | str | Mapping[str, Any]) -> Plan[Imported]:
        """Create or replace the model `name` from an exported `document`.

        Returns its state, with the settings that this changed under `changes`. Raises
        `UnreadableModel` if the document is damaged, or too new for the server.
        """
        if isinstance(document, Mapping):
            document = json_body(document, "the model")
        body = document.encode() if isinstance(document, str) else document
        return change("PUT", model_path(name, "import"), body)

    @operation
    def import_from(self, name: str, path: str | os.PathLike[str]) -> Plan[Imported]:
        """Do the same, streaming the file at `path`. Raises `OSError` if it cannot be read."""
        with open(path, "rb") as file:
            imported: Imported = yield from change(
                "PUT", model_path(name, "import"), FileBody(file)
            )
            return imported

    @operation
    def snapshots(self, name: str) -> Plan[list[shapes.Snapshot]]:
        """Return a description of each of a model's snapshots."""
        return Call("GET", model_path(name, "snapshots")).reply("snapshots")

    @operation
    def snapshot(self, name: str, tag: str) -> Plan[shapes.Snapshot]:
        """Take a snapshot named `tag` after the samples sent so far, and return its description."""
        return change("POST", model_path(name, "snapshots"), json_body({"tag": tag}, "the tag"))

    @operation
    def restore(self, name: str, tag: str) -> Plan[State]:
        """Roll a model back to the snapshot `tag`, and return its state once that is done."""
        return change("POST", model_path(name, "snapshots", tag, "restore"))

    @operation
    def delete_snapshot(self, name: str, tag: str) -> Plan[None]:
        """Delete a model's snapshot `tag`."""
        return Call("DELETE", model_path(name, "snapshots", tag)).reply()

    @operation
    def alive(self) -> Plan[bool]:
        """Return whether a server is running. It does not retry."""
        return _probe("/healthz")

    @operation
    def ready(self) -> Plan[bool]:
        """Return whether a server can answer for its models. It does not retry."""
        return _probe("/readyz")

    @operation
    def metrics(self) -> Plan[str]:
        """Return the metrics of the server in use, in Prometheus's text format."""
        return str((yield Call("GET", "/metrics", raw=True)), "utf-8")

    @operation
    def openapi(self) -> Plan[dict[str, Any]]:
        """Return the OpenAPI description of the HTTP API."""
        return Call("GET", "/openapi.json").reply()


def patch(name: str, changes: shapes.Changes, dry_run: bool) -> Plan[State | shapes.DryRun]:
    """The plan of `Client.patch`. Each client declares that itself, to give its overloads."""
    path, body = model_path(name), json_body(changes, "the settings")
    if dry_run:
        return Call("PATCH", path, query_of(dry_run=True), body).reply()
    return change("PATCH", path, body)


def _export_query(cases: bool) -> dict[str, str]:
    return {} if cases else {"cases": "false"}


def _listing() -> Plan[shapes.Listing]:
    found, after = shapes.Listing(models=[], unreadable=[]), None
    while True:
        page = yield Call("GET", "/v1/models", query_of(limit=1000, after=after))
        found["models"] += page["models"]
        found["unreadable"] += page.get("unreadable", [])
        if (after := page.get("next")) is None:
            return found


def _probe(path: str) -> Plan[bool]:
    try:
        yield Call("GET", path, raw=True, once=True)
    except Unavailable:
        return False
    return True
