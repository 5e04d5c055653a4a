"""Checking at start that Redis can do the job, and is set up to lose nothing."""

from redis.exceptions import ResponseError

from dogvane.errors import InvalidInput
from dogvane.store.address import shown
from dogvane.store.link import Link, Node

_SAFE = {
    "appendonly": ("yes", "a restart of Redis loses samples and models"),
    "appendfsync": ("always", "a crash can lose acknowledged samples"),
    "no-appendfsync-on-rewrite": ("no", "a crash during a rewrite can lose acknowledged samples"),
    "maxmemory-policy": ("noeviction", "Redis may drop samples or whole models when it is full"),
}


async def inspect(link: Link) -> list[str]:
    """Return warnings about unsafe settings. Raise if a server cannot be used at all."""
    return [warning for node in list(link.nodes.values()) for warning in await _of(link, node)]


async def _of(link: Link, node: Node) -> list[str]:
    where = f"Redis at {shown(node.endpoint)}"
    # Version numbers say little (Valkey gives Redis 7.2.4), so try the newest feature in use.
    probe, info, settings = await node.send(
        [
            ("EVAL", "#!lua flags=no-writes\nreturn 1", 0),
            ("INFO", "replication", "cluster"),
            ("CONFIG", "GET", *_SAFE),
        ]
    )
    if isinstance(probe, ResponseError) and probe.status_code != "CLUSTERDOWN":
        raise InvalidInput(f"{where} cannot run the scripts; 7.0 or later is needed ({probe})")
    lines = [] if isinstance(info, ResponseError) else info.decode().split()
    facts = dict(line.split(":", 1) for line in lines if ":" in line)
    if link.address.kind == "single" and facts.get("cluster_enabled") == "1":
        raise InvalidInput(f"{where} is part of a cluster: begin the URL with redis+cluster://")
    warnings = []
    if facts.get("role") == "slave":
        warnings.append(f"{where} is a replica: nothing can be written until it is a primary")
    if (replicas := int(facts.get("connected_slaves", link.min_replicas))) < link.min_replicas:
        warnings.append(f"{where} has {replicas} replicas: writes fail until --min-replicas is met")
    if link.address.kind != "single" and not link.min_replicas:
        warnings.append(
            f"without --min-replicas, a failover of {where} can lose acknowledged samples;"
            f" give --min-replicas {replicas or 1}"
        )
    elif 0 < link.min_replicas < replicas:
        warnings.append(
            f"{where} has {replicas} replicas, and a write waits for {link.min_replicas}: a network"
            " partition or a forced failover (SENTINEL FAILOVER without COORDINATED) can lose"
            f" acknowledged samples; --min-replicas {replicas} rules that out"
        )
    if isinstance(settings, ResponseError):
        wanted = ", ".join(f"{key} {value}" for key, (value, _) in _SAFE.items())
        return [*warnings, f"{where} does not show its settings; see that it has {wanted}"]
    for key, value in zip(settings[::2], settings[1::2], strict=True):
        safe, risk = _SAFE[key.decode()]
        if value.decode() != safe:
            warnings.append(f"{where} has {key.decode()} {value.decode()}, not {safe}: {risk}")
    return warnings
