"""Real Redis set-ups on loopback: one server, Sentinel, a cluster."""

import asyncio
import contextlib
import functools
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from dogvane.store.keys import INBOX_PREFIX, REPLICAS, keys_of
from dogvane.store.server_program import server_program
from tests.support.servers import free_port
from tests.support.waiting import eventually


@functools.cache
def program():
    """The server that `dogvane serve` would use."""
    with ThreadPoolExecutor(1) as thread:  # The caller may have an event loop of its own.
        return str(thread.submit(asyncio.run, server_program(download=True)).result())


def connect(**where):
    return redis.Redis(**where, protocol=2, retry=Retry(NoBackoff(), 0), socket_timeout=10)


def private_redis(server):
    return connect(unix_socket_path=server.socket_path)


def ask_for_checkpoint(store, name):
    """As another replica would."""
    owner = store.hget(keys_of(name).meta, "owner").decode().partition(":")[0]
    store.publish(INBOX_PREFIX + owner, f"checkpoint {name}")


def set_leases_ahead(store, seconds):
    """What the replicas' leases look like once a clock that ran ahead has been set right."""
    for replica, lease in store.hgetall(REPLICAS).items():
        until_ms, rest = lease.split(b" ", 1)
        store.hset(REPLICAS, replica, b"%d %b" % (int(until_ms) + 1000 * seconds, rest))


class Node:
    """One server process. It keeps its port and its files across `kill` and `start`."""

    def __init__(self, directory, *lines, password=None, sentinel=False, port=None):
        self.port = port or free_port()
        self.directory = directory / str(self.port)
        self.directory.mkdir(parents=True)
        self.sentinel = sentinel
        durable = ["appendonly yes", "appendfsync always", 'save ""', "repl-diskless-sync-delay 0"]
        durable += ["aof-load-truncated no"]
        login = [f'requirepass "{password}"', *([] if sentinel else [f'masterauth "{password}"'])]
        settings = [f"port {self.port}", "bind 127.0.0.1", f"dir {self.directory}"]
        settings += ([] if sentinel else durable) + (login if password else []) + list(lines)
        (self.directory / "server.conf").write_text("\n".join(settings) + "\n")
        self.redis = connect(host="127.0.0.1", port=self.port, password=password)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.process = None

    def start(self):
        command = [program(), str(self.directory / "server.conf")]
        with open(self.directory / "server.log", "a") as log:
            self.process = subprocess.Popen(
                command + ["--sentinel"] * self.sentinel, stdout=log, stderr=log
            )
        eventually(self.answers)
        return self

    def answers(self):
        assert self.process.poll() is None, (self.directory / "server.log").read_text()
        with contextlib.suppress(redis.RedisError):
            return self.redis.ping()
        return False

    @property
    def alive(self):
        return self.process is not None and self.process.poll() is None

    def kill(self):
        if self.alive:
            self.process.kill()
            self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def replication(self):
        with contextlib.suppress(redis.RedisError):
            return self.redis.info("replication") if self.alive else {}
        return {}

    def online_replicas(self):
        replicas = [value for key, value in self.replication().items() if key.startswith("slave")]
        return sum(isinstance(one, dict) and one["state"] == "online" for one in replicas)


class Group:
    nodes = ()

    def close(self):
        for node in self.nodes:
            node.kill()


