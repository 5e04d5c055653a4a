"""What a benchmark gives: figures against their targets, and the costs behind the sizing guide."""

import math
from statistics import median

from msgspec import Struct


class Target(Struct, frozen=True):
    bound: float
    at_least: bool

    def met_by(self, value):
        return value >= self.bound if self.at_least else value <= self.bound


def at_least(bound):
    return Target(bound, True)


def at_most(bound):
    return Target(bound, False)


class Figure(Struct, kw_only=True, tag=True):
    what: str
    unit: str
    value: float
    runs: list[float]
    against: str | None = None
    other: float | None = None
    other_runs: list[float] = []
    ratio: float | None = None
    target: Target | None = None
    """For the ratio if there is one, else for the value."""
    met: bool | None = None
    note: str = ""


def figure(what, unit, runs, against=None, other_runs=(), *, target=None, note=""):
    """The median of some runs, and its ratio to the median of others."""
    found = Figure(what=what, unit=unit, value=median(runs), runs=runs, target=target, note=note)
    if against is not None:
        found.against, found.other, found.other_runs = against, median(other_runs), other_runs
        found.ratio = found.value / found.other
    if target is not None:
        found.met = target.met_by(found.value if against is None else found.ratio)
    return found


class Cost(Struct, kw_only=True, tag=True):
    """What one sample takes: the CPU time of a replica and of its Redis, and bytes between them."""

    what: str
    per_second: float
    server_us: float
    redis_us: float
    redis_bytes: float


def cost(what, runs):
    return Cost(
        what=what,
        per_second=median(run.rate for run in runs),
        server_us=median(1e6 * run.server_cpu_seconds / run.samples for run in runs),
        redis_us=median(1e6 * run.redis_cpu_seconds / run.samples for run in runs),
        redis_bytes=median(run.redis_bytes / run.samples for run in runs),
    )


def rates(runs):
    return [run.rate for run in runs]


def percentile(values, percent):
    """By nearest rank, so it is always a value that was seen."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


class Result(Struct, kw_only=True):
    """All that one benchmark found."""

    name: str
    about: str = ""
    quick: bool
    busy_cores: float
    """What other programs were using just before it began."""
    seconds: float = 0
    rows: list[Figure | Cost] = []
    failure: str | None = None


class Report(Struct):
    machine: str
    versions: dict[str, str]
    results: list[Result]
