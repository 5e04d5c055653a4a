"""`dogvane delete`: delete a model."""

import sys
from typing import TYPE_CHECKING

import click

from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import counted, echo, print_json

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("delete")
@click.argument("model")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@json_option
@client_options
def command(client: "Client", model: str, yes: bool, as_json: bool) -> None:
    """Delete MODEL, with its snapshots and all else that it stores. On a terminal, ask first."""
    if not yes and sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty():
        learned = counted(client.state(model)["samples"], "sample")
        click.confirm(f"Delete {model}, which has learned {learned}?", abort=True, err=True)
    client.delete(model)
    if as_json:
        print_json({"deleted": model})
    else:
        echo(f"Deleted {model}.")
