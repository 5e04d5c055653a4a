"""`dogvane restore`: roll a model back to a snapshot."""

from typing import TYPE_CHECKING

import click

from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import print_state

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("restore")
@click.argument("model")
@click.argument("tag")
@json_option
@client_options
def command(client: "Client", model: str, tag: str, as_json: bool) -> None:
    """Roll MODEL back to the snapshot TAG, and print its state.

    The weights, windows and drift detector go back. The version and the counters do not.
    """
    print_state(client.restore(model, tag), as_json)
