"""`dogvane pause`: stop a model from learning for a while."""

from typing import TYPE_CHECKING

import click

from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import print_state

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("pause")
@click.argument("model")
@json_option
@client_options
def command(client: "Client", model: str, as_json: bool) -> None:
    """Stop MODEL from learning. It goes on predicting, and keeps what arrives."""
    print_state(client.patch(model, paused=True), as_json)
