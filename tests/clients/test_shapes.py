"""Both clients' types agree with the server's OpenAPI document, key by key."""

import json
import types
import typing
from collections.abc import Mapping, Sequence

import pytest

from dogvane_client import shapes

MODEL = "/v1/models/{name}"
# Where the document has each shape: a method, a path, and the keys that lead to it in the reply.
REPLIES = {
    "State": ("get", MODEL),
    "Summary": ("get", "/v1/models", "models", "[]"),
    "Weights": ("get", f"{MODEL}/weights"),
    "Schema": ("get", f"{MODEL}/schema"),
    "History": ("get", f"{MODEL}/history"),
    "Inputs": ("get", f"{MODEL}/inputs"),
    "Thresholds": ("get", f"{MODEL}/thresholds"),
    "Rejected": ("get", f"{MODEL}/rejected", "rejected", "[]"),
    "Snapshot": ("get", f"{MODEL}/snapshots", "snapshots", "[]"),
    "Prediction": ("post", f"{MODEL}/predict", "[]"),
    "Receipt": ("post", f"{MODEL}/samples"),
    "LabelReceipt": ("post", f"{MODEL}/labels"),
    "Case": ("get", f"{MODEL}/cases", "cases", "[]"),
    "Entity": ("get", MODEL + "/entities/{feature}/{value}"),
}
# These share their route with other replies, so the document's name for each finds it.
NAMED = ("Imported", "DryRun")
REQUESTS = {"Settings": ("put", MODEL), "Changes": ("patch", MODEL)}
EXAMPLES = {"string": "text", "number": 0.5, "integer": 1, "boolean": True, "null": None}


def outline(schema, document, path=()):
    """Yield (path, keys) for each object in a schema, and (path, example) for each other value."""
    if "$ref" in schema:
        named = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        yield from outline(named, document, path)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        for option in options:
            yield from outline(option, document, path)
    elif "properties" in schema:
        yield path, frozenset(schema["properties"])
        for key, inner in schema["properties"].items():
            yield from outline(inner, document, (*path, key))
    elif isinstance(inner := schema.get("items"), dict):
        yield from outline(inner, document, (*path, "[]"))
    elif isinstance(inner := schema.get("additionalProperties"), dict):
        yield from outline(inner, document, (*path, "{}"))
    elif "enum" in schema or schema.get("type") in EXAMPLES:
        for example in schema.get("enum") or [EXAMPLES[schema["type"]]]:
            yield path, example


@pytest.fixture(scope="module")
def facts(server):
    """(shape, path, keys or example) for all that the clients' types must allow."""
    document, found = server.http.get("/openapi.json").json(), {}
    for shape, (method, route, *start) in (REPLIES | REQUESTS).items():
        operation = document["paths"][route][method]
        replies = [reply for status, reply in operation["responses"].items() if status < "300"]
        for part in replies if shape in REPLIES else [operation["requestBody"]]:
            for path, fact in outline(part["content"]["application/json"]["schema"], document):
                # A setting may be sent as null to leave it out, but the types need not say so.
                is_setting = shape in REQUESTS or "settings" in path
                if list(path[: len(start)]) == start and not (is_setting and fact is None):
                    # Where replies differ by their status, the type has the keys of them all.
                    is_object = isinstance(fact, frozenset)
                    key = shape, path[len(start) :], "keys" if is_object else repr(fact)
                    found[key] = found.get(key, fact) | fact if is_object else fact
    assert {shape for shape, _, _ in found} == {*REPLIES, *REQUESTS}
    named = [(shape, *one) for shape in NAMED for one in outline({"$ref": shape}, document)]
    return [(shape, path, fact) for (shape, path, _), fact in found.items()] + named


def python_types_at(kind, path):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return [found for one in arguments for found in python_types_at(one, path)]
    if not path or kind in (object, typing.Any):
        return [kind]
    if typing.is_typeddict(kind):
        inner = typing.get_type_hints(kind).get(path[0])
    else:
        step = {list: "[]", Sequence: "[]", dict: "{}", Mapping: "{}"}.get(origin)
        inner = arguments[-1] if step == path[0] else None
    return [] if inner is None else python_types_at(inner, path[1:])


def allows(kind, fact):
    if isinstance(fact, frozenset):
        return typing.is_typeddict(kind) and set(kind.__annotations__) == fact
    if typing.get_origin(kind) is typing.Literal:
        return fact in typing.get_args(kind)
    return kind in (object, typing.Any, type(fact)) or (kind is float and type(fact) is int)


def test_the_python_types_agree(facts):
    wrong = [
        (shape, *path, fact)
        for shape, path, fact in facts
        if not any(allows(kind, fact) for kind in python_types_at(getattr(shapes, shape), path))
    ]
    assert not wrong, "\n".join(map(str, wrong))


def test_the_typescript_types_agree(facts, check_typescript):
    lines = [
        'import type * as shapes from "dogvane-client";',
        "type Item<T> = T extends readonly (infer Item)[] ? Item : never;",
        "type Named<T> = Exclude<Extract<T, object>, readonly unknown[]>;",
    ]
    for shape, path, fact in facts:
        kind = f"shapes.{shape}"
        for step in path:
            key = "string" if step == "{}" else json.dumps(step)
            kind = f"Item<{kind}>" if step == "[]" else f"Named<{kind}>[{key}]"
        if isinstance(fact, frozenset):
            fact, kind = dict.fromkeys(fact, 0), f"Record<keyof Named<{kind}>, 0>"
        lines.append(f"({json.dumps(fact)}) satisfies {kind};")
    check_typescript("\n".join(lines))
