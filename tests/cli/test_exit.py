import subprocess
import sys

import pytest

SCRIPT = """
import atexit, os, threading
from dogvane import cli

def command(**_):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    atexit.register(os.abort)  # As unloading LLVM does, now and then, under such a thread.
    print("last words")
    raise {ending}

cli.cli = command
cli.main()
"""


@pytest.mark.parametrize(("ending", "status"), [("SystemExit(0)", 0), ("OSError('bad')", 1)])
def test_a_command_that_ends_while_a_kernel_compiles_keeps_its_status_and_output(ending, status):
    command = [sys.executable, "-c", SCRIPT.format(ending=ending)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (status, ["last words"])
