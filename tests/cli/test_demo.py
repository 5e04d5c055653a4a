"""`dogvane demo`, as a process."""

import contextlib
import json
import math
import os
import re
import signal
import socket

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from dogvane.cli import cli
from dogvane.cli.demo_stream import TurningGaussians
from dogvane.config import Config
from dogvane_client import Client
from tests.cli.terminals import Running
from tests.support.api import essence
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def demo(tmp_path):
    """Runs the demo, and checks that it leaves no directory and no process."""

    def left_behind():
        found = psutil.process_iter(["cwd", "cmdline"])
        return [p for p in found if f"{tmp_path}/" in f"{p.info['cwd']}/ {p.info['cmdline']}"]

    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            Running("demo", *flags, TMPDIR=str(tmp_path), **options)
        )
    assert list(tmp_path.iterdir()) == []
    eventually(lambda: not left_behind(), seconds=5)


def address(text):
    return re.search(r"http://127\.0\.0\.1:\d+", text)[0]


def test_the_tutorials_files_replace_none(tmp_path):
    (tmp_path / "today.csv").write_text("mine")
    result = CliRunner().invoke(cli, ["demo", "--write-csv", str(tmp_path)])
    assert (result.exit_code, "today.csv exists already" in result.output) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_one_seed_gives_one_stream_however_it_is_drawn():
    whole, parts = TurningGaussians(3, 100), TurningGaussians(3, 100)
    pieces = [parts.draw(count) for count in (1, 49, 0, 350)]
    for joined, column in zip(whole.draw(400), zip(*pieces, strict=True), strict=True):
        assert np.array_equal(joined, np.concatenate(column))


def test_the_classes_lie_where_the_readout_says():
    stream = TurningGaussians(0, 20_000)
    for expected in (0, 90, 90, 0, 0, -90, -90, 0):
        features, labels = stream.draw(10_000)
        angle = stream.angle_after(stream.drawn)
        assert math.degrees(angle) == expected
        mean = [math.cos(angle), math.sin(angle)]
        assert features[labels].mean(axis=0) == pytest.approx(mean, abs=0.06)
        assert -features[~labels].mean(axis=0) == pytest.approx(mean, abs=0.06)
    assert [stream.next_turn(n) for n in (0, 10_000, 10_001)] == [10_000, 10_000, 30_000]
    steady = TurningGaussians(0, 0)
    assert (steady.next_turn(0), steady.angle_after(10**6)) == (None, 0)


def test_the_fraud_stream_catches_a_compromised_terminal(demo):
    running = demo("--fraud", "--samples", 12_000, "--rate", 2000, "--port", 0, "--json")
    assert running.ends() == 0
    compromised = re.findall(r"terminal (\w+) is compromised", running.shown)
    caught = re.findall(r"terminal (\w+) is caught", running.shown)
    assert len(compromised) == 4
    assert compromised[0] in caught
    assert "positive labels in" in running.shown


def test_a_fixed_run_prints_only_its_state_and_finds_a_free_port(demo, server, name):
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Then it is taken already.
            stack.enter_context(socket.create_server((Config.host, Config.port)))
        running = demo("--samples", 100_000, "--seed", 5, "--json")
        assert running.ends() == 0
    state = json.load(running.process.stdout)
    assert not address(running.shown).endswith(f":{Config.port}")
    assert state["drift"]["alarms"] == 3
    assert state["error"]["total"] == pytest.approx(0.165, abs=0.01)
    with Client(server.url) as client:
        client.create(name, rule="normalized", bias=False)
        receipt = client.feed(name, *TurningGaussians(5, 30_000).draw(100_000), wait=True)
    assert essence(state) == essence(receipt["state"])


def test_on_a_terminal_an_early_alarm_shows_and_ctrl_c_ends_it(demo):
    running = demo("--port", 0, "--rate", 20_000, terminal=True)
    running.shows("drift alarm 1")
    running.shows("the best angle")
    with Client(address(running.shown)) as client:
        # At the default pace, this is within the first twenty seconds.
        assert 15_000 < client.history("demo")["alarms"][0]["sample"] < 20_000
    os.killpg(running.process.pid, signal.SIGINT)
    assert running.ends() == 0
    assert "learned" in running.shown.rpartition("\x1b[?25h")[2]


def test_into_a_pipe_it_writes_plain_lines_until_the_reader_has_gone(demo):
    running = demo("--port", 0)
    lines = [running.process.stdout.readline() for _ in range(4)]
    assert lines[0] == f"The live page is at {address(lines[0])}/\n"
    assert lines[3].startswith("samples ")
    running.process.stdout.close()
    running.ends()
    assert "pipe" not in running.shown


def test_sigterm_during_the_start_ends_it_cleanly(demo, tmp_path):
    running = demo("--port", 0, "--samples", 10**12)
    eventually(lambda: list(tmp_path.glob("*/valkey.log")), seconds=200, interval=0.005)
    running.process.terminate()
    assert running.ends() == 1
    assert running.shown.endswith("samples were learned\n")


def test_without_a_store_or_leave_to_download_one_it_says_what_to_install(demo, tmp_path):
    nowhere = str(tmp_path / "nowhere")
    running = demo("--no-download", PATH=nowhere, XDG_CACHE_HOME=nowhere, HOME=nowhere)
    assert running.ends() == 1
    assert "install valkey-server" in running.shown.splitlines()[-1]
