"""The commands `models` and `delete`."""

import sys

import click

from dogvane.cli.connection import model_command, server_command
from dogvane.cli.output import counted, degrees, echo, percent, print_json, print_table, warn
from dogvane_client import Client, Summary


@server_command
def models(client: Client, as_json: bool) -> None:
    """List the models, each with its rolling error, angles, drift alarms and queues."""
    listing = client.listing()
    models = listing["models"]
    if as_json:
        print_json(listing)
    elif not (models or listing["unreadable"]):
        echo("There are no models yet. `dogvane feed MODEL FILE` makes one.", err=True)
    else:
        header = ["name", "rule", "samples", "error", "score angle", "angle", "alarms", "backlog"]
        header += ["pending", "status", "updated"]
        rows = [
            [
                model["name"],
                model["settings"].get("rule", ""),
                f"{model['samples']:,}",
                percent(model["error"]["rolling"]),
                degrees(model.get("score_angle")),
                degrees(model["angle"]),
                f"{model['drift']['alarms']:,}",
                f"{model['backlog']:,}",
                f"{model['pending']:,}",
                _status(model),
                model["updated_at"],
            ]
            for model in models
        ]
        print_table(header, rows, "<<>>>>>>><<")
    for model in (*models, *listing["unreadable"]):
        if problem := model.get("problem"):
            warn(f"{model['name']}: {problem}")


def _status(model: Summary) -> str:
    if model.get("problem"):
        return "stopped"
    if model["settings"].get("paused"):
        return "paused"
    return "warning" if model["warnings"] else "ok"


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