class Sentinels(Group):
    """A primary, its replicas and three Sentinels."""

    def __init__(self, directory, password=None, replicas=1):
        first = Node(directory, password=password)
        follow = f"replicaof 127.0.0.1 {first.port}"
        lines = [
            f"sentinel monitor main 127.0.0.1 {first.port} 2",
            "sentinel down-after-milliseconds main 1000",
            "sentinel failover-timeout main 3000",
            *([f'sentinel auth-pass main "{password}"'] if password else []),
        ]
        self.stores = [
            first,
            *(Node(directory, follow, password=password) for _ in range(replicas)),
        ]
        self.sentinels = [Node(directory, *lines, sentinel=True, password=password) for _ in "abc"]
        self.nodes = self.stores + self.sentinels
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/main"
        if password:
            self.url = f"redis+sentinel://:{password}@{hosts}/main?sentinel_password={password}"

    def start(self):
        for node in self.stores:
            node.start()
        eventually(self.stores[0].online_replicas)
        # Sentinel's own periods would make each failover take the better part of a minute.
        periods = ("INFO-PERIOD", 300, "PUBLISH-PERIOD", 300, "TILT-PERIOD", 1000)
        for node in self.sentinels:
            node.start().redis.execute_command("SENTINEL", "DEBUG", *periods)
        eventually(self.whole)

    def primary_of(self, _name):
        port = self.sentinels[0].redis.sentinel_master("main")["port"]
        return next(node for node in self.stores if node.port == port)

    def whole(self):
        """Whether the primary may fail now."""
        primary, wanted = self.primary_of(None), len(self.stores) - 1
        for sentinel in self.sentinels:
            view = sentinel.redis.sentinel_master("main")
            replicas = sentinel.redis.sentinel_slaves("main")
            ready = [
                r for r in replicas if r["flags"] == "slave" and r["master-link-status"] == "ok"
            ]
            if (
                view["port"] != primary.port
                or view["num-other-sentinels"] < 2
                or len(ready) < wanted
            ):
                return False
        return primary.online_replicas() == wanted

    def hand_over(self, _name, *how):
        """Begin a planned failover."""

        def begun():
            with contextlib.suppress(redis.ResponseError):  # No replica looks fit just now.
                return self.sentinels[0].redis.execute_command("SENTINEL", "FAILOVER", "main", *how)

        eventually(begun)


class Cluster(Group):
    """Three shards, each with a replica."""

    def __init__(self, directory):
        self.bus_ports = [free_port() for _ in range(6)]
        lines = ["cluster-enabled yes", "cluster-node-timeout 1500", "repl-ping-replica-period 1"]
        lines += ["cluster-replica-validity-factor 0", "cluster-allow-replica-migration no"]
        self.nodes = [Node(directory, *lines, f"cluster-port {port}") for port in self.bus_ports]
        self.url = "redis+cluster://" + ",".join(f"127.0.0.1:{n.port}" for n in self.nodes[:3])

    def start(self):
        for number, node in enumerate(self.nodes):
            node.start()
            _cluster(node, "SET-CONFIG-EPOCH", number + 1)
        for node, slots in zip(
            self.nodes, [(0, 5460), (5461, 10922), (10923, 16383)], strict=False
        ):
            _cluster(node, "ADDSLOTSRANGE", *slots)
        for node in self.nodes:
            for other, bus_port in zip(self.nodes, self.bus_ports, strict=True):
                _cluster(node, "MEET", "127.0.0.1", other.port, bus_port)
        for primary, replica in zip(self.nodes[:3], self.nodes[3:], strict=True):
            identity = _cluster(primary, "MYID")
            eventually(lambda: identity in _cluster(replica, "NODES"))  # noqa: B023
            _cluster(replica, "REPLICATE", identity)
        eventually(self.whole, seconds=60)

    def primary_of(self, name):
        informant = next(node for node in self.nodes if node.alive)
        slot = _cluster(informant, "KEYSLOT", f"{{{name}}}")
        port = next(s[2][1] for s in _cluster(informant, "SLOTS") if s[0] <= slot <= s[1])
        return next(node for node in self.nodes if node.port == port)

    def hand_over(self, name):
        """Begin a planned failover."""
        port = self.primary_of(name).port
        heir = next(node for node in self.nodes if node.replication().get("master_port") == port)
        _cluster(heir, "FAILOVER")

    @contextlib.contextmanager
    def moving(self, name):
        """A model's slot is on its way to another shard, and arrives at the end."""
        source = self.primary_of(name)
        target = next(node for node in self.nodes[:3] if node is not source)
        slot, identity = _cluster(source, "KEYSLOT", f"{{{name}}}"), _cluster(target, "MYID")
        _cluster(target, "SETSLOT", slot, "IMPORTING", _cluster(source, "MYID"))
        _cluster(source, "SETSLOT", slot, "MIGRATING", identity)
        yield
        while keys := _cluster(source, "GETKEYSINSLOT", slot, 100):
            source.redis.migrate("127.0.0.1", target.port, keys, 0, 10_000)
        for node in (target, source):
            _cluster(node, "SETSLOT", slot, "NODE", identity)

    def whole(self):
        for node in self.nodes:
            members = _cluster(node, "NODES")
            known = members.count(b"slave") == 3 and b"fail" not in members
            if not known or b"cluster_state:ok" not in _cluster(node, "INFO"):
                return False
        return sum(node.online_replicas() for node in self.nodes) == 3


def _cluster(node, *arguments):
    return node.redis.execute_command("CLUSTER", *arguments)
