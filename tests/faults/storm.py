"""A seeded fault run: producers retry through a storm, and the models must come out unharmed.

    python -m tests.faults.storm [single|sentinel|cluster] [--samples N] [--faults N] [--seed N]

Each final state is compared with that of the same samples learned in this process, and a subscriber
on each replica notes every version it sees. See case_producer.py for the model that refits.
"""

import argparse
import contextlib
import random
import resource
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx

from dogvane.history import memory
from dogvane.model.model import warm_up
from dogvane.store import torn_log
from tests.faults.case_producer import Correcting
from tests.faults.observed import Observer
from tests.faults.producers import PATIENCE_SECONDS, Labelling, Large, Pausing, Producer
from tests.support.api import Remote, Subscription, owned
from tests.support.proxy import LossyProxy
from tests.support.stores import Cluster, Node, Sentinels, set_leases_ahead
from tests.support.waiting import eventually

_LEASE_SECONDS = 2.5


class Single:
    """One Redis, reached through a relay that can lose replies."""

    def __init__(self, directory):
        self.node = Node(directory)
        self.proxy = LossyProxy(self.node.port)
        self.url = f"redis://127.0.0.1:{self.proxy.port}"

    def start(self):
        self.node.start()

    def primary_of(self, _name):
        return self.node

    def whole(self):
        return self.node.answers()

    def close(self):
        self.proxy.close()
        self.node.kill()


STORES = {"single": Single, "sentinel": partial(Sentinels, password="secret"), "cluster": Cluster}


