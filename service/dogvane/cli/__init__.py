"""The `dogvane` command. Each command's module is imported only when it is run."""

import contextlib
import gc
import importlib
import os
import sys
import threading
from typing import NoReturn

import click

from dogvane.errors import DogvaneError

COMMANDS = {
    "demo": "Watch a model learn two Gaussians, on a throw-away store.",
    "serve": "Run the service.",
    "feed": "Send a file to a model, and wait until it is learned.",
    "predict": "Print a prediction for each row of a file.",
    "label": "Give the labels of earlier predictions.",
    "watch": "Follow a model's updates.",
    "inputs": "Print the health of the features that a model is asked to predict.",
    "models": "List the models.",
    "create": "Create a model.",
    "show": "Print a model's state.",
    "patch": "Change a model's settings while it learns.",
    "pause": "Stop a model from learning, and keep what arrives.",
    "resume": "Let a paused model learn again.",
    "delete": "Delete a model and all that it stores.",
    "export": "Write a whole model as JSON.",
    "import": "Create or replace a model from an export.",
    "snapshot": "Take or list a model's snapshots.",
    "restore": "Roll a model back to a snapshot.",
    "evaluate": "Test-then-train on a file, with no server.",
    "fit": "Run online or batch passes over a finite set.",
    "theory": "Compute the stationary law of the normalized perceptron.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = importlib.import_module(f"dogvane.cli.{module}").command
        for option in command.params:
            if isinstance(option, click.Option):
                flags = [flag[2:] for flag in option.opts if flag.startswith("--")]
                option.envvar = ["DOGVANE_" + flag.replace("-", "_").upper() for flag in flags]
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dogvane")
def cli() -> None:
    """A classifier that keeps learning from a stream.

    Every flag has a twin in the environment: --data-dir is DOGVANE_DATA_DIR.
    """


def main() -> None:
    # BLAS would start a spinning thread for each core, and no array here is large enough to gain.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # httpx imports its own command line, and most of rich for it, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        cli(prog_name="dogvane")
    except (DogvaneError, OSError) as error:
        click.echo(f"dogvane: {error}", err=True)
        _leave(1)
    except SystemExit as ending:
        _leave(int(ending.code or 0))


def _leave(status: int) -> NoReturn:
    """A thread that is still compiling would crash as the libraries were unloaded under it."""
    if any(thread.daemon for thread in threading.enumerate()):
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    gc.freeze()  # Or Python would search every loaded module for cycles on its way out.
    sys.exit(status)
