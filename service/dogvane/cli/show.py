"""`dogvane show`: print a model's state, or one part of it in full."""

import json
from typing import TYPE_CHECKING

import click

from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import (
    alarm_line,
    degrees,
    echo,
    percent,
    print_json,
    print_state,
    print_table,
)

if TYPE_CHECKING:
    from dogvane_client import Client


@click.command("show")
@click.argument("model")
@click.option("--weights", is_flag=True, help="Print every weight instead, largest first.")
@click.option("--history", is_flag=True, help="Print the past error, angle and alarms instead.")
@click.option("--rejected", is_flag=True, help="Print the entries that were set aside instead.")
@json_option
@client_options
def command(
    client: "Client", model: str, weights: bool, history: bool, rejected: bool, as_json: bool
) -> None:
    """Print MODEL's state."""
    if weights + history + rejected > 1:
        raise click.UsageError("give only one of --weights, --history and --rejected")
    if weights:
        _weights(client, model, as_json)
    elif history:
        _history(client, model, as_json)
    elif rejected:
        _rejected(client, model, as_json)
    else:
        print_state(client.state(model), as_json)


def _weights(client: "Client", model: str, as_json: bool) -> None:
    reply = client.weights(model)
    if as_json:
        print_json(reply)
        return
    classes = reply.get("classes")
    rows = [
        [*([name] if classes else []), f"{weight:+.6f}", feature]
        for name, part in (classes or {"": reply}).items()
        for feature, weight in [
            *sorted(part["weights"].items(), key=lambda pair: -abs(pair[1])),
            ("(bias)", part["bias"]),
        ]
    ]
    if classes:
        print_table(["class", "weight", "feature"], rows, "<><")
    else:
        print_table(["weight", "feature"], rows, "><")


def _history(client: "Client", model: str, as_json: bool) -> None:
    reply = client.history(model)
    if as_json:
        print_json(reply)
        return
    rows = [
        [f"{p['sample']:,}", percent(p["error"]), percent(p["majority"]), degrees(p["angle"])]
        for p in reply["points"]
    ]
    print_table(["sample", "error", "majority", "angle"], rows, ">>>>")
    for alarm in reply["alarms"]:
        echo(alarm_line(alarm))


def _rejected(client: "Client", model: str, as_json: bool) -> None:
    entries = client.rejected(model)
    if as_json:
        print_json({"rejected": entries})
    elif not entries:
        echo("No entry has been rejected.", err=True)
    else:
        rows = [[e["position"], e["reason"], json.dumps(e["entry"])] for e in entries]
        print_table(["position", "reason", "entry"], rows, "<<<")
