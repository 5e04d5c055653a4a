"""`dogvane models`: list the models."""

from typing import TYPE_CHECKING

import click

from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import degrees, echo, percent, print_json, print_table, warn

if TYPE_CHECKING:
    from dogvane_client import Client, Summary


@click.command("models")
@json_option
@client_options
def command(client: "Client", as_json: bool) -> None:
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


def _status(model: "Summary") -> str:
    if model.get("problem"):
        return "stopped"
    if model["settings"].get("paused"):
        return "paused"
    return "warning" if model["warnings"] else "ok"
