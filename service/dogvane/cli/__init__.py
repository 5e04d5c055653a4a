"""The `dogvane` command line.

`COMMANDS` says which module holds each command. A module is imported only when one of its commands
runs, which keeps `--help` quick. settings.py is the simplest one to read first.
"""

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
    "demo": ("demo", "Watch a model learn generated data, on a temporary server."),
    "serve": ("serve", "Run the service."),
    "feed": ("feed", "Send a file to a model, and wait until it is learned."),
    "predict": ("predict", "Print a prediction for each row of a file."),
    "label": ("label", "Give, correct or withdraw the labels of earlier predictions."),
    "cases": ("cases", "Write a model's cases to a file, or look one up, or erase one."),
    "entity": ("cases", "Print or erase the history of one entity, such as a customer."),
    "refit": ("cases", "Refit a model from its cases now."),
    "thresholds": ("thresholds", "Try thresholds on a model's cases, and print its calibration."),
    "watch": ("monitoring", "Follow a model's updates."),
    "inputs": ("monitoring", "Print the health of the features in recent predictions."),
    "models": ("models", "List the models."),
    "create": ("settings", "Create a model."),
    "show": ("show", "Print a model's state."),
    "patch": ("settings", "Change a model's settings while it learns."),
    "pause": ("settings", "Stop a model from learning, and keep what arrives."),
    "resume": ("settings", "Let a paused model learn again."),
    "delete": ("models", "Delete a model and all that it stores."),
    "export": ("backups", "Back up a model and its cases as JSON."),
    "import": ("backups", "Create or replace a model from an export."),
    "snapshot": ("backups", "Take or list a model's snapshots."),
    "restore": ("backups", "Roll a model back to a snapshot."),
    "evaluate": ("evaluate", "Backtest a model on a file, with no server."),
    "fit": ("fit", "Run the standard perceptron over a finite set."),
    "theory": ("theory", "Compute the stationary law of the normalized perceptron."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        members = vars(importlib.import_module(f"dogvane.cli.{COMMANDS[cmd_name][0]}")).values()
        command = next(c for c in members if isinstance(c, click.Command) and c.name == cmd_name)
        for option in command.params:
            if isinstance(option, click.Option):
                flags = [flag[2:] for flag in option.opts if flag.startswith("--")]
                option.envvar = ["DOGVANE_" + flag.replace("-", "_").upper() for flag in flags]
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dogvane")
def cli() -> None:
    """A classifier that keeps learning from a stream.

    Every flag can also be set in the environment: --data-dir is DOGVANE_DATA_DIR.
    """


def main() -> None:
    # BLAS would start a spinning thread for each core, and no array here is large enough to gain.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # httpx imports its own command line, and most of rich for it, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.set_threshold(10_000)  # At the usual 700, a tenth of each start is spent on collections.
    try:
        cli(prog_name="dogvane")
    except (DogvaneError, OSError) as error:
        click.echo(f"dogvane: {error}", err=True)
        _leave(1)
    except SystemExit as ending:
        _leave(int(ending.code or 0))


def _leave(status: int) -> NoReturn:
    """Exit. If a thread is still compiling, skip the clean-up that would unload its libraries."""
    if any(thread.daemon for thread in threading.enumerate()):
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    gc.freeze()  # Or Python would search every loaded module for cycles on its way out.
    sys.exit(status)
