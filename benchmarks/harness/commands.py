"""Whole commands, from their start to their exit."""

import json
import subprocess
import sys
from typing import NamedTuple

from benchmarks.harness import data
from benchmarks.harness.checks import require, require_learned
from benchmarks.harness.service import MB
from tests.support.servers import DOGVANE, clean_environment

# Linux counts a parent's peak memory as its child's, so the parent must be a small process.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(f"\\n{time.perf_counter() - started} {peak_bytes}")
sys.exit(status != 0)
"""
_REPEATED_ROWS = 20_000


class Finished(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def dogvane(*arguments):
    command = [sys.executable, "-S", "-c", _LAUNCHER, *DOGVANE, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
    require(done.returncode == 0, f"dogvane {arguments[0]} failed: {done.stderr.strip()}")
    output, seconds, peak_bytes = done.stdout.rsplit(maxsplit=2)
    return Finished(float(seconds), int(peak_bytes) / MB, output)


class CsvFile:
    """`rows` is a multiple of the 20,000 that it repeats."""

    def __init__(self, directory, rows, width):
        self.path, self.rows, self.width = directory / f"{rows}x{width}.csv", rows, width
        part = data.csv_rows(*data.gaussians(_REPEATED_ROWS, width))
        with open(self.path, "wb") as file:
            file.writelines([data.csv_header(width), *[part] * (rows // _REPEATED_ROWS)])

    def feed(self, service):
        service.settle()
        done = dogvane("feed", "fed", self.path, "--json", "--url", service.server.url)
        require_learned(service.state("fed"), self.rows)
        require_learned(json.loads(done.output), self.rows)
        service.delete("fed")
        return done
