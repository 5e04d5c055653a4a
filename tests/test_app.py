"""A server within another program."""

import asyncio
import subprocess
import sys
import threading

import httpx
import pytest

from dogvane import app
from dogvane.formats.saved import models
from tests.support.api import gaussians, ok, samples_of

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


@pytest.mark.slow
async def test_a_forest_predicts_while_it_is_exported_or_checkpointed(tmp_path, monkeypatch):
    saving, predicted, take_apart = (
        threading.Semaphore(0),
        threading.Semaphore(0),
        models.take_apart,
    )

    def slowly(model):
        """Every way of saving a model begins here. It goes on only after a prediction."""
        saving.release()
        assert predicted.acquire(timeout=60)
        return take_apart(model)

    config = app.Config(port=0, data_dir=tmp_path, checkpoint_seconds=3600)
    async with (
        app.running(config) as server,
        httpx.AsyncClient(base_url=f"{server.url}/v1/models", timeout=200, trust_env=False) as http,
    ):
        ok(await http.put("/m", json={"rule": "forest"}))
        ok(
            await http.post("/m/samples?wait=true&timeout=190", json=samples_of(*gaussians(300))),
            200,
        )
        with monkeypatch.context() as patched:
            patched.setattr(models, "take_apart", slowly)
            # The second has the owner write a checkpoint first.
            for route in ("/m/export?cases=false", "/m/export"):
                export, predictions = asyncio.create_task(http.get(route)), 0
                while not export.done():
                    if saving.acquire(blocking=False):
                        ok(await http.post("/m/predict", json={"features": [1, 2]}, timeout=30))
                        predictions += 1
                        predicted.release()
                    await asyncio.sleep(0.01)
                assert ok(export.result())["model"]["version"] == 300
                assert predictions >= 2
