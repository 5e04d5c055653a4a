"""The program that the private store runs: one from PATH, or Valkey installed in a cache."""

import asyncio
import fcntl
import logging
import re
import shutil
import subprocess
from pathlib import Path

import platformdirs

from dogvane.errors import Unavailable

log = logging.getLogger(__name__)

_PACKAGE = "valkey-server 9.1.*"
_ADVICE = "install valkey-server or redis-server 7.0 or later, or give --redis-url"


async def server_program(*, download: bool) -> Path:
    for name in ("valkey-server", "redis-server"):
        if (found := shutil.which(name)) and _is_recent(found):
            return Path(found)
    prefix = platformdirs.user_cache_path("dogvane") / "valkey-9.1"
    complete = prefix / "complete"
    if not complete.exists():
        if not download:
            raise Unavailable(f"no Redis server is on PATH and --no-download is set: {_ADVICE}")
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(prefix.parent / "install.lock", "w") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            if not complete.exists():
                await _install(prefix)
                complete.touch()
    return prefix / "bin" / "valkey-server"


def _is_recent(program: str) -> bool:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return False
    version = re.search(r"v=(\d+)", said.stdout)
    return version is not None and int(version[1]) >= 7


async def _install(prefix: Path) -> None:
    import rattler

    log.info("no Redis server is on PATH: installing conda-forge's Valkey, once, in %s", prefix)
    shutil.rmtree(prefix, ignore_errors=True)
    downloads = prefix.parent / "downloads"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [_PACKAGE],
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
    except Exception as error:  # rattler's errors have no common base
        cause = str(error).strip().partition("\n")[0]
        raise Unavailable(f"Valkey could not be installed ({cause}): {_ADVICE}") from error
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
