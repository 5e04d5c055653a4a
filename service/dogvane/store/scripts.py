"""Loading the Lua scripts in lua/."""

import hashlib
from functools import cache
from importlib import resources
from typing import NamedTuple

from dogvane.store import keys

_INCLUDE = "-- include model"


class Script(NamedTuple):
    text: str
    sha: str


@cache
def script(name: str) -> Script:
    """The script, with the names of a model's keys and model.lua in place of its include line."""
    declared = (
        f"local {', '.join(keys.Keys._fields)} = unpack(KEYS)\n"
        f"local FORMAT, EVERYONE, INBOX_PREFIX = '{keys.FORMAT}',"
        f" '{keys.EVERYONE}', '{keys.INBOX_PREFIX}'\n"
    )
    text = _source(name).replace(_INCLUDE, declared + _source("model"))
    return Script(text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest())


def _source(name: str) -> str:
    return (resources.files("dogvane.store") / "lua" / f"{name}.lua").read_text("utf-8")
