"""`dogvane label`: give the labels of earlier predictions."""

import click

from dogvane.cli.connection import model_command, schema_of
from dogvane.cli.file_options import label_file_options
from dogvane.cli.options import Failure
from dogvane.cli.output import counted, echo, listed, print_json
from dogvane.formats.files.options import FileOptions
from dogvane_client import Client, LabelReceipt


@model_command
@click.argument("source", metavar="FILE|ID")
@click.argument("label", required=False)
@click.option("--amend", is_flag=True, help="Replace labels that are still held.")
@label_file_options
def label(
    client: Client,
    model: str,
    source: str,
    label: str | None,
    amend: bool,
    options: FileOptions,
    as_json: bool,
) -> None:
    """Label predictions that MODEL made with an id: those in FILE, or the one ID as LABEL.

    FILE has a column of ids and one of labels, and may be - for stdin. The first label of an id
    wins, so a file may be sent twice. It is a failure if the model knows none of the ids.
    """
    from dogvane.formats.files.late_labels import read_labels

    if label is None:
        labels = read_labels(source, options, schema_of(client, model))
    else:
        labels = [{"id": source, "label": label}]
    receipt = client.label(model, labels, wait=True, amend=amend)
    if as_json:
        print_json(receipt)
    else:
        _print(receipt, amend)
    if receipt["unknown"] and not (receipt["accepted"] or receipt["duplicate"]):
        raise Failure("no prediction waits under any of these ids")


def _print(receipt: LabelReceipt, amend: bool) -> None:
    held = receipt.get("held", 0)
    waiting = f"; {held:,} held until earlier predictions are settled" if held else ""
    echo(f"Accepted {counted(receipt['accepted'], 'label')}{waiting}.")
    if ids := receipt["duplicate"]:
        why = "learned already" if amend else "labelled already (--amend replaces one that is held)"
        echo(f"{len(ids):,} {why}: {listed(ids)}")
    if ids := receipt["unknown"]:
        echo(f"{len(ids):,} expired or never predicted: {listed(ids)}")
