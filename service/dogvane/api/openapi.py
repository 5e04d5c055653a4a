"""The OpenAPI description. Its shapes come from the route table, its words from openapi.toml."""

import functools
import inspect
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from http import HTTPStatus
from importlib import metadata, resources
from typing import Any

import msgspec

from dogvane.api.access import Right
from dogvane.api.idempotency import LONGEST_KEY
from dogvane.api.refusals import Error
from dogvane.api.route import EVENT_STREAM, NAME_PATTERN, OneOf, Route
from dogvane.formats.bodies.decoder import CSV, JSON, MSGPACK
from dogvane.formats.state import State
from dogvane.model.shapes import Alarm
from dogvane.monitors.inputs.shapes import InputAlarm
from dogvane.rules.registry import RULES
from dogvane.settings import CHANGES, SETTINGS

Node = dict[str, Any]

_EVENTS = {"state": State, "drift": Alarm, "input": InputAlarm}
_SCHEMA = "#/components/schemas/{name}"


def describe(routes: Sequence[Route]) -> Node:
    words = _words()
    types = list(dict.fromkeys([Error, *_EVENTS.values(), *_types_in(routes)]))
    found, components = msgspec.json.schema_components(types, ref_template=_SCHEMA)
    components["Settings"]["properties"]["rule"]["enum"] = list(RULES)
    schemas = dict(zip(types, found, strict=True))
    paths: dict[str, Node] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": words["info"] | {"version": metadata.version("dogvane")},
        "servers": [{"url": "/"}],
        "tags": [{"name": name, "description": text} for name, text in words["tags"].items()],
        "paths": paths,
        "components": {
            "schemas": {name: _explained(name, schema) for name, schema in components.items()},
            "responses": {
                f"Error{status}": _refusal(int(status), schemas[Error])
                for status in words["errors"]
            },
            "securitySchemes": {"bearer": words["bearer"]},
        },
    }


def table_parameters() -> Iterable[str]:
    """The query parameters that say how to read a table."""
    parameters: Node = _words()["csv"]
    return parameters.keys()


@functools.cache
def _words() -> Node:
    package, words = resources.files("dogvane.api"), defaultdict[str, Node](dict)
    for file in (package / "openapi.toml", *(package / "routes").iterdir()):
        if file.name.endswith(".toml"):
            for name, entries in tomllib.loads(file.read_text("utf-8")).items():
                words[name] |= entries
    for shape, table in (("Settings", SETTINGS), ("Patch", CHANGES)):
        words["fields"][shape] = {key: about.text for key, (_, about) in table.items()}
    return dict(words)


def _types_in(routes: Iterable[Route]) -> Iterator[object]:
    for route in routes:
        for kind in route.replies.values():
            if not isinstance(kind, str | None):
                yield from kind if isinstance(kind, OneOf) else [kind]
        yield from route.bodies.values()


def _explained(name: str, schema: Node) -> Node:
    for table in (_words()["fields"].get(one, {}) for one in (name, _words()["like"].get(name))):
        for key, field in schema.get("properties", {}).items():
            if key in table:
                schema["properties"][key] = {"description": table[key]} | field
    return schema


def _operation(route: Route, schemas: dict[object, Node]) -> Node:
    words = _words()["operations"].get(f"{route.method} {route.path}", {})
    text = inspect.getdoc(route.handler) or ""
    slug = re.sub(r"\W+", "_", f"{route.method} {route.path}".lower()).strip("_")
    responses = {status: _success(status, kind, schemas) for status, kind in route.replies.items()}
    for status, meaning in words.get("replies", {}).items():
        responses[int(status)]["description"] = meaning
    for status in _error_statuses(route):
        responses.setdefault(status, {"$ref": f"#/components/responses/Error{status}"})
    operation = {
        "operationId": words.get("id", slug),
        "tags": [words.get("tag", "server")],
        "summary": re.split(r"[.:]\s", text)[0].removesuffix("."),
        "description": "\n\n".join(filter(None, [text, words.get("more")])),
        "security": [] if route.right == Right.NONE else [{"bearer": [route.right.name.lower()]}],
        "parameters": list(_parameters(route, words.get("without", ()))),
        "responses": {str(status): responses[status] for status in sorted(responses)},
    }
    if route.bodies:
        operation["requestBody"] = {
            "description": "It may be sent with `Content-Encoding: gzip`.",
            "required": words.get("needs_body", True),
            "content": {
                media_type: _body(media_type, schemas[kind], words.get("examples", {}))
                for media_type, kind in route.bodies.items()
            },
        }
    return operation


