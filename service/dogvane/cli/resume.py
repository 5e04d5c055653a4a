"""`dogvane resume`: let a paused model learn again."""

from typing import TYPE_CHECKING

import click

from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import print_state

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("resume")
@click.argument("model")
@json_option
@client_options
def command(client: "Client", model: str, as_json: bool) -> None:
    """Let MODEL learn again, beginning with what arrived while it was paused."""
    print_state(client.patch(model, paused=False), as_json)
