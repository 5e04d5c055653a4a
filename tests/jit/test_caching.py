"""The compile cache is never stale, and damage to it costs only a compilation."""

import os
import subprocess
import sys

import pytest

from dogvane.jit import cache
from dogvane.model import first_start
from tests.support.models import make

PROGRAM = """
from dogvane.jit.compiler import kernel
twice = kernel(lambda x: 2 * x)
print(twice(21), sum(twice.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_an_empty_file_in_the_cache_is_made_again(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}

    def run():
        return subprocess.check_output([sys.executable, program], env=env, text=True).split()

    assert run() == ["42", "0"]
    for suffix in (".nbc", ".nbi"):
        (kept,) = tmp_path.rglob(f"*{suffix}")
        kept.write_bytes(b"")
        assert run() == ["42", "0"]
    assert run() == ["42", "1"]


def test_the_digest_follows_every_file_that_a_kernel_can_reach(tmp_path, monkeypatch):
    (package := tmp_path / "dogvane").mkdir()
    (package / "loop.py").write_text("from dogvane import (\n    step,\n)\n")
    (package / "step.py").write_text("from dogvane.rate import RATE\n")
    monkeypatch.setattr(cache, "_ROOT", tmp_path)

    def digest_with(name, text):
        (package / name).write_text(text)
        cache._source_of.cache_clear()
        return cache.digest_of(["dogvane.loop"])

    try:
        first = digest_with("rate.py", "RATE = 1")
        assert digest_with("other.py", "RATE = 2") == first != digest_with("rate.py", "RATE = 2")
    finally:
        cache._source_of.cache_clear()


def test_no_helper_is_started_for_a_rule_that_is_cached():
    first_start.warm_up("standard")
    first_start._helpers.clear()
    first_start.start_helper("standard")
    assert not first_start._helpers


def test_a_helper_compiles_the_very_kernels_that_a_model_uses():
    first_start.warm_up("standard")
    first_start._compile_loop("standard")
    first_start._compile_steps("standard")
    kernels = make(rule="standard").engine.kernels
    used = [kernels.step, *(kernel.__wrapped__ for kernel in kernels[:3])]
    assert [len(kernel.signatures) for kernel in used] == [1] * 4
    command = [sys.executable, "-m", first_start.__name__, "standard"]
    assert subprocess.run(command, check=False).returncode == 0
