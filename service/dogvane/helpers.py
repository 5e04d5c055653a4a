"""Starting a module of this package as a helper process."""

import os
import subprocess
import sys
from pathlib import Path


def start_module(module: str, *arguments: str, piped: bool = False) -> subprocess.Popen[bytes]:
    """Run `python -m module`. Unless it is `piped`, it has no input and its output is dropped.

    It has a process group of its own, so Ctrl-C reaches only the caller. Raises OSError.
    """
    # The package may have been found through a path that a new interpreter does not have.
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    stream = subprocess.PIPE if piped else subprocess.DEVNULL
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env=os.environ | {"PYTHONPATH": paths},
        stdin=stream,
        stdout=stream,
        stderr=None if piped else stream,
        process_group=0,
    )
