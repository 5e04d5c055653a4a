"""The Lua scripts in lua/, ready to be sent to Redis."""

import hashlib
import re
from functools import cache
from importlib import resources
from typing import NamedTuple

from dogvane.store import keys

_INCLUDE = re.compile(r"^-- include (\w+)$", re.MULTILINE)


class Script(NamedTuple):
    text: str
    sha: str


@cache
def script(name: str) -> Script:
    """Load a script, expanding each `-- include`. Including `model` also names its keys."""
    declared = (
        f"local {', '.join(keys.Keys._fields)} = unpack(KEYS)\n"
        f"local FORMAT, EVERYONE, INBOX_PREFIX = '{keys.FORMAT}',"
        f" '{keys.EVERYONE}', '{keys.INBOX_PREFIX}'\n"
    )
    shared = declared + _source("model") + _source("pieces")
    text = _INCLUDE.sub(
        lambda line: shared if line[1] == "model" else _source(line[1]), _source(name)
    )
    return Script(text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest())


def _source(name: str) -> str:
    return (resources.files("dogvane.store") / "lua" / f"{name}.lua").read_text("utf-8")
