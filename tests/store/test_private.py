"""The private Valkey on a bad day: a torn log, a full disk, a locale that is not installed."""

import asyncio
import random
import shutil
import subprocess
from pathlib import Path

import hiredis
import pytest

from dogvane.errors import Unavailable
from dogvane.store import torn_log
from dogvane.store.private import private_server
from tests.support import servers
from tests.support.api import Remote, block_of, gaussians, ok, refused
from tests.support.stores import connect, program
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ISOLATED = ["unshare", "--map-root-user", "--mount"]


def transaction(value):
    commands = [("MULTI",), ("RPUSH", "values", value), ("INCR", "count"), ("EXEC",)]
    return b"".join(map(hiredis.pack_command, commands))


def with_store(directory, work):
    async def run():
        async with private_server(directory, None, download=True) as address:
            with connect(unix_socket_path=address.seeds[0][0]) as store:
                return work(store)

    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(run())


def written(directory, tail):
    with_store(directory, lambda store: store.rpush("values", "acknowledged"))
    (path,) = directory.glob("appendonlydir/*.incr.aof")
    path.write_bytes(path.read_bytes() + tail)
    return path


@pytest.mark.parametrize(
    "tail",
    [
        bytes(4096),
        bytes(4096) + b"\x9f stray",
        bytes(4096) + b"stray\r\n",
        transaction("torn")[:40] + bytes(4096) + transaction("later"),
        transaction("x" * 5000)[:1000] + bytes(8192),
    ],
    ids=["zeros", "stray", "line-end", "hole", "in-a-value"],
)
def test_a_torn_log_is_copied_mended_and_reported(tmp_path, caplog, tail):
    before = written(tmp_path, tail).read_bytes()
    assert with_store(tmp_path, lambda store: store.lrange("values", 0, -1)) == [b"acknowledged"]
    (copy,) = tmp_path.glob("torn-*")
    assert copy.read_bytes() == before
    assert f"last {len(tail)} bytes were dropped" in caplog.text
    assert str(copy) in caplog.text


@pytest.mark.parametrize("last", [b"$4\r\nINCR\r\n", b"count\r\n", b"$4\r\nEX"])
def test_half_a_transaction_does_not_come_back_at_a_later_start(tmp_path, last):
    torn = transaction("torn")
    written(tmp_path, torn[: torn.index(last) + len(last)])
    with_store(tmp_path, lambda store: store.pipeline().rpush("values", "later").execute())
    kept = with_store(tmp_path, lambda store: store.lrange("values", 0, -1))
    assert kept == [b"acknowledged", b"later"]


def test_damage_before_whole_writes_is_named_and_left_alone(tmp_path):
    path = written(tmp_path, b"?" + transaction("spoiled")[1:] + transaction("acknowledged too"))
    before = path.read_bytes()
    with pytest.raises(Unavailable, match="damaged at byte"):
        with_store(tmp_path, lambda store: None)
    assert path.read_bytes() == before


def test_a_log_cut_anywhere_keeps_just_its_whole_transactions(tmp_path):
    luck = random.Random(0)
    writes = [transaction(luck.randbytes(20) + b"\r\n*1\r\n") for _ in range(3)]
    path = tmp_path / "appendonlydir" / "appendonly.aof.1.incr.aof"
    path.parent.mkdir()
    for cut in range(0, len(b"".join(writes)), 7):
        path.write_bytes(b"".join(writes)[:cut] + bytes(600) + luck.randbytes(9))
        assert torn_log.mend(tmp_path)
        assert path.read_bytes() == b"".join(writes[: cut // len(writes[0])])
        assert not torn_log.mend(tmp_path)


def test_other_users_cannot_read_the_samples_in_an_open_directory(tmp_path):
    tmp_path.chmod(0o755)
    log = written(tmp_path, bytes(600))
    with_store(tmp_path, lambda store: None)
    assert [path.stat().st_mode & 0o077 for path in (log, *tmp_path.glob("torn-*"))] == [0, 0]


def test_valkeys_own_log_outlives_a_restart_and_is_bounded(tmp_path):
    log = tmp_path / "valkey.log"
    log.write_text("why it stopped\n")
    with_store(tmp_path, lambda store: None)
    assert log.read_text().startswith("why it stopped\n")
    log.write_text("long " * 300_000)
    with_store(tmp_path, lambda store: None)
    assert "long" not in log.read_text()
    assert (tmp_path / "valkey.log.1").read_text().startswith("long")


def test_a_locale_that_is_not_installed_does_not_stop_valkey(tmp_path, monkeypatch):
    # Redis 7.2 and 8 refuse it and Valkey does not, so this stands before whichever is here.
    strict = tmp_path / "valkey-server"
    strict.write_text(
        f'#!/bin/sh\n[ "$1" = --version -o "$LC_ALL" = C ] && exec "{program()}" "$@"\n'
    )
    strict.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("LANG", "xx_YY.UTF-8")
    monkeypatch.setenv("LC_ALL", "xx_YY.UTF-8")
    assert with_store(tmp_path, lambda store: store.ping())


def test_a_full_disk_is_named_and_outlived(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("a small disk of the test's own needs a mount namespace")
    server = servers.Server(tmp_path)
    server.data_dir.mkdir()
    mounted = ["sh", "-c", 'mount -t tmpfs -o size=8m none "$0" && exec "$@"', server.data_dir]
    server.program = [*ISOLATED, *mounted, *server.program]
    model, block = Remote(server.start(), "m"), block_of(*gaussians(10_000))
    try:
        model.create(rule="normalized").learn(block)
        disk = Path(f"/proc/{server.process.pid}/root{server.data_dir}")
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))
        assert "is full" in refused(model.post("/samples", block, key="k"), 503)
        eventually(lambda: "starting it again: the disk that holds" in server.log)
        (disk / "filler").unlink()
        eventually(lambda: model.post("/samples", block, key="k").status_code == 202)
        assert ok(model.post("/samples", block, key="k", wait="true"))["state"]["samples"] == 20_000
    finally:
        server.stop()
    assert "Traceback" not in server.log
