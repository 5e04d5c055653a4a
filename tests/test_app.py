"""A server within another program."""

import subprocess
import sys

import pytest

SCRIPT = """
import asyncio, atexit, sys, threading, time
from pathlib import Path

events = []
atexit.register(lambda: print(*events))  # It runs last, just before Python unloads LLVM.

from dogvane import app

def compile_slowly():
    began.set()
    while threading.main_thread().is_alive():
        time.sleep(0.01)
    real()
    events.append("compiled")

async def start():
    async with app.running(app.Config(port=0, data_dir=Path(sys.argv[1]))):
        events.append("ready")

async def main():
    starting = asyncio.create_task(start())
    while not began.is_set():
        await asyncio.sleep(0.01)

began, real, app._warm_up_intake = threading.Event(), app._warm_up_intake, compile_slowly
asyncio.run(main())
"""


@pytest.mark.slow
def test_a_program_that_ends_while_its_server_starts_waits_for_the_compiler(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "compiled\n"), done.stderr
