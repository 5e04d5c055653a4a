"""What a Redis server says about itself, and whether it can lose a write that it acknowledged."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from dogvane.store.lane import Command


class _Requirement(NamedTuple):
    value: str
    risk: str


_REQUIRED = {
    "appendonly": _Requirement("yes", "a restart loses every write since its last snapshot"),
    "appendfsync": _Requirement("always", "a power cut loses the last writes"),
    "no-appendfsync-on-rewrite": _Requirement("no", "writes are not synced during a rewrite"),
    "aof-load-truncated": _Requirement("no", "after a crash it can apply half of a write"),
    "maxmemory-policy": _Requirement("noeviction", "it drops keys when it is full"),
}
_LONGEST_LAG_SECONDS = 2
"""A healthy replica reports to its primary once a second."""

READ_SETTINGS: Command = ("CONFIG", "GET", *_REQUIRED)


class Health(NamedTuple):
    """The state of one server. Whatever the server does not show is None, or left out."""

    settings: Mapping[str, str] = {}
    is_replica: bool = False
    in_cluster: bool = False
    replicas_in_sync: int | None = None
    evicted_keys: int = 0

    @property
    def unsafe(self) -> dict[str, str]:
        """The settings with which writes can be lost, and their present values."""
        return {key: now for key, now in self.settings.items() if now != _REQUIRED[key].value}

    @property
    def unseen(self) -> list[str]:
        """The settings that must be safe and cannot be checked."""
        return [key for key in _REQUIRED if key not in self.settings]


def health_of(info: object, config: object) -> Health:
    """Read the replies to INFO and `READ_SETTINGS`. Either may be an error, or None."""
    text = info.decode(errors="replace") if isinstance(info, bytes) else ""
    pairs = config if isinstance(config, list) else []
    facts = dict(re.findall(r"^(\w+):(.*?)\r?$", text, re.MULTILINE))
    found = {
        "appendonly": {"0": "no", "1": "yes"}.get(facts.get("aof_enabled", "")),
        "maxmemory-policy": facts.get("maxmemory_policy"),
    }
    for key, value in zip(pairs[::2], pairs[1::2], strict=True):
        found[key.decode()] = value.decode()
    lags = re.findall(r"^slave\d+:.*state=online.*lag=(\d+)", text, re.MULTILINE)
    in_sync = sum(int(lag) <= _LONGEST_LAG_SECONDS for lag in lags)
    return Health(
        settings={key: now for key in _REQUIRED if (now := found.get(key))},
        is_replica=facts.get("role") == "slave",
        in_cluster=facts.get("cluster_enabled") == "1",
        replicas_in_sync=in_sync if "connected_slaves" in facts else None,
        evicted_keys=int(facts.get("evicted_keys", 0)),
    )


def safe_lines(keys: list[str]) -> list[str]:
    """Return the lines of redis.conf that make these settings safe."""
    return [f"{key} {_REQUIRED[key].value}" for key in keys]


def risk_in_brief(unsafe: Mapping[str, str]) -> str:
    """Finish a sentence that begins with the server's name: what is wrong, and what mends it."""
    found = ", ".join(f"{key} {now}" for key, now in unsafe.items())
    mend = " ".join(safe_lines(list(unsafe)))
    return f"can lose acknowledged samples, as it has {found}; to mend it, run CONFIG SET {mend}"


def refusal_to_start(unsafe_by_server: Mapping[str, Mapping[str, str]]) -> str:
    """Explain why `serve` does not start, with the exact lines that mend each server."""
    paragraphs = []
    for where, unsafe in unsafe_by_server.items():
        lines = safe_lines(list(unsafe))
        paragraphs += [
            f"Redis at {where} can lose samples that it has acknowledged.",
            *(f"With {key} {now}, {_REQUIRED[key].risk}." for key, now in unsafe.items()),
            # Redis ignores its snapshot if it is restarted with appendonly newly turned on.
            "To mend it, first run this command on it, which keeps its data:",
            f"    CONFIG SET {' '.join(lines)}",
            "Then put these lines in its configuration file:",
            *(f"    {line}" for line in lines),
        ]
    return "\n".join([*paragraphs, "To start anyway, give --accept-loss."])
