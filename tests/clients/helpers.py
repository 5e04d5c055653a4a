"""What the tests of the clients and of the commands built on them share."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
_INCIDENTAL = {"name", "generation", "position", "updated_at", "backlog", "pending"}


def essence(state):
    """What two equal states have in common."""
    return {key: value for key, value in state.items() if key not in _INCIDENTAL}


def gaussians(rows, seed=0, mean=(1.0, 0.0)):
    generator = np.random.default_rng(seed)
    labels = generator.integers(0, 2, rows)
    return generator.normal(size=(rows, len(mean))) + np.outer(2 * labels - 1, mean), labels


def lacking(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def program(name):
    return shutil.which(name) or lacking(name)


def examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    assert blocks
    return blocks
