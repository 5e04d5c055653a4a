"""A program that follows the user docs of a release goes on working."""

import json
import os
import pkgutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.compatibility import interface
from tests.support.checkout import ROOT, program

RELEASED = json.loads((ROOT / "tests/golden/interface-v2.json").read_text())
CLIENTS = sorted((ROOT / "tests/golden").glob("clients-v*.zip"))
HERE = Path(__file__).parent


def takes_every_call(old, new):
    """Whether a function with the new parameters takes every call that the old ones took."""

    def by_position(given):
        return [one[0] for one in given if one[1].startswith("POSITIONAL")]

    def fits(name, kind, *default):
        if kind.startswith("VAR_"):
            return kind in [one[1] for one in new]
        return any(one[0] == name and one[2:][: len(default)] == list(default) for one in new)

    added = [one for one in new if one[0] not in [name for name, *_ in old]]
    return (
        by_position(new)[: len(by_position(old))] == by_position(old)
        and all(fits(*one) for one in old)
        and all(one[2:] or one[1].startswith("VAR_") for one in added)
    )


def still_works(path, old):
    module, _, name = path.partition(":")
    owner, _, member = name.partition(".")
    try:
        value = pkgutil.resolve_name(f"{module}:{owner}")
    except (ImportError, AttributeError):
        return False
    if member and member not in interface.members(value):
        return False
    new = interface.parameters(getattr(value, member, None) if member else value)
    return old is None or (new is not None and takes_every_call(old, new))


def test_every_import_and_argument_is_kept():
    promised = RELEASED["python"].copy()
    for path in ("dogvane_client:Client.label", "dogvane_client:AsyncClient.label"):
        # As the changelog says, leaving out `amend` is no longer the same as giving False.
        promised[path] = [
            [*one[:2], "None"] if one[0] == "amend" else one for one in promised[path]
        ]
    assert [path for path, old in promised.items() if not still_works(path, old)] == []


def test_a_lost_name_or_argument_would_be_noticed():
    path = "dogvane.theory:stationary_law"
    separation, eta, features = RELEASED["python"][path]
    assert still_works(path, [separation, eta])
    assert not still_works(path + "s", None)
    for old in ([separation], [eta, separation], [separation, eta, [*features[:2], "3"]]):
        assert not still_works(path, old)


def test_every_command_flag_and_environment_variable_is_kept():
    now = interface.commands()
    for name, old in RELEASED["commands"].items():
        arguments, flags = now[name]["arguments"], now[name]["flags"]
        assert len(arguments) >= len(old["arguments"]), name
        assert sum(arguments) <= sum(old["arguments"]), name
        for flag, was in old["flags"].items():
            assert flags[flag]["switch"] == was["switch"], (name, flag)
            assert set(flags[flag]["environment"]) >= set(was["environment"]), (name, flag)
        needed = {flag for flag, one in flags.items() if one["required"]}
        assert needed <= {flag for flag, one in old["flags"].items() if one["required"]}, name


def test_every_route_parameter_and_key_is_kept(server):
    assert set(RELEASED["routes"]) - set(interface.routes(server.http)) == set()


def test_every_series_is_kept_with_its_labels(server):
    assert set(RELEASED["series"]) - set(interface.series(server.http)) == set()


@pytest.mark.parametrize("clients", CLIENTS, ids=lambda path: path.name)
def test_the_released_python_client_works(server, name, clients):
    command = [sys.executable, HERE / "released_client.py", server.url, name]
    run = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(clients)}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith(str(clients))


@pytest.mark.parametrize("clients", CLIENTS, ids=lambda path: path.name)
def test_the_released_javascript_client_works(server, name, tmp_path, clients):
    with zipfile.ZipFile(clients) as archive:
        archive.extractall(tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    script = """
        import { Client } from "./dogvane.js";
        const [url, name] = process.argv.slice(1), client = new Client(url);
        const rows = [{ features: { size: 1 }, label: 0 }, { features: { size: 9 }, label: 1 }];
        await client.feed(name, Array(50).fill(rows).flat(), { wait: true });
        const { label } = await client.predict(name, { size: 9 }, { id: "a" });
        await client.label(name, { id: "a", label: 1 });
        for await (const { data } of client.subscribe(name)) if (data.samples === 101) break;
        if (client.scorer) {
          const scorer = await client.scorer(name, { follow: false }).catch((error) => error);
          const refused = scorer.code === "unreadable_model" && /format/.test(scorer.message);
          if (!refused && scorer.predict({ size: 9 }).label !== 1) process.exit(1);
        }
        await client.delete(name);
        console.log(label);
    """
    command = [program("node"), "--input-type=module", "-e", script, server.url, name]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "1\n"
