"""The commands that give a model its settings: `create`, `patch`, `pause` and `resume`."""

import click

from dogvane.cli.connection import model_command
from dogvane.cli.output import counted, echo, print_changes, print_json
from dogvane.cli.setting_flags import changes_options, settings_options
from dogvane.cli.state_text import print_state
from dogvane_client import Changes, Client, DryRun, Settings


@model_command
@settings_options
def create(client: Client, model: str, settings: Settings, as_json: bool) -> None:
    """Create MODEL, and print its state. Every setting is optional.

    If MODEL exists, nothing changes; it is an error only if a setting given here differs.
    """
    print_state(client.create(model, **settings), as_json)


@model_command
@changes_options
@click.option("--dry-run", is_flag=True, help="Only say what the change would do.")
def patch(client: Client, model: str, changes: Changes, dry_run: bool, as_json: bool) -> None:
    """Change some settings of MODEL, and print its state once they are in force.

    They apply after the samples accepted so far. The other settings stay as they are.
    """
    if not changes:
        raise click.UsageError("give a setting to change, such as --threshold 0.2")
    if not dry_run:
        print_state(client.patch(model, **changes), as_json)
    elif as_json:
        print_json(client.patch(model, dry_run=True, **changes))
    else:
        _print_dry_run(client.patch(model, dry_run=True, **changes))


def _print_dry_run(found: DryRun) -> None:
    if found["changes"]:
        print_changes(found["changes"])
    for count, effect in (
        (found["cases"]["past_deadline"], "pass the deadline"),
        (found["cases"]["reopened"], "be open again"),
        (found["cases"]["no_longer_kept"], "no longer be kept"),
    ):
        if count:
            echo(f"{counted(count, 'case')} would {effect}.")
    echo("Nothing was changed." if found["changes"] else "The settings have these values already.")


@model_command
def pause(client: Client, model: str, as_json: bool) -> None:
    """Stop MODEL from learning. It goes on predicting, and keeps what arrives."""
    print_state(client.patch(model, paused=True), as_json)


@model_command
def resume(client: Client, model: str, as_json: bool) -> None:
    """Let MODEL learn again, beginning with what arrived while it was paused."""
    print_state(client.patch(model, paused=False), as_json)
