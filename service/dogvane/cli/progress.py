"""A progress bar on stderr. Off a terminal, a slow job logs a line now and then instead."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

LOG_EVERY_SECONDS = 10


@contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how much is done, and of how much."""
    if not sys.stderr.isatty():
        yield _logger(doing)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _logger(doing: str) -> Callable[[int, int], None]:
    logged = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal logged
        if time.monotonic() - logged >= LOG_EVERY_SECONDS:
            logged = time.monotonic()
            click.echo(f"{doing}: {done / max(total, 1):.0%}", err=True)

    return log
