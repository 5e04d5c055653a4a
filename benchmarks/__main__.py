"""Measure dogvane beside its peers. docs/background/performance.md gives the methods."""

import contextlib
import importlib
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

# As in the server. It must be set before NumPy loads, or idle BLAS threads spin on the other cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import click
import msgspec

from benchmarks.harness import machine, tables
from benchmarks.harness.bench import Bench, py_spy, say
from benchmarks.harness.checks import Unsound
from benchmarks.harness.figures import Report, Result

NAMES = [
    "payments",
    "kernels",
    "text",
    "blocks",
    "vowpal",
    "singles",
    "live",
    "events",
    "predict",
    "feed",
    "scaling",
    "sizes",
    "startup",
    "subscribers",
    "vocabulary",
    "crowd",
    "soak",
    "formats",
    "models",
    "xadd",
    "labels",
    "entities",
    "forest",
    "late",
    "refits",
    "watching",
]
"""Each is a module here, whose `run(bench)` yields figures and costs."""

_DOCS = Path(__file__).parents[1] / "docs"
_PEERS = ("river", "sklearn", "vowpalwabbit")
_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command(epilog=f"NAMES: {', '.join(NAMES)}. Without any, all of them run.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES), metavar="[NAMES]...")
@click.option("--quick", is_flag=True, help="One short round on less data: rough figures.")
@click.option("--rounds", type=click.IntRange(1), help="How often each side is timed.")
@click.option("--json", "json_path", type=_FILE, help="Write the report here too, with every run.")
@click.option("--update-docs", is_flag=True, help="Rewrite the marked tables under docs/.")
@click.option(
    "--reuse",
    multiple=True,
    type=click.File("rb"),
    help="Take the results in this JSON report, and run only the NAMES given. May be repeated.",
)
@click.option(
    "--profile",
    "profiles",
    type=click.Path(file_okay=False, path_type=Path),
    help="Record each server with py-spy, as folded stacks in this directory.",
)
@click.option("--serve-flag", "serve_flags", multiple=True, help="A flag for `dogvane serve`.")
@click.option(
    "--dir",
    "parent",
    type=click.Path(exists=True, file_okay=False, writable=True, path_type=Path),
    default=tempfile.gettempdir(),
    help="Make the scratch directory here: on the disk whose fsync is to be measured.",
)
def main(names, json_path, update_docs, reuse, parent, **options):
    """Run benchmarks. A missed target is reported; the status is 1 only if a check fails."""
    results = {one.name: one for file in reuse for one in _read(file).results}
    names = list(dict.fromkeys(names if names or reuse else NAMES))
    if json_path and not json_path.parent.is_dir():
        raise click.UsageError(f"--json: there is no directory {json_path.parent}")
    if options["profiles"] and not py_spy():
        raise click.UsageError("--profile needs py-spy: pip install '.[bench]'")
    if machine.file_system(parent) == "tmpfs":
        say(f"{parent} is in memory, where fsync is free; give --dir for figures that count")
    modules = {name: _module(name) for name in names}
    _prepare_process()
    made_on = machine.described(parent), machine.versions()

    def saved():
        report = Report(*made_on, [results[name] for name in NAMES if name in results])
        if json_path:
            json_path.write_bytes(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
        return report

    for name, module in modules.items():
        results[name] = _run(name, module, parent, options)
        saved()  # A run that is stopped keeps what it has found.
    tables.show(report := saved())
    if update_docs:
        _update_docs(report)
    if failures := [f"{one.name}: {one.failure}" for one in report.results if one.failure]:
        raise click.ClickException("\n".join(failures))


def _update_docs(report):
    """A page is rewritten whole or not at all, so that all its figures are of one machine."""
    sound = {one.name for one in report.results if not one.failure}
    for path in sorted(_DOCS.rglob("*.md")):
        names = tables.names_in(page := path.read_text("utf-8"))
        if absent := [name for name in names if name not in sound]:
            say(f"{path.name} stays as it is: it needs results of {' '.join(absent)}")
        elif names:
            path.write_text(tables.updated(page, report), "utf-8")
            say(f"{path.name} is rewritten")


def _read(file):
    try:
        return msgspec.json.decode(file.read(), type=Report)
    except msgspec.DecodeError as error:
        raise click.UsageError(f"{file.name} is not a report from --json: {error}") from None


def _module(name):
    try:
        return importlib.import_module(f"benchmarks.{name}")
    except ModuleNotFoundError as error:
        if error.name not in _PEERS:
            raise
        raise click.ClickException(f"{name} needs {error.name}: pip install '.[bench]'") from None


def _prepare_process():
    # As an exception, it stops the servers and removes their files on its way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with contextlib.suppress(ValueError, OSError):  # A thousand subscribers need as many files.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))


def _run(name, module, parent, options):
    about = module.__doc__.splitlines()[0].removesuffix(".")
    say(f"{name}: {about}")
    result = Result(name=name, about=about, quick=options["quick"], busy_cores=machine.busy_cores())
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="dogvane-bench-", dir=parent) as directory:
        try:
            result.rows = list(module.run(Bench(name, Path(directory), **options)))
        except Unsound as error:
            result.failure = str(error)
        except Exception as error:
            traceback.print_exc()
            result.failure = repr(error)
    result.seconds = round(time.monotonic() - started, 1)
    say(f"  {'failed after' if result.failure else 'took'} {result.seconds} s")
    return result


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
