"""A real server under load: what it was sent, whether it learned all that, and what it spent."""

import contextlib
import itertools
import math
from collections import Counter

import msgspec
import psutil

from benchmarks.harness.checks import require, require_learned
from benchmarks.harness.load import Run, flat_out
from benchmarks.harness.wire import PATIENCE_SECONDS, post
from tests.support.stores import private_redis
from tests.support.waiting import eventually

MB = 1e6
_numbers = itertools.count()


class Service:
    """`others` are more replicas on the same Redis; what they spend counts too."""

    def __init__(self, server, others=()):
        self.server, self.port, self.http = server, server.port, server.http
        self.redis = private_redis(server)
        self.sent = Counter()
        self._processes = [psutil.Process(one.process.pid) for one in (server, *others)]
        self._redis_process = psutil.Process(self.redis.info("server")["process_id"])
        settings = self.redis.config_get("append*")
        durable = (settings["appendonly"], settings["appendfsync"]) == ("yes", "always")
        require(durable, "the store does not run with appendfsync always")

    def create(self, **settings):
        name = f"m{next(_numbers)}"
        self.http.put(f"/v1/models/{name}", json=settings).raise_for_status()
        return name

    def state(self, model):
        return self.http.get(f"/v1/models/{model}").raise_for_status().json()

    def delete(self, *models):
        for model in models:
            self.http.delete(f"/v1/models/{model}").raise_for_status()

    @contextlib.contextmanager
    def models(self, count=1, **settings):
        """New models, deleted afterwards so that their checkpoints fall into no other run."""
        models = [self.create(**settings) for _ in range(count)]
        yield models
        self.delete(*models)

    def measure(self, load):
        """Call `load`, which gives a Run, and add what the server and Redis spent meanwhile."""
        self.settle()
        before = self.spent()
        run = load()
        spent = (now - then for now, then in zip(self.spent(), before, strict=True))
        run.server_cpu_seconds, run.redis_cpu_seconds, run.redis_bytes = spent
        return run

    def learn(self, load, features):
        """Like `measure`, but the clock runs until all is learned, and that is checked.

        The end is marked by one more sample for each model, with these features and ?wait=true.
        """

        def to_the_end():
            run = load()
            last = self._mark(run.taken, features)
            seconds = last.started + last.seconds - run.started
            return Run(run.taken + last.taken, run.started, seconds, run.generator_cpu_seconds)

        run = self.measure(to_the_end)
        self.sent += run.taken
        for model in run.taken:
            require_learned(self.state(model), self.sent[model])
        return run

    def _mark(self, models, features):
        body = msgspec.json.encode({"features": features, "label": 1})
        route = f"samples?wait=true&timeout={PATIENCE_SECONDS - 10}"
        marks = [post(model, route, body, 1) for model in models]
        return flat_out(self.port, marks, min(len(marks), 64))

    def ingest(self, workload, models, *, seconds=math.inf, samples=None):
        """Send a workload flat out, for some seconds or for at least some samples."""
        # A model's first two samples settle its types, which is no part of a steady load.
        if unused := [model for model in dict.fromkeys(models) if not self.sent[model]]:
            for _ in range(2):
                self.sent += self._mark(unused, workload.features).taken
        count = None if samples is None else math.ceil(samples / workload.rows)
        requests = itertools.islice(itertools.cycle(workload.requests(*models)), count)
        return self.learn(
            lambda: flat_out(self.port, requests, workload.connections, seconds), workload.features
        )

    def ingest_anew(self, workload, *, seconds=math.inf, samples=None, count=1, **settings):
        with self.models(count, **settings) as models:
            return self.ingest(workload, models, seconds=seconds, samples=samples)

    def warm(self, workload, **settings):
        """The first large bodies load a scanner, or Arrow, which is no part of a steady load."""
        self.ingest_anew(workload, samples=1, **settings)

    def predict(self, workload, model, seconds):
        requests = itertools.cycle(workload.requests(model, route="predict"))
        return self.measure(lambda: flat_out(self.port, requests, workload.connections, seconds))

    def settle(self):
        """Wait for a rewrite of the log that an earlier run set off."""
        eventually(
            lambda: not self.redis.info("persistence")["aof_rewrite_in_progress"], PATIENCE_SECONDS
        )

    def spent(self):
        """CPU seconds of the server and of Redis (with its rewrites), and bytes sent to Redis."""
        info = self.redis.info()
        kinds = ("sys", "user", "sys_children", "user_children")
        redis_seconds = sum(info[f"used_cpu_{kind}"] for kind in kinds)
        server_seconds = sum(sum(one.cpu_times()[:2]) for one in self._processes)
        return server_seconds, redis_seconds, info["total_net_input_bytes"]

    def memory_mb(self):
        return sum(one.memory_info().rss for one in self._processes) / MB

    def redis_memory_mb(self):
        return self._redis_process.memory_info().rss / MB

    def directory_mb(self):
        size = 0
        for path in self.server.data_dir.rglob("*"):
            with contextlib.suppress(FileNotFoundError):  # A rewrite has just replaced it.
                size += path.stat().st_size
        return size / MB
