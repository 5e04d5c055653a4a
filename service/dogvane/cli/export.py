"""`dogvane export`: write a whole model as JSON."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dogvane.cli.options import Failure, client_options, json_option
from dogvane.cli.output import echo, plain, print_json
from dogvane.formats.files.model_file import write_whole

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("export")
@click.argument("model")
@click.argument(
    "file", default="-", type=click.Path(dir_okay=False, readable=False, allow_dash=True)
)
@click.option("--scorer", is_flag=True, help="Write only what a local scorer needs, instead.")
@json_option
@client_options
def command(client: "Client", model: str, file: str, scorer: bool, as_json: bool) -> None:
    """Write all of MODEL as JSON to FILE, or to stdout. `dogvane import` reads it."""
    whole = json.dumps(client.scorer_document(model)).encode() if scorer else client.export(model)
    document = whole.rstrip() + b"\n"
    if file != "-":
        try:
            write_whole(Path(file), document)
        except OSError as error:
            raise Failure(f"cannot write {file}: {error.strerror}") from None
        if as_json:
            print_json({"exported": model, "file": file, "bytes": len(document)})
        else:
            echo(f"Exported {model} to {plain(file)}.", err=True)
    elif sys.stdout.isatty():
        print_json(json.loads(document), one_line=True)
    else:
        click.echo(document, nl=False)