def _parameters(route: Route, without: Sequence[str]) -> Iterator[Node]:
    words = _words()
    for name in re.findall(r"{(\w+)}", route.path):
        form = {"pattern": f"^{NAME_PATTERN}$"} if name in ("name", "tag") else {"minLength": 1}
        schema = {"type": "string", **form}
        yield {"name": name, "in": "path", "required": True, "schema": schema} | words["path"][name]
    query = msgspec.json.schema(route.query)["$defs"][route.query.__name__]
    for name, schema in query["properties"].items():
        text = schema.pop("description", None) or words["query"].get(name, "")
        yield {"name": name, "in": "query", "description": text, "schema": schema}
    if CSV in route.bodies:
        for name, option in words["csv"].items():
            if name not in without:
                text = f"For `{CSV}` only. {option['description']}"
                yield {"name": name, "in": "query"} | option | {"description": text}
    if route.keyed:
        # HTTP drops the spaces round a header's value.
        schema = {"type": "string", "pattern": "^[!-~]([ -~]*[!-~])?$"}
        yield _header("Idempotency-Key", schema | {"maxLength": LONGEST_KEY})
    if EVENT_STREAM in route.replies.values():
        yield _header("Last-Event-ID", {"type": "string"})
    if HTTPStatus.NOT_MODIFIED in route.replies:
        yield _header("If-None-Match", {"type": "string"})


def _header(name: str, schema: Node) -> Node:
    return {"name": name, "in": "header", "description": _words()["header"][name], "schema": schema}


def _body(media_type: str, schema: Node, examples: Node) -> Node:
    # msgspec describes bytes as JSON carries them, in base64; here they are the body itself.
    body: Node = {
        "schema": {"type": "string", "format": "binary"} if media_type == MSGPACK else schema
    }
    if text := _words()["media"].get(media_type):
        body["schema"] = body["schema"] | {"description": text}
    if media_type in examples:
        body["examples"] = {name: {"value": value} for name, value in examples[media_type].items()}
    return body


def _success(status: int, kind: object, schemas: dict[object, Node]) -> Node:
    response: Node = {"description": HTTPStatus(status).phrase}
    if isinstance(kind, str):
        response["content"] = {kind: {"schema": {"type": "string"}}}
        if kind == EVENT_STREAM:
            # OpenAPI 3.1 has no way to say what a stream's items are.
            events = {name: schemas[shape] for name, shape in _EVENTS.items()}
            response["content"][kind]["x-events"] = events
    elif isinstance(kind, OneOf):
        response["content"] = {JSON: {"schema": {"anyOf": [schemas[shape] for shape in kind]}}}
    elif kind is not None:
        response["content"] = {JSON: {"schema": schemas[kind]}}
    return response


def _error_statuses(route: Route) -> set[int]:
    statuses = {400, 403, 500}
    if route.right != Right.NONE:
        statuses |= {401}
    if route.path.startswith("/v1/"):
        statuses |= {503}
    if "{" in route.path:
        statuses |= {404, 409}
    if route.bodies:
        statuses |= {408, 413, 415, 429}
    if route.keyed:
        statuses |= {413, 429}
    if EVENT_STREAM in route.replies.values():
        statuses |= {429}
    return statuses


def _refusal(status: int, schema: Node) -> Node:
    words = _words()["errors"][str(status)]
    codes = ", ".join(f"`{code}`" for code in words["codes"])
    example = {"error": {"code": words["codes"][0], "message": words["example"]}}
    response = {
        "description": f"{words['description']} Codes: {codes}.",
        "content": {JSON: {"schema": schema, "example": example}},
    }
    if name := words.get("header"):
        response["headers"] = {name: _words()["reply_header"][name] | {"required": True}}
    return response
