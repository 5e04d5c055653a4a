"""A seeded fault run: producers retry through a storm, and the models must come out unharmed.

    python -m tests.faults.storm [single|sentinel|cluster] [--samples N] [--faults N] [--seed N]

Each model has one producer with one request in flight. Its final state is compared with that of the
same samples learned in this process, and a subscriber on each replica notes every version it sees.
"""

import argparse
import contextlib
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import msgspec

from dogvane.model.model import Model
from dogvane.model.validation import parse_settings
from dogvane.samples.building import batch_of_arrays
from dogvane.samples.limits import Limits
from tests.support.api import PAPER, Remote, Subscription, block_of, essence, gaussians, owned
from tests.support.proxy import LossyProxy
from tests.support.servers import Server
from tests.support.stores import Cluster, Node, Sentinels
from tests.support.waiting import eventually

MODELS = {"auto": {}, "paper": PAPER, "standard": {"rule": "standard"}, "wide": {"window": 50}}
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
            name: gaussians(samples // len(MODELS), 12 if name == "wide" else 2, [seed, number])
            for number, name in enumerate(MODELS)
        }
        self.done = Counter()
        self.retries = 0
        self.takeover_seconds = []
        self.seen = {(server, name): [] for server in self.servers for name in MODELS}
        self._over = threading.Event()

    def run(self):
        with contextlib.ExitStack() as stack:
            stack.callback(self.store.close)
            self.store.start()
            for server in self.servers:
                stack.callback(server.start(wait=False).kill)
            for server in self.servers:
                server.await_ready()
            for name, settings in MODELS.items():
                Remote(self.servers[0], name).create(**settings)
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
        start, share = 0, len(labels) / (self.faults + 1)
        while start < len(labels) and not self._over.is_set():
            faults = self.done.total()
            ahead = start / share - faults if faults < self.faults else 0
            size = rng.choice([1, 7, 200, 600]) if ahead < 0.8 else 1
            time.sleep(0.02 * (ahead > 0.3))
            body = block_of(values[start : start + size], labels[start : start + size])
            self._send(name, body, f"from-{start}", rng)
            start += size

    def _send(self, name, body, key, rng):
        headers = {"Content-Type": "application/msgpack", "Idempotency-Key": key}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._over.is_set():
            assert time.monotonic() < deadline, f"{name} took no samples for too long"
            with contextlib.suppress(httpx.TransportError):
                path, http = f"/v1/models/{name}/samples", rng.choice(self.servers).http
                response = http.post(path, content=body, headers=headers, timeout=1)
                assert response.status_code in (202, 503), response.text
                # Now and then the reply is lost on its last leg too.
                if response.status_code == 202 and rng.random() > 0.02:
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
        faults += [self._drop_reply] * (2 if self.kind == "single" else 0)
        plan = [faults[number % len(faults)] for number in range(self.faults)]
        rng.shuffle(plan)
        for fault in plan:
            time.sleep(rng.uniform(0, 0.3))
            fault(rng.choice(list(MODELS)), rng)
            self.done[fault.__name__.strip("_").replace("_", " ")] += 1

    def _owner_and_other(self, name):
        owner = eventually(lambda: next((s for s in self.servers if name in owned(s)), None))
        return owner, next(server for server in self.servers if server is not owner)

    def _kill_owner(self, name, _rng):
        owner, other = self._owner_and_other(name)
        owner.kill()
        killed_at = time.monotonic()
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

    def _drop_reply(self, _name, rng):
        self.store.proxy.drop_reply_to(rng.choice([b'"digest"', b'"serial"', b'"most_entries"']))
        assert self.store.proxy.dropped.wait(_PATIENCE_SECONDS)

    def _check(self):
        for name, settings in MODELS.items():
            unbroken = Model(parse_settings(settings, Limits()))
            unbroken.learn(batch_of_arrays(*self.data[name]))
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
