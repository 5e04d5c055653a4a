"""What a user installs is whole, however the checkout was made."""

import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.checkout import ROOT, lacking, program

pytestmark = pytest.mark.slow

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def git(*words):
    if not (ROOT / ".git").exists():
        lacking("a git checkout")
    return subprocess.check_output([program("git"), *words], cwd=ROOT, text=True).splitlines()


def test_the_lock_pins_every_dependency_within_its_bounds():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [line.partition(" ;")[0].split("==") for line in lines if "==" in line]
    extras = [one for extra in PROJECT["optional-dependencies"].values() for one in extra]
    for wanted in map(Requirement, PROJECT["dependencies"] + extras):
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert versions or wanted.name == "dogvane", f"{wanted} is not locked: run make lock"
        assert all(version in wanted.specifier for version in versions), wanted


def test_a_checkout_with_crlf_and_without_links_builds_a_wheel_that_stands_alone(tmp_path):
    windows = ["-c", "core.autocrlf=true", "-c", "core.symlinks=false"]
    git(*windows, "checkout-index", "--all", f"--prefix={tmp_path}/checkout/")
    files = [line.split(None, 3) for line in git("ls-files", "--stage")]
    assert [path for mode, *_, path in files if mode == "120000"] == []
    written = [f"{tmp_path}/checkout/{path}" for *_, path in files]
    assert git("hash-object", "--no-filters", *written) == [digest for _, digest, *_ in files]

    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=tmp_path / "checkout", check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        service = {
            path.removeprefix("service/") for *_, path in files if path.startswith("service/")
        }
        assert service - set(wheel.namelist()) == set()
    script = (
        "import sys; sys.path.insert(0, 'site');"
        "from dogvane.api import openapi, routes;"
        "assert '/static/main.js' in openapi.describe(routes.ROUTES)['paths'];"
        "print(routes.__file__)"
    )
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert found.startswith(str(tmp_path / "site"))
