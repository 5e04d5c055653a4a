import dataclasses
import os
import re
import subprocess
import sys
import tomllib
from importlib import resources

import jsonschema
from openapi_spec_validator import OpenAPIV31SpecValidator

from dogvane.api.openapi import describe
from dogvane.api.refusals import refusal
from dogvane.api.routes import ROUTES
from dogvane.errors import DogvaneError
from dogvane.formats.bodies.blocks import Block
from dogvane.formats.files.options import FileOptions, options_of_query
from tests.support.api import Remote, Subscription, ok
from tests.support.checkout import ROOT
from tests.support.waiting import eventually

DESCRIPTION = describe(ROUTES)
OPERATIONS = {
    (method.upper(), path): operation
    for path, methods in DESCRIPTION["paths"].items()
    for method, operation in methods.items()
}
SAMPLES = OPERATIONS["POST", "/v1/models/{name}/samples"]
EVENTS = ("GET", "/v1/models/{name}/events")
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


def check(value, schema):
    jsonschema.validate(value, schema | {"components": DESCRIPTION["components"]})


def test_the_server_gives_a_valid_openapi_3_1_description(server):
    served = ok(server.http.get("/openapi.json"))
    assert served == DESCRIPTION
    assert list(OpenAPIV31SpecValidator(served).iter_errors()) == []

    del served["paths"]["/v1/models/{name}"]["get"]["parameters"]
    assert list(OpenAPIV31SpecValidator(served).iter_errors())


def test_every_route_is_described():
    assert set(OPERATIONS) == {(route.method, route.path) for route in ROUTES}
    for route in ROUTES:
        operation = OPERATIONS[route.method, route.path]
        parameters = {one["name"]: one for one in operation["parameters"]}
        assert operation["summary"], route.path
        assert all(one["description"] for one in parameters.values()), route.path
        assert parameters.keys() >= set(route.query.__struct_fields__)
        assert ("Idempotency-Key" in parameters) == route.keyed
        assert operation.get("requestBody", {}).get("content", {}).keys() == route.bodies.keys()
        assert operation["responses"].keys() >= {str(status) for status in route.replies}
        assert bool(operation["security"]) == bool(route.right) == ("401" in operation["responses"])
        if route.path.startswith("/v1/"):
            assert operation["tags"] != ["server"], f"openapi.toml lacks {route.path}"


def test_no_words_are_left_over_from_a_route_or_a_field_that_is_gone():
    words = tomllib.loads((resources.files("dogvane.api") / "openapi.toml").read_text("utf-8"))
    assert {tuple(key.split()) for key in words["operations"]} <= OPERATIONS.keys()
    for shape, fields in words["fields"].items():
        assert fields.keys() <= DESCRIPTION["components"]["schemas"][shape]["properties"].keys()


def test_every_error_code_is_listed_under_its_status():
    def kinds(root):
        for kind in root.__subclasses__():
            yield kind
            yield from kinds(kind)

    for kind in kinds(DogvaneError):
        error = kind.__new__(kind)
        error.allowed = []
        status = refusal(error).status
        if status == 405:
            assert kind.code in DESCRIPTION["info"]["description"]
        elif kind.code != DogvaneError.code:
            response = DESCRIPTION["components"]["responses"][f"Error{status}"]
            assert f"`{kind.code}`" in response["description"]


def test_the_csv_parameters_are_those_that_the_reader_takes():
    values = {"type": "a=text", "decimal": "comma", "encoding": "cp1251", "dates": "day-first"}
    plain, changed = dataclasses.asdict(options_of_query({})), set()
    for parameter in SAMPLES["parameters"]:
        if "text/csv" in parameter["description"]:
            name = parameter["name"]
            options = dataclasses.asdict(options_of_query({name: values.get(name, "1")}))
            (field,) = (key for key in plain if options[key] != plain[key])
            changed.add(field)
    only_for_commands = {"id", "time", "label_time", "keep_unlabelled", "over_http"}
    assert changed == {field.name for field in dataclasses.fields(FileOptions)} - only_for_commands


def test_every_key_of_a_block_is_described():
    text = SAMPLES["requestBody"]["content"]["application/msgpack"]["schema"]["description"]
    assert set(re.findall(r"^\| `(\w+)`", text, re.M)) == set(Block.__struct_fields__)


def test_every_example_fits_its_schema_and_is_accepted(server, name):
    tried = 0
    for (method, path), operation in OPERATIONS.items():
        for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
            for example in body.get("examples", {}).values():
                tried += 1
                value, model = example["value"], Remote(server, f"{name}-{tried}")
                check(value, body["schema"])
                if method != "PUT":
                    model.learn({"features": {"amount": 1, "country": "NZ"}, "label": 1})
                sent = {"content" if isinstance(value, str) else "json": value}
                url, headers = path.format(name=model.name), {"Content-Type": media_type}
                ok(server.http.request(method, url, headers=headers, **sent))
    assert tried > 10


def test_the_event_stream_is_as_described(server, name):
    model = Remote(server, name).create()
    with Subscription(server, model.name) as subscription:
        (state, *_) = eventually(lambda: subscription.of("state"))
        content = OPERATIONS[EVENTS]["responses"]["200"]["content"]
        check(state, content[subscription.response.headers["Content-Type"]]["x-events"]["state"])


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_description(
    start_server, tmp_path
):
    """For a long run, give pytest --timeout=0, and set FUZZING_FLAGS to such flags as
    `--max-time=600 --max-examples=500 --seed=2 --phases=examples,coverage,fuzzing`.
    """
    server, calls = start_server("--token=fuzz"), tmp_path / "calls"
    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
            "--header=Authorization: Bearer fuzz",
            f"--checks={','.join(CHECKS)}",
            # The stream never ends, and the page's files share their handler with "/".
            "--exclude-path-regex=/events$|^/static/",
            "--phases=examples,fuzzing",
            "--max-examples=6",
            "--seed=1",
            "--generation-database=none",
            "--suppress-health-check=all",
            "--warnings=off",
            "--no-shrink",
            "--continue-on-failure",
            *os.environ.get("FUZZING_FLAGS", "").split(),
        ],
        cwd=tmp_path,
        env=os.environ
        | {
            "PYTHONPATH": str(ROOT),
            "PYTHONHASHSEED": "0",
            "NO_PROXY": "127.0.0.1",
            "SCHEMATHESIS_HOOKS": "tests.api.fuzzing",
            "FUZZING_TOKEN": "fuzz",
            "FUZZING_CALLS": str(calls),
        },
        capture_output=True,
        text=True,
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0

    replies = [line.split() for line in calls.read_text().splitlines()]
    succeeded = {(method, path) for method, path, status in replies if status.startswith("2")}
    assert succeeded >= {key for key in OPERATIONS if key[1].startswith("/v1/")} - {EVENTS}
    assert {status for *_, status in replies} >= {"400", "404", "409"}
