import asyncio
import functools
import inspect
import json
import re
import shutil
import subprocess

import pytest

from dogvane_client import AsyncClient, Client
from tests.clients.relay import Nobody, Relay, Reply
from tests.support.checkout import ROOT, lacking, program
from tests.support.servers import Server

TYPESCRIPT = "typescript@5.9.3"
PRELUDE = """
import assert from "node:assert/strict";
import { Client, DogvaneError, Scorer } from "dogvane-client";
const sample = { features: [1], label: 1 };
const print = (value) => console.log(JSON.stringify(value));
"""


class Blocking:
    """The asyncio client behind the blocking one's face, so that each test covers both."""

    def __init__(self, runner, *arguments, **options):
        self.run, self.client = runner.run, AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        found = getattr(self.client, name)

        async def everything(*arguments, **options):
            return [item async for item in found(*arguments, **options)]

        call = everything if inspect.isasyncgenfunction(found) else found
        return (lambda *a, **k: self.run(call(*a, **k))) if callable(found) else found


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    with asyncio.Runner() as runner:
        kind = Client if request.param == "blocking" else functools.partial(Blocking, runner)
        made = []
        yield lambda *a, **k: made.append(kind(*a, **k)) or made[-1]
        for client in made:
            client.close()


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture(scope="session")
def own(tmp_path_factory):
    """A server that a test may kill, if it starts it again."""
    own = Server(tmp_path_factory.mktemp("killable"))
    try:
        yield own.start()
    finally:
        own.stop()
    assert "Traceback" not in own.log


@pytest.fixture
def relay(server):
    """A proxy in front of the real server."""
    with Relay(server.url) as relay:
        yield relay


@pytest.fixture
def stage():
    """A server that only follows its script."""
    with Relay(otherwise=Reply(500)) as relay:
        yield relay


@pytest.fixture
def nobody():
    with Nobody() as nobody:
        yield nobody


@pytest.fixture
def project(tmp_path):
    """A folder in which the package is installed."""
    shutil.copytree(ROOT / "clients/js", tmp_path / "node_modules/dogvane-client")
    return tmp_path


@pytest.fixture
def check_typescript(project):
    """Type-check a module that imports the client."""
    tsc = [program("npx"), "--yes", "--prefer-offline", "--fetch-retries=0", "-p", TYPESCRIPT]
    flags = "--noEmit --skipDefaultLibCheck --strict --target es2022 --module nodenext"

    def run(*arguments):
        command = [*tsc, "tsc", *arguments]
        return subprocess.run(command, cwd=project, capture_output=True, text=True)

    def check(source):
        (project / "usage.mts").write_text(source)
        checked = run(*flags.split(), "usage.mts")
        if checked.returncode and run("--version").returncode:
            lacking(f"{TYPESCRIPT}, from npm")
        lines = source.split("\n")
        quoted = re.sub(r"usage.mts\((\d+),\d+\)", lambda at: lines[int(at[1]) - 1], checked.stdout)
        assert checked.returncode == 0, quoted

    return check


@pytest.fixture
def start_node(project):
    started = []

    def start(script, **constants):
        given = "".join(f"const {k} = {json.dumps(v)};\n" for k, v in constants.items())
        (project / "main.mjs").write_text(PRELUDE + given + script)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([program("node"), "main.mjs"], cwd=project, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def node(start_node):
    """Run a script, which must end by itself, and give what it printed."""

    def run(script, **constants):
        process = start_node(script, **constants)
        printed, _ = process.communicate(timeout=25)
        assert process.returncode == 0
        return [json.loads(line) for line in printed.split("\n") if line]

    return run
