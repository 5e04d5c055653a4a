"""Vowpal Wabbit, reading a file with its own parser thread: no Python runs for a sample."""

import time

import vowpalwabbit

from benchmarks.harness.checks import require_count

# Features are numbered, so nothing is hashed and a table that fits the CPU's cache holds them all.
_FLAGS = ["--bit_precision=8"]


class Files:
    """Some samples, `repeats` times over, as text and as a cache. Rates are by the wall clock."""

    def __init__(self, directory, values, labels, repeats):
        self._text, self._cache = directory / "samples.vw", directory / "samples.cache"
        self._rows = len(values) * repeats
        line = "%d | " + " ".join(f"{column}:%.6f" for column in range(values.shape[1])) + "\n"
        pairs = zip(values.tolist(), labels.tolist(), strict=True)
        self._text.write_text("".join(line % (2 * y - 1, *x) for x, y in pairs) * repeats)
        self.from_text(f"--cache_file={self._cache}")

    def from_text(self, *flags):
        return self._rate(f"--data={self._text}", *flags)

    def from_cache(self, *flags):
        return self._rate(f"--cache_file={self._cache}", *flags)

    def _rate(self, *flags):
        return rate(self._rows, *_FLAGS, *flags)


def rate(rows, *flags):
    """Of one pass over a file of so many rows."""
    started = time.perf_counter()
    with vowpalwabbit.Workspace(arg_list=["--quiet", *flags]) as workspace:
        if not workspace.parser_ran:  # With --data, making the workspace runs it.
            started = time.perf_counter()
            workspace.run_parser()
        seconds = time.perf_counter() - started
        require_count("Vowpal Wabbit", workspace.get_weighted_examples(), rows)
    return rows / seconds


class Scorer:
    """Its defaults, with the logistic loss, one event of numbers and words at a time."""

    def __init__(self):
        self._workspace = vowpalwabbit.Workspace(arg_list=["--quiet", "--loss_function=logistic"])

    def learn(self, event, label, words=()):
        self._workspace.learn(f"{2 * label - 1} {self._line(event, words)}")

    def score(self, event, words=()):
        return self._workspace.predict(self._line(event, words))

    def _line(self, event, words):
        return "| " + " ".join([*(f"{name}:{value}" for name, value in event.items()), *words])
