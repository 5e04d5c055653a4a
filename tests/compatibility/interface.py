"""Everything that the user docs promise to programs, as plain data.

At a release, run `python -m tests.compatibility.interface URL` against a server of that release.
It prints the golden file that later versions are checked against.
"""

import dataclasses
import importlib
import inspect
import json
import re
import sys
from pathlib import Path

import click
import httpx
from prometheus_client.parser import text_string_to_metric_families

MODULES = (
    "dogvane",
    "dogvane.errors",
    "dogvane.river",
    "dogvane.sklearn",
    "dogvane.theory",
    "dogvane_client",
)


def python_names():
    """The Python names that the docs show: each function's parameters, and None for the rest."""
    pages = "".join(page.read_text() for page in Path("docs").rglob("*.md"))
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`", pages, re.S))))
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in getattr(module, "__all__", vars(module)):
            value = getattr(module, name)
            if not _is_documented(module, name, value, shown):
                continue
            found[f"{module.__name__}:{name}"] = parameters(value) if name != "Law" else None
            for member in sorted(shown.intersection(members(value))):
                found[f"{module.__name__}:{name}.{member}"] = parameters(getattr(value, member, 0))
    return found


def _is_documented(module, name, value, shown):
    if not getattr(value, "__module__", "").startswith(module.__name__):
        return False
    if module.__name__ == "dogvane.errors":
        return name in ("DogvaneError", "InvalidInput", "InvalidSample", "TooLarge")
    # The docs promise a class in the client for each error code.
    return name in shown or (inspect.isclass(value) and issubclass(value, Exception))


def members(value):
    if not inspect.isclass(value):
        return []
    ours = [one for one in value.__mro__ if one.__module__.startswith("dogvane")]
    names = {name for one in ours for name in (*vars(one), *inspect.get_annotations(one))}
    return sorted(name for name in names if not name.startswith("_"))


def parameters(value):
    """Each as its name, its kind and, if it has one, its default."""
    if inspect.isclass(value) and not dataclasses.is_dataclass(value):
        value = value.__init__
    if not (inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value)):
        return None
    return [
        [one.name, one.kind.name, *([] if one.default is one.empty else [repr(one.default)])]
        for one in inspect.signature(value).parameters.values()
    ]


def commands():
    """Each command's flags, with what they take and their twins in the environment."""
    from dogvane.cli import cli

    context, found = click.Context(cli), {}
    for name in cli.list_commands(context):
        given = cli.get_command(context, name).params
        found[name] = {
            "arguments": [one.required for one in given if isinstance(one, click.Argument)],
            "flags": {
                flag: {"switch": one.is_flag, "required": one.required, "environment": one.envvar}
                for one in given
                if isinstance(one, click.Option)
                for flag in one.opts + one.secondary_opts
            },
        }
    return found


def routes(http):
    """Each route's parameters, bodies and statuses, and the keys of what it takes and gives."""
    description, found = http.get("/openapi.json").json(), set()
    shapes = description["components"]["schemas"]
    for path, methods in description["paths"].items():
        for method, operation in methods.items() if not path.startswith("/static/") else ():
            bodies = operation.get("requestBody", {}).get("content", {})
            replies = [one for status, one in operation["responses"].items() if status < "300"]
            parts = [f"{one['in']} {one['name']}" for one in operation["parameters"]]
            parts += [f"body {kind}" for kind in bodies]
            parts += [f"status {status}" for status in operation["responses"]]
            parts += [f"takes {key}" for key in _keys(bodies, shapes)]
            parts += [f"gives {key}" for key in _keys(replies, shapes)]
            found |= {f"{method.upper()} {path}: {part}" for part in parts}
    return sorted(found)


def _keys(part, shapes, entered=()):
    """The dotted path of every key in a part of the OpenAPI document."""
    if isinstance(part, list):
        for one in part:
            yield from _keys(one, shapes, entered)
    elif isinstance(part, dict):
        for word, inner in part.items():
            if word == "$ref" and inner not in entered:
                yield from _keys(shapes.get(inner.rpartition("/")[2]), shapes, (*entered, inner))
            elif word == "properties":
                for key, schema in inner.items():
                    yield key
                    yield from (f"{key}.{below}" for below in _keys(schema, shapes, entered))
            else:
                yield from _keys(inner, shapes, entered)


def series(http):
    """Each Prometheus series with its labels, from a model that has a value for all."""
    rows = [{"features": [n % 2, n % 7], "label": n % 2} for n in range(50)]
    http.put("/v1/models/interface", json={"window": 10}).raise_for_status()
    http.post("/v1/models/interface/samples?wait=true", json=rows).raise_for_status()
    families = list(text_string_to_metric_families(http.get("/metrics").text))
    http.delete("/v1/models/interface")
    return sorted(
        {
            f"{family.type} {sample.name}{{{','.join(sorted(sample.labels))}}}"
            for family in families
            for sample in family.samples
            if sample.name.startswith("dogvane_")
        }
    )


if __name__ == "__main__":
    with httpx.Client(base_url=sys.argv[1], trust_env=False, timeout=60) as client:
        whole = {
            "python": python_names(),
            "commands": commands(),
            "routes": routes(client),
            "series": series(client),
        }
    print(json.dumps(whole))
