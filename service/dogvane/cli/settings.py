"""The commands that give a model its settings: `create`, `patch`, `pause` and `resume`."""

import click

from dogvane.cli.connection import model_command
from dogvane.cli.setting_flags import changes_options, settings_options
from dogvane.cli.state_text import print_state
from dogvane_client import Changes, Client, Settings


@model_command
@settings_options
def create(client: Client, model: str, settings: Settings, as_json: bool) -> None:
    """Create MODEL, and print its state. Every setting is optional.

    If MODEL exists, nothing changes; it is an error only if a setting given here differs.
    """
    print_state(client.create(model, **settings), as_json)


@model_command
@changes_options
def patch(client: Client, model: str, changes: Changes, as_json: bool) -> None:
    """Change some settings of MODEL, and print its state once they are in force.

    They apply after the samples accepted so far. The other settings stay as they are.
    """
    if not changes:
        raise click.UsageError("give a setting to change, such as --threshold 0.2")
    print_state(client.patch(model, **changes), as_json)


@model_command
def pause(client: Client, model: str, as_json: bool) -> None:
    """Stop MODEL from learning. It goes on predicting, and keeps what arrives."""
    print_state(client.patch(model, paused=True), as_json)


@model_command
def resume(client: Client, model: str, as_json: bool) -> None:
    """Let MODEL learn again, beginning with what arrived while it was paused."""
    print_state(client.patch(model, paused=False), as_json)
