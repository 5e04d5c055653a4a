"""`dogvane snapshot`: take, list or delete a model's snapshots."""

from typing import TYPE_CHECKING

import click

from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import counted, echo, plain, print_json, print_table

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("snapshot")
@click.argument("model")
@click.argument("tag", required=False)
@click.option("--delete", is_flag=True, help="Delete the snapshot TAG instead.")
@json_option
@client_options
def command(client: "Client", model: str, tag: str | None, delete: bool, as_json: bool) -> None:
    """Take a snapshot of MODEL under TAG, for `dogvane restore`. Without TAG, list them."""
    result: object
    if tag is None:
        if delete:
            raise click.UsageError("--delete needs the TAG of a snapshot")
        _list(client, model, as_json)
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


def _list(client: "Client", model: str, as_json: bool) -> None:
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
