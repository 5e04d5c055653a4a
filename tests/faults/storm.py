"""A seeded fault run: producers retry through a storm, and the models must come out unharmed.

    python -m tests.faults.storm [single|sentinel|cluster] [--samples N] [--faults N] [--seed N]

Each model has one producer with one request in flight. One model is large enough to be saved in
pieces, and one is paused and resumed as it goes. Each final state is compared with that of the
same samples learned in this process, and a subscriber on each replica notes every version it sees.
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
import msgspec

from dogvane.model.model import Model, warm_up
from dogvane.model.validation import parse_settings
from dogvane.samples.building import batch_of_arrays
from dogvane.samples.limits import Limits
from dogvane.settings import Patch
from tests.support.api import PAPER, Remote, Subscription, block_of, essence, gaussians, owned
from tests.support.proxy import LossyProxy
from tests.support.servers import Server
from tests.support.stores import Cluster, Node, Sentinels, set_leases_ahead
from tests.support.waiting import eventually

MODELS = {
    "auto": {},
    "paper": PAPER,
    "paused": {"rule": "standard"},
    "large": {"window": 1_000_000},
}
_LEASE_SECONDS = 2.5
_PATIENCE_SECONDS = 90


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
        self.kind, self.faults, self.seed = kind, faults, seed
        self.store = STORES[kind](directory)
        flags = ["--redis-url", self.store.url, "--checkpoint-seconds", 0.7]
        flags += ["--lease-seconds", _LEASE_SECONDS, "--min-replicas", int(kind != "single")]
        self.servers = [Server(directory / f"replica{number}", *flags) for number in range(2)]
        self.data = {
            name: gaussians(samples // len(MODELS), 12 if name == "large" else 2, [seed, number])
            for number, name in enumerate(MODELS)
        }
        self.history = {name: [] for name in MODELS}
        """The blocks and the patches of each model, in the order in which it must take them."""
        self.done = Counter()
        self.retries = 0
        self.takeover_seconds = []
        self.seen = {(server, name): [] for server in self.servers for name in MODELS}
        self._over = threading.Event()

    def run(self):
        for settings in MODELS.values():
            warm_up(settings.get("rule", "auto"))
        with contextlib.ExitStack() as stack:
            stack.callback(self.store.close)
            self.store.start()
            for server in self.servers:
                stack.callback(server.start(wait=False).kill)
            for server in self.servers:
                server.await_ready()
            for name, settings in MODELS.items():
                Remote(self.servers[0], name).create(**settings)
            self.history["large"].append(ballast := gaussians(30_000, 12, self.seed))
            Remote(self.servers[0], "large").learn_at_last(block_of(*ballast), key="ballast")
            pool = stack.enter_context(ThreadPoolExecutor(len(MODELS) + len(self.seen)))
            stack.callback(lambda: [server.kill() for server in self.servers])
            stack.callback(self._over.set)
            watchers = [pool.submit(self._watch, *key) for key in self.seen]
            producers = [pool.submit(self._produce, name) for name in MODELS]
            self._rage()
            for producer in producers:
                producer.result()
            self._check()
            assert not any(watcher.done() for watcher in watchers)
        return self

    def _produce(self, name):
        """Sends its samples evenly over the faults, so that each fault meets some in flight."""
        rng, (values, labels) = random.Random(f"{self.seed} {name}"), self.data[name]
        start, share, kept = 0, len(labels) / (self.faults + 1), None
        history = self.history[name]

        def toggle():
            nonlocal kept
            patch = Patch(paused=kept is None)
            self._send(name, "PATCH", "", msgspec.json.encode(patch), f"at-{start}", rng)
            history.extend([patch, *(kept or ())])
            kept = [] if patch.paused else None

        while start < len(labels) and not self._over.is_set():
            if name == "paused" and rng.random() < 0.1:
                toggle()
            faults = self.done.total()
            ahead = start / share - faults if faults < self.faults else 0
            size = rng.choice([1, 7, 200, 600]) if ahead < 0.8 else 1
            time.sleep(0.02 * (ahead > 0.3))
            block = values[start : start + size], labels[start : start + size]
            self._send(name, "POST", "/samples", block_of(*block), f"from-{start}", rng)
            (history if kept is None else kept).append(block)
            start += size
        if kept is not None:
            toggle()

    def _send(self, name, method, route, body, key, rng):
        kind = "json" if method == "PATCH" else "msgpack"
        headers = {"Content-Type": f"application/{kind}", "Idempotency-Key": key}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._over.is_set():
            assert time.monotonic() < deadline, f"{name} took no samples for too long"
            with contextlib.suppress(httpx.TransportError):
                path, http = f"/v1/models/{name}{route}", rng.choice(self.servers).http
                response = http.request(method, path, content=body, headers=headers, timeout=1)
                assert response.status_code in (200, 202, 503), response.text
                # Now and then the reply is lost on its last leg too.
                if response.status_code != 503 and rng.random() > 0.02:
                    return
            self.retries += 1
            time.sleep(0.02)

    def _watch(self, server, name):
        while not self._over.is_set():
            with contextlib.suppress(httpx.TransportError), Subscription(server, name) as events:
                self.seen[server, name].append(events)
                events.thread.join()
            time.sleep(0.05)

    def _rage(self):
        rng = random.Random(self.seed)
        faults = [self._kill_owner, self._kill_redis, self._pause_owner]
        if self.kind == "single":
            faults += [self._drop_reply, self._cut_checkpoint, self._fill_disk, self._step_clock]
        else:
            faults += [self._plan_failover]
        faults += [self._fill_memory]
        plan = [faults[number % len(faults)] for number in range(self.faults)]
        rng.shuffle(plan)
        for fault in plan:
            time.sleep(rng.uniform(0, 0.3))
            fault(rng.choice(list(MODELS)), rng)
            self.done[fault.__name__.strip("_").replace("_", " ")] += 1

    def _owner_and_other(self, name):
        owner = eventually(lambda: next((s for s in self.servers if name in owned(s)), None))
        return owner, next(server for server in self.servers if server is not owner)

    def _kill_owner(self, name, _rng, then=lambda: None):
        owner, other = self._owner_and_other(name)
        owner.kill()
        killed_at = time.monotonic()
        then()
        eventually(lambda: owned(other) == MODELS.keys(), interval=0.1)
        self.takeover_seconds.append(time.monotonic() - killed_at)
        owner.start()

    def _pause_owner(self, name, _rng):
        owner, other = self._owner_and_other(name)
        owner.pause()
        eventually(lambda: name in owned(other), interval=0.1)
        owner.resume()

    def _kill_redis(self, name, _rng):
        primary = self.store.primary_of(name)
        primary.kill()
        if self.kind != "single":
            eventually(lambda: self.store.primary_of(name) is not primary, _PATIENCE_SECONDS)
        primary.start()
        eventually(self.store.whole, _PATIENCE_SECONDS, interval=0.1)

    def _plan_failover(self, name, _rng):
        primary = self.store.primary_of(name)
        self.store.hand_over(name)
        eventually(lambda: primary.replication().get("role") == "slave", _PATIENCE_SECONDS)
        eventually(self.store.whole, _PATIENCE_SECONDS, interval=0.1)

    def _fill_memory(self, name, _rng):
        store = self.store.primary_of(name).redis
        store.config_resetstat()
        store.config_set("maxmemory", 1)
        eventually(lambda: "errorstat_OOM" in store.info("errorstats"), _PATIENCE_SECONDS)
        store.config_set("maxmemory", 0)

    def _fill_disk(self, name, rng):
        """Redis writes part of a command, and then can write no more."""
        node = self.store.primary_of(name)
        size = max(log.stat().st_size for log in node.directory.glob("appendonlydir/*.incr.aof"))
        room = size + rng.randrange(5000)
        resource.prlimit(node.process.pid, resource.RLIMIT_CORE, (0, 0))
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (room, room))
        node.process.wait(_PATIENCE_SECONDS)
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
        assert self.store.proxy.dropped.wait(_PATIENCE_SECONDS)

    def _check(self):
        for name, settings in MODELS.items():
            unbroken = Model(parse_settings(settings, Limits()))
            for step in self.history[name]:
                if isinstance(step, Patch):
                    unbroken.patch(step)
                else:
                    unbroken.learn(batch_of_arrays(*step))
            expected = msgspec.to_builtins(unbroken.report())
            for server in self.servers:
                self._check_subscriber(self.seen[server, name], expected)
            assert essence(Remote(self.servers[0], name).get()) == expected
        assert not [server.log for server in self.servers if "Traceback" in server.log]

    def _check_subscriber(self, subscriptions, expected):
        def states():
            return [state for events in subscriptions for state in events.of("state")]

        eventually(lambda: any(state["version"] >= expected["version"] for state in states()))
        versions = [state["version"] for state in states()]
        assert versions == sorted(versions), "a subscriber saw the version fall"
        assert len({state["generation"] for state in states()}) == 1
        assert essence(states()[-1]) == expected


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
            f" {storm.retries} retries; no version fell in {states} events;"
            f" a killed owner was replaced in {max(storm.takeover_seconds):.1f} s at most",
            flush=True,
        )


if __name__ == "__main__":
    main()
