"""The command `thresholds`."""

import click

from dogvane.cli.connection import model_command
from dogvane.cli.output import NOTHING, counted, echo, percent, print_json, print_table
from dogvane_client import Client, Thresholds

_SHOWN = (0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


@model_command
@click.option(
    "--try",
    "tried",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    help="Try this threshold too.",
)
@click.option(
    "--days",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Count the last N settled days.  [default: one deadline, or enough for 200 positives]",
)
def thresholds(
    client: Client, model: str, tried: float | None, days: float | None, as_json: bool
) -> None:
    """Print what each threshold would have flagged among MODEL's cases, and the calibration.

    Only settled cases count: those past their deadline, and those older than every open one.
    """
    found = client.thresholds(model, threshold=tried, days=days)
    if as_json:
        print_json(found)
    elif not found["cases"]:
        echo("No case is settled yet. A case is settled at its deadline at the latest.", err=True)
    else:
        own = client.state(model, weights=0)["settings"]["threshold"]
        _print_thresholds(found, {tried: "tried", own: "in force"})
        _print_calibration(found)


def _print_thresholds(found: Thresholds, marks: dict[float | None, str]) -> None:
    cases = ("a sample of " if found["sampled"] else "") + counted(found["cases"], "settled case")
    unknown = f", {found['unknown']:,} of unknown outcome" if found["unknown"] else ""
    echo(f"{found['since']} to {found['until']}: {cases}, {found['positives']:,} positive{unknown}")
    rows = [
        [
            f"{one['threshold']:g}",
            f"{one['flagged']:,}",
            NOTHING if one["flagged_a_day"] is None else f"{one['flagged_a_day']:,.1f}",
            f"{one['unknown']:,}",
            percent(one["precision"]),
            percent(one["recall"]),
            marks.get(one["threshold"], ""),
        ]
        for one in found["thresholds"]
        if one["threshold"] in (*_SHOWN, *marks)
    ]
    echo("")
    header = ["threshold", "flagged", "a day", "outcome unknown", "precision", "recall", ""]
    print_table(header, rows, "<>>>>><")


def _print_calibration(found: Thresholds) -> None:
    rows = [
        [
            f"{band['low']:g} to {band['high']:g}",
            f"{band['cases']:,}",
            percent(band["predicted"]),
            percent(band["observed"]),
        ]
        for band in found["calibration"]
    ]
    if rows:
        echo("")
        print_table(["probability", "cases", "predicted", "observed"], rows, "<>>>")
