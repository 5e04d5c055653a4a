"""The commands that keep copies of a model: `export`, `import`, `snapshot` and `restore`."""

import contextlib
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from dogvane.cli.connection import model_command
from dogvane.cli.options import Failure
from dogvane.cli.output import counted, echo, plain, print_changes, print_json, print_table
from dogvane.cli.state_text import print_state
from dogvane_client import Client
from dogvane_client.files import replacing


@model_command
@click.argument(
    "file", default="-", type=click.Path(dir_okay=False, readable=False, allow_dash=True)
)
@click.option("--no-cases", is_flag=True, help="Write the model alone, without its cases.")
@click.option("--scorer", is_flag=True, help="Write only what a local scorer needs, instead.")
def export(
    client: Client, model: str, file: str, no_cases: bool, scorer: bool, as_json: bool
) -> None:
    """Back up MODEL with its cases, as JSON, to FILE or stdout. `dogvane import` reads it."""

    def write(path: Path) -> int:
        if not scorer:
            return client.export_to(model, path, cases=not no_cases)
        with replacing(path) as written:
            written.write(json.dumps(client.scorer_document(model)).encode() + b"\n")
        return path.stat().st_size

    if file == "-":
        # A download that fails is begun again, so stdout gets it only once it is whole.
        with _scratch_file() as path:
            write(path)
            if sys.stdout.isatty():
                print_json(json.loads(path.read_bytes()), one_line=True)
            else:
                with path.open("rb") as whole:
                    shutil.copyfileobj(whole, sys.stdout.buffer)
        return
    try:
        size = write(Path(file))
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}") from None
    if as_json:
        print_json({"exported": model, "file": file, "bytes": size})
    else:
        echo(f"Exported {model} to {plain(file)}.", err=True)


@model_command
@click.argument("file")
def import_(client: Client, model: str, file: str, as_json: bool) -> None:
    """Create or replace MODEL from FILE, which `dogvane export` wrote. FILE may be -.

    It lists the settings of a model that it replaced, where the file has other values for them.
    """
    try:
        if file != "-" and Path(file).is_file():
            state = client.import_from(model, file)
        else:
            # A pipe can be read only once, and the request may have to be repeated.
            with _scratch_file() as path:
                with click.open_file(file, "rb") as pipe, path.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
                state = client.import_from(model, path)
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}") from None
    print_state(state, as_json)
    if "changes" in state and not as_json:
        echo("\nThe import changed these settings:")
        print_changes(state["changes"])


@contextlib.contextmanager
def _scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="dogvane-") as directory:
        yield Path(directory, "export.json")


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
