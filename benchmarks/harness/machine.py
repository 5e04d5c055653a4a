"""What a run was made on."""

import contextlib
import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path

import psutil

from tests.support.stores import program

_PACKAGES = ("dogvane", "numba", "aiohttp", "scikit-learn", "river", "vowpalwabbit")


def file_system(directory):
    mounts = psutil.disk_partitions(all=True)
    above = [mount for mount in mounts if directory.resolve().is_relative_to(mount.mountpoint)]
    return max(reversed(above), key=lambda mount: len(mount.mountpoint)).fstype


def described(directory):
    processor = platform.machine()
    with contextlib.suppress(OSError):
        if named := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = named[1]
    return f"{os.cpu_count()} cores of {processor}, {platform.system()}, {file_system(directory)}"


def versions():
    said = subprocess.run([program(), "--version"], capture_output=True, text=True, check=True)
    found = {"Python": platform.python_version()}
    found[said.stdout.split()[0]] = re.search(r"v=(\S+)", said.stdout)[1]
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def busy_cores():
    return psutil.cpu_percent(0.3) / 100 * os.cpu_count()
