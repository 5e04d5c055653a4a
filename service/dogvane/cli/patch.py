"""`dogvane patch`: change the settings of a model that is learning."""

from typing import TYPE_CHECKING, Any

import click

from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import print_state
from dogvane.cli.setting_flags import changes_options

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("patch")
@click.argument("model")
@changes_options
@json_option
@client_options
def command(client: "Client", model: str, changes: dict[str, Any], as_json: bool) -> None:
    """Change some settings of MODEL, and print its state once they are in force.

    They apply after the samples accepted so far. The other settings stay as they are.
    """
    if not changes:
        raise click.UsageError("give a setting to change, such as --threshold 0.2")
    print_state(client.patch(model, **changes), as_json)