class Storm:
    def __init__(self, kind, directory, samples, faults, seed):
        self.kind, self.samples, self.faults, self.seed = kind, samples, faults, seed
        self.store = STORES[kind](directory)
        flags = ["--redis-url", self.store.url, "--checkpoint-seconds", 0.7]
        flags += ["--lease-seconds", _LEASE_SECONDS]
        self.observer = Observer(directory)
        self.servers = [self.observer.server(f"replica{number}", *flags) for number in range(2)]
        self.correcting = Correcting(self)
        self.producers = [Producer(self, "auto"), Large(self), Pausing(self), Labelling(self)]
        self.producers.append(self.correcting)
        self.names = [producer.name for producer in self.producers]
        self.done = Counter()
        self.takeover_seconds = []
        self.seen = {(server, name): [] for server in self.servers for name in self.names}
        self.over = threading.Event()

    @property
    def retries(self):
        return sum(producer.retries for producer in self.producers)

    def run(self):
        for producer in self.producers:
            warm_up(producer.settings.get("rule", "auto"))
        memory.warm_up()
        with contextlib.ExitStack() as stack:
            stack.callback(self.store.close)
            self.store.start()
            for server in self.servers:
                stack.callback(server.start(wait=False).kill)
            for server in self.servers:
                server.await_ready()
            for producer in self.producers:
                Remote(self.servers[0], producer.name).create(**producer.settings)
            pool = stack.enter_context(ThreadPoolExecutor(len(self.names) + len(self.seen)))
            stack.callback(lambda: [server.kill() for server in self.servers])
            stack.callback(self.over.set)
            watchers = [pool.submit(self._watch, *key) for key in self.seen]
            share = self.samples // len(self.producers)
            producing = [pool.submit(producer.run, share) for producer in self.producers]
            self._rage()
            for one in producing:
                one.result()
            self._check()
            assert not any(watcher.done() for watcher in watchers)
        return self

    def _watch(self, server, name):
        while not self.over.is_set():
            with contextlib.suppress(httpx.TransportError), Subscription(server, name) as events:
                self.seen[server, name].append(events)
                events.thread.join()
            time.sleep(0.05)

    def _rage(self):
        rng = random.Random(self.seed)
        faults = [self._kill_in_refit, self._kill_redis, self._pause_owner]
        if self.kind == "single":
            faults += [self._drop_reply, self._cut_checkpoint, self._fill_disk]
            faults += [self._tear_log, self._step_clock]
        else:
            faults += [self._plan_failover]
        faults += [self._fill_memory, self._kill_owner]
        plan = [faults[number % len(faults)] for number in range(self.faults)]
        rng.shuffle(plan)
        for fault in plan:
            time.sleep(rng.uniform(0, 0.3))
            fault(rng.choice(self.names), rng)
            self.done[fault.__name__.strip("_").replace("_", " ")] += 1

    def _owner_and_other(self, name):
        owner = eventually(lambda: next((s for s in self.servers if name in owned(s)), None))
        return owner, next(server for server in self.servers if server is not owner)

    def _kill_owner(self, name, _rng, then=lambda: None):
        owner, other = self._owner_and_other(name)
        owner.kill()
        killed_at = time.monotonic()
        then()
        eventually(lambda: owned(other) == set(self.names), interval=0.1)
        self.takeover_seconds.append(time.monotonic() - killed_at)
        owner.start()

    def _kill_in_refit(self, _name, rng):
        """The owner dies before or after a checkpoint has the refit's start. Another ends it."""
        name, key = self.correcting.name, f"fault-{self.done.total()}"
        self.observer.hold_refits()
        self.correcting.refit(key, wait=False)
        eventually(
            lambda: self.observer.is_held_in_refit(self._owner_and_other(name)[0]),
            PATIENCE_SECONDS,
            interval=0.1,
        )
        time.sleep(rng.choice([0, 1]))
        self._kill_owner(name, None, then=self.observer.release_refits)
        self.correcting.refit(key, wait=True)

    def _pause_owner(self, name, _rng):
        owner, other = self._owner_and_other(name)
        owner.pause()
        eventually(lambda: name in owned(other), interval=0.1)
        owner.resume()

    def _kill_redis(self, name, _rng):
        primary = self.store.primary_of(name)
        primary.kill()
        if self.kind != "single":
            eventually(lambda: self.store.primary_of(name) is not primary, PATIENCE_SECONDS)
        _restart(primary)
        eventually(self.store.whole, PATIENCE_SECONDS, interval=0.1)

    def _plan_failover(self, name, _rng):
        primary = self.store.primary_of(name)
        self.store.hand_over(name)
        eventually(lambda: primary.replication().get("role") == "slave", PATIENCE_SECONDS)
        eventually(self.store.whole, PATIENCE_SECONDS, interval=0.1)

    def _fill_memory(self, name, _rng):
        store = self.store.primary_of(name).redis
        store.config_resetstat()
        store.config_set("maxmemory", 1)
        eventually(lambda: "errorstat_OOM" in store.info("errorstats"), PATIENCE_SECONDS)
        store.config_set("maxmemory", 0)

    def _fill_disk(self, name, rng):
        """Redis writes part of a command, and then can write no more."""
        node = self.store.primary_of(name)
        room = _log_of(node).stat().st_size + rng.randrange(5000)
        resource.prlimit(node.process.pid, resource.RLIMIT_CORE, (0, 0))
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (room, room))
        node.process.wait(PATIENCE_SECONDS)
        _restart(node)

    def _tear_log(self, name, _rng):
        """As a power cut leaves it, mended as the private Valkey's would be."""
        node = self.store.primary_of(name)
        node.kill()
        with open(_log_of(node), "ab") as log:
            log.write(bytes(4096) + b"stray")
        assert torn_log.mend(node.directory)
        node.start()

    def _step_clock(self, name, _rng):
        """The owner dies while Redis's clock is an hour ahead, which is then set right."""
        self._kill_owner(name, None, then=partial(set_leases_ahead, self.store.node.redis, 3600))

    def _cut_checkpoint(self, _name, _rng):
        """The connection breaks while a large checkpoint is on its way."""
        self._drop_reply_to(b"{large}:pieces:")

    def _drop_reply(self, _name, rng):
        self._drop_reply_to(rng.choice([b'"digest"', b'"serial"', b'"most_entries"']))

    def _drop_reply_to(self, marker):
        self.store.proxy.drop_reply_to(marker)
        assert self.store.proxy.dropped.wait(PATIENCE_SECONDS)

    def _check(self):
        for producer in self.producers:
            expected = producer.expected()
            for server in self.servers:
                last = self._last_seen(self.seen[server, producer.name], expected["version"])
                _require_equal(producer, last, expected)
            state = Remote(self.servers[0], producer.name).get()
            _require_equal(producer, state, expected)
            assert state["backlog"] == state["pending"] == state["held"] == 0
        assert not [server.log for server in self.servers if "Traceback" in server.log]

    def _last_seen(self, subscriptions, version):
        def states():
            return [state for events in subscriptions for state in events.of("state")]

        eventually(lambda: any(state["version"] >= version for state in states()))
        versions = [state["version"] for state in states()]
        assert versions == sorted(versions), "a subscriber saw the version fall"
        assert len({state["generation"] for state in states()}) == 1
        return states()[-1]


def _require_equal(producer, state, expected):
    found = producer.compared(state)
    differing = [key for key in found | expected if found.get(key) != expected.get(key)]
    assert not differing, (producer.name, {k: (found.get(k), expected.get(k)) for k in differing})


def _restart(node):
    """As the private Valkey is: a write that was cut short is taken out of its log first."""
    torn_log.mend(node.directory)
    node.start()


def _log_of(node):
    logs = node.directory.glob("appendonlydir/*.incr.aof")
    return max(logs, key=lambda log: (len(log.name), log.name))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kinds", nargs="*", metavar="|".join(STORES))
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for kind in options.kinds or STORES:
        with tempfile.TemporaryDirectory() as directory:
            storm = Storm(
                kind, Path(directory), options.samples, options.faults, options.seed
            ).run()
        states = sum(len(one.events) for some in storm.seen.values() for one in some)
        print(
            f"{kind}: {options.samples:,} samples equal an unbroken run, after {dict(storm.done)};"
            f" cases are as they were told, with {dict(storm.correcting.sent)};"
            f" {storm.retries} retries; no version fell in {states} events;"
            f" a killed owner was replaced in {max(storm.takeover_seconds):.1f} s at most",
            flush=True,
        )


if __name__ == "__main__":
    main()
