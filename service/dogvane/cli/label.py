"""`dogvane label`: give, correct, withdraw or void the labels of cases."""

import os
import time
from collections.abc import Mapping, Sequence

import click

from dogvane.cli.connection import model_command, schema_of
from dogvane.cli.file_options import label_file_options
from dogvane.cli.options import Failure
from dogvane.cli.output import counted, echo, listed, plain, print_json
from dogvane.formats.files.options import FileOptions
from dogvane_client import Client, LabelReceipt


def _time(context: click.Context, flag: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    from dogvane.samples.times import as_iso

    if moment := as_iso(str(int(time.time()) + 1) if text.strip().lower() == "now" else text):
        return moment
    raise click.BadParameter(f"expected now, or a time such as 2026-03-01T18:00Z, not {text!r}")


@model_command
@click.argument("source", metavar="[FILE|ID]", required=False)
@click.argument("label", required=False)
@click.option(
    "--amend/--no-amend",
    default=None,
    help="--amend also goes back to a label that was replaced; --no-amend never corrects.",
)
@click.option("--withdraw", is_flag=True, help="Take back the labels of these cases.")
@click.option("--void", is_flag=True, help="Say that these cases' outcome can never be known.")
@click.option(
    "--complete-through",
    metavar="TIME|now",
    callback=_time,
    help="Say that no other labels are missing up to this time, so that deadlines run on.",
)
@label_file_options
def label(
    client: Client,
    model: str,
    source: str | None,
    label: str | None,
    amend: bool | None,
    withdraw: bool,
    void: bool,
    complete_through: str | None,
    options: FileOptions,
    as_json: bool,
) -> None:
    """Label cases of MODEL: those in FILE, or the one ID as LABEL.

    FILE has a column of ids and one of labels, and may be - for stdin. A different label corrects
    the earlier one, and sending an old file again undoes nothing. With --withdraw or --void, only
    the ids are needed. The command fails if the model knows none of the ids.
    """
    if (label is not None) + withdraw + void > 1:
        raise click.UsageError("give only one of LABEL, --withdraw and --void")
    if source is None and (withdraw or void or complete_through is None):
        raise click.UsageError("give a FILE, or an ID and its LABEL")
    receipt = None
    labels: Sequence[Mapping[str, object]]
    if source is not None:
        if label is not None:
            labels = [{"id": source, "label": label}]
        elif (withdraw or void) and source != "-" and not os.path.exists(source):
            labels = [{"id": source, "void": True} if void else {"id": source, "label": None}]
        else:
            from dogvane.formats.files.late_labels import read_labels

            labels = read_labels(source, options, schema_of(client, model), withdraw, void)
        receipt = client.label(model, labels, wait=True, amend=amend)
        if not as_json:
            _print_receipt(receipt, withdraw, void, amend)
    none_known = (
        receipt and receipt["unknown"] and not (receipt["accepted"] or receipt["duplicate"])
    )
    # If the labels went astray, then they are not complete.
    if complete_through is not None and not none_known:
        completed = client.complete_through(model, complete_through, wait=True)
        receipt = receipt or completed
        if "state" in completed:
            receipt["state"] = completed["state"]
        if not as_json:
            echo(f"Labels are complete through {complete_through}.")
    if as_json:
        print_json(receipt)
    if none_known:
        raise Failure("the model keeps no case under any of these ids")


def _print_receipt(receipt: LabelReceipt, withdraw: bool, void: bool, amend: bool | None) -> None:
    if withdraw or void:
        done = "Withdrew the labels of" if withdraw else "Voided"
        echo(f"{done} {counted(receipt['accepted'], 'case')}.")
        unchanged = "had no label" if withdraw else "void already"
    else:
        held = receipt.get("held", 0)
        waiting = f"; {held:,} held back from online learning until earlier cases close" * bool(
            held
        )
        echo(f"Accepted {counted(receipt['accepted'], 'label')}{waiting}.")
        if ids := receipt["corrected"]:
            echo(f"{len(ids):,} corrected: {listed(ids)}")
        unchanged = {
            None: "had this label already, now or earlier (--amend gives it again)",
            True: "had this label already",
            False: "had a label already, which --no-amend keeps",
        }[amend]
    if ids := receipt["duplicate"]:
        echo(f"{len(ids):,} {unchanged}: {listed(ids)}")
    if ids := receipt["unknown"]:
        echo(f"{len(ids):,} never predicted, or no longer kept: {listed(ids)}")
    for note in receipt.get("notes", ()):
        echo(f"note: {plain(note)}", err=True)
