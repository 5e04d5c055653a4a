"""The commands `models` and `delete`."""

import re
import sys
from collections.abc import Sequence

import click

from dogvane.cli.connection import model_command, server_command
from dogvane.cli.output import (
    NOTHING,
    ago,
    counted,
    degrees,
    echo,
    percent,
    print_json,
    print_table,
    warn,
)
from dogvane.cli.state_text import rare_class_rate, warnings_of
from dogvane_client import Client, Summary


@server_command
@click.option("--attention", is_flag=True, help="List only the models that need attention.")
def models(client: Client, attention: bool, as_json: bool) -> None:
    """List the models, with how well each does, how fresh its labels are, and what is wrong."""
    listing = client.listing()
    total = len(listing["models"]) + len(listing["unreadable"])
    chosen = [model for model in listing["models"] if _concerns(model) or not attention]
    listing["models"] = sorted(chosen, key=lambda model: _natural_order(model["name"]))
    if as_json:
        print_json(listing)
    elif chosen or (total and not attention):
        _print_models(listing["models"])
    elif not total:
        echo("There are no models yet. `dogvane feed MODEL FILE` makes one.", err=True)
    elif not listing["unreadable"]:
        echo("No model needs attention.", err=True)
    for model in listing["models"]:
        if attention or model.get("problem"):
            for sentence in warnings_of(model):
                warn(f"{model['name']}: {sentence}")
    for unreadable in listing["unreadable"]:
        warn(f"{unreadable['name']}: {unreadable['problem']}")


def _concerns(model: Summary) -> list[str]:
    """A word for each reason why a model needs attention."""
    faults = {"stopped": model.get("problem"), "unstored": model["unstored"]}
    return [word for word, found in faults.items() if found] + model["warning_codes"]


def _natural_order(name: str) -> list[str | int]:
    """A sort key that ignores case, and puts m2 before m10."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]


def _print_models(models: Sequence[Summary]) -> None:
    header = ["name", "rule", "samples", "avg precision", "error", "score angle", "angle", "alarms"]
    header += ["backlog", "pending", "last label", "status"]
    rows = [
        [
            model["name"],
            model["settings"].get("rule", ""),
            f"{model['samples']:,}",
            _ranking(model),
            percent(model["error"]["rolling"]),
            degrees(model["score_angle"]),
            degrees(model["angle"]),
            f"{model['drift']['alarms']:,}",
            f"{model['backlog']:,}",
            f"{model['pending']:,}",
            ago(model["labels"]["last_at"]),
            ", ".join(["paused"] * model["settings"].get("paused", False) + _concerns(model))
            or "ok",
        ]
        for model in models
    ]
    print_table(header, rows, "<<>>>>>>>>><")


def _ranking(model: Summary) -> str:
    precision, rate = model["metrics"]["average_precision"], rare_class_rate(model)
    if precision is None:
        return NOTHING
    return f"{precision:.3f}" + ("" if rate is None else f" (base {percent(rate)})")


@model_command
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def delete(client: Client, model: str, yes: bool, as_json: bool) -> None:
    """Delete MODEL, with its snapshots and all else that it stores. On a terminal, ask first."""
    if not yes and sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty():
        learned = counted(client.state(model)["samples"], "sample")
        click.confirm(f"Delete {model}, which has learned {learned}?", abort=True, err=True)
    client.delete(model)
    if as_json:
        print_json({"deleted": model})
    else:
        echo(f"Deleted {model}.")
