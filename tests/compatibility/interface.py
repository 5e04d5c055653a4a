"""All that a program may have been written against, as plain data.

At a release, `python -m tests.compatibility.interface URL`, given a server of that release, prints
the golden file against which every later one is held.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import sys

import click
import httpx
from prometheus_client.parser import text_string_to_metric_families

MODULES = ("dogvane", "dogvane.errors", "dogvane.theory", "dogvane.core.fit", "dogvane.app")
PACKAGES = ("dogvane.plots", "dogvane_client")
SOME_NAMES = {"dogvane.core.fit": ["fit", "Mode"], "dogvane.app": ["warm_up"]}


def python_names():
    """The parameters of each public function and method, and None for any other name."""
    modules = [*MODULES, *PACKAGES]
    for package in map(importlib.import_module, PACKAGES):
        modules += [
            one.name for one in pkgutil.iter_modules(package.__path__, package.__name__ + ".")
        ]
    found = {}
    for module in map(importlib.import_module, modules):
        for name in SOME_NAMES.get(module.__name__) or _public(module):
            value = getattr(module, name)
            found[f"{module.__name__}:{name}"] = parameters(value)
            for member in members(value):
                found[f"{module.__name__}:{name}.{member}"] = parameters(getattr(value, member, 0))
    return found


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
    """Each route's parameters, bodies and statuses, and the keys of each shape."""
    description, found = http.get("/openapi.json").json(), set()
    for path, methods in description["paths"].items():
        for method, operation in methods.items() if not path.startswith("/static/") else ():
            parts = [f"{one['in']} {one['name']}" for one in operation["parameters"]]
            parts += [
                f"body {kind}" for kind in operation.get("requestBody", {}).get("content", ())
            ]
            parts += [f"status {status}" for status in operation["responses"]]
            found |= {f"{method.upper()} {path}: {part}" for part in parts}
    for shape, schema in description["components"]["schemas"].items():
        found |= {f"{shape}.{key}" for key in schema.get("properties", ())}
    return sorted(found)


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


def _public(module):
    if hasattr(module, "__all__"):
        return module.__all__
    source = inspect.getsource(module)
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and (f"\n{name} = " in source or getattr(value, "__module__", None) == module.__name__)
    ]


if __name__ == "__main__":
    with httpx.Client(base_url=sys.argv[1], trust_env=False, timeout=60) as client:
        whole = {
            "python": python_names(),
            "commands": commands(),
            "routes": routes(client),
            "series": series(client),
        }
    print(json.dumps(whole))
