"""`dogvane import`: create or replace a model from an export."""

from typing import TYPE_CHECKING

import click

from dogvane.cli.options import Failure, client_options, json_option
from dogvane.cli.output import print_state

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("import")
@click.argument("model")
@click.argument("file")
@json_option
@client_options
def command(client: "Client", model: str, file: str, as_json: bool) -> None:
    """Create or replace MODEL from FILE, which `dogvane export` wrote. FILE may be -."""
    try:
        with click.open_file(file, "rb") as stream:
            document = stream.read()
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}") from None
    print_state(client.import_(model, document), as_json)
