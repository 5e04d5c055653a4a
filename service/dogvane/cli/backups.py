"""The commands that keep copies of a model: `export`, `import`, `snapshot` and `restore`."""

import json
import sys
from pathlib import Path

import click

from dogvane.cli.connection import model_command
from dogvane.cli.options import Failure
from dogvane.cli.output import counted, echo, plain, print_json, print_table
from dogvane.cli.state_text import print_state
from dogvane.formats.files.model_file import write_whole
from dogvane_client import Client


@model_command
@click.argument(
    "file", default="-", type=click.Path(dir_okay=False, readable=False, allow_dash=True)
)
@click.option("--scorer", is_flag=True, help="Write only what a local scorer needs, instead.")
def export(client: Client, model: str, file: str, scorer: bool, as_json: bool) -> None:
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


@model_command
@click.argument("file")
def import_(client: Client, model: str, file: str, as_json: bool) -> None:
    """Create or replace MODEL from FILE, which `dogvane export` wrote. FILE may be -."""
    try:
        with click.open_file(file, "rb") as stream:
            document = stream.read()
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}") from None
    print_state(client.import_(model, document), as_json)


@model_command
@click.argument("tag")
def restore(client: Client, model: str, tag: str, as_json: bool) -> None:
    """Roll MODEL back to the snapshot TAG, and print its state.

    The weights, windows and drift detector go back. The version and the counters do not.
    """
    print_state(client.restore(model, tag), as_json)


@model_command
@click.argument("tag", required=False)
@click.option("--delete", is_flag=True, help="Delete the snapshot TAG instead.")
def snapshot(client: Client, model: str, tag: str | None, delete: bool, as_json: bool) -> None:
    """Take a snapshot of MODEL under TAG, for `dogvane restore`. Without TAG, list them."""
    result: object
    if tag is None:
        if delete:
            raise click.UsageError("--delete needs the TAG of a snapshot")
        _list_snapshots(client, model, as_json)
        return
    if delete:
        client.delete_snapshot(model, tag)
        result, line = {"deleted": tag}, f"Deleted the snapshot {tag} of {model}."
    else:
        result = taken = client.snapshot(model, tag)
        line = f"Took the snapshot {tag} of {model}, at {counted(taken['samples'], 'sample')}."
    if as_json:
        print_json(result)
    else:
        echo(plain(line))


def _list_snapshots(client: Client, model: str, as_json: bool) -> None:
    snapshots = client.snapshots(model)
    if as_json:
        print_json({"snapshots": snapshots})
    elif not snapshots:
        echo(f"There are no snapshots. `dogvane snapshot {model} TAG` takes one.", err=True)
    else:
        rows = [
            [
                one["tag"],
                f"{one['samples']:,}",
                f"{one['version']:,}",
                one["taken_at"] + (" by schedule" if one.get("scheduled") else ""),
            ]
            for one in snapshots
        ]
        print_table(["tag", "samples", "version", "taken"], rows, "<>><")
