"""The Python client installs, runs and type-checks without the service."""

import importlib.metadata
import json
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.checkout import ROOT

SCRIPT = """
import importlib.util, sys
from dogvane_client import Client

assert not any(map(importlib.util.find_spec, ["dogvane", "numpy", "aiohttp", "redis"]))
url, name = sys.argv[1:]
with Client(url) as client:
    client.feed(name, [({"size": 1}, 0), ({"size": 9}, 1)] * 20, wait=True)
    assert client.scorer(name).predict({"size": 9})["label"] == 1
    print(client.predict(name, {"size": 9})["label"], next(client.watch(name)).data["samples"])
"""


def needed(requirements):
    """The installed distributions that these requirements call for, directly or not."""
    for requirement in map(Requirement, requirements or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            distribution = importlib.metadata.distribution(requirement.name)
            yield distribution
            yield from needed(distribution.requires)


def test_the_wheel_works_with_only_what_it_declares(server, name, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT / "clients/python", check=True, capture_output=True)
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(packages)
    assert (packages / "dogvane_client/py.typed").exists()
    (installed,) = importlib.metadata.distributions(path=[str(packages)])
    # Linked from this environment, so that the test needs no network.
    tops = {Path(d.locate_file(f.parts[0])) for d in needed(installed.requires) for f in d.files}
    for top in tops:
        if top.name not in ("..", "__pycache__"):
            (packages / top.name).symlink_to(top)
    command = [tmp_path / "env/bin/python", "-I", "-c", SCRIPT, server.url, name]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "1 40\n"


def test_the_clients_carry_the_version_of_the_service():
    service, python = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "clients/python")
    )
    javascript = json.loads((ROOT / "clients/js/package.json").read_text())
    assert service["version"] == python["version"] == javascript["version"]
    assert set(python["dependencies"]) <= set(service["dependencies"])
