"""`dogvane create`: create a model."""

from typing import TYPE_CHECKING, Any

import click

from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import print_state
from dogvane.cli.setting_flags import settings_options

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("create")
@click.argument("model")
@settings_options
@json_option
@client_options
def command(client: "Client", model: str, settings: dict[str, Any], as_json: bool) -> None:
    """Create MODEL, and print its state. Every setting is optional.

    If MODEL exists, nothing changes; it is an error only if a setting given here differs.
    """
    print_state(client.create(model, **settings), as_json)
