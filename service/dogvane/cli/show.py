"""`dogvane show`: print a model's state, or one part of it in full."""

import json

import click

from dogvane.cli.connection import model_command
from dogvane.cli.options import top_option
from dogvane.cli.output import NOTHING, degrees, echo, percent, plain, print_json, print_table
from dogvane.cli.state_text import alarm_line, print_state
from dogvane_client import Client


@model_command
@click.option("--weights", is_flag=True, help="Print every weight instead, largest first.")
@click.option("--history", is_flag=True, help="Print the past error, angle and alarms instead.")
@click.option("--rejected", is_flag=True, help="Print the entries that were set aside instead.")
@click.option("--curves", is_flag=True, help="Print each number's effect instead.")
@click.option("--schema", is_flag=True, help="Print the features and their types instead.")
@top_option
def show(client: Client, model: str, top: int | None, as_json: bool, **parts: bool) -> None:
    """Print MODEL's state."""
    chosen = [part for part, wanted in parts.items() if wanted]
    if len(chosen) + (top is not None) > 1:
        raise click.UsageError(f"give only one of --top, --{', --'.join(_PARTS)}")
    if chosen:
        _PARTS[chosen[0]](client, model, as_json)
    else:
        print_state(client.state(model, weights=top), as_json, top)


def _weights(client: Client, model: str, as_json: bool) -> None:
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


def _history(client: Client, model: str, as_json: bool) -> None:
    reply = client.history(model)
    if as_json:
        print_json(reply)
        return
    rows = [
        [
            f"{p['sample']:,}",
            NOTHING if p["average_precision"] is None else f"{p['average_precision']:.3f}",
            *map(percent, (p["base_rate"], p["error"], p["majority"])),
            *map(degrees, (p["angle"], p.get("score_angle"))),
        ]
        for p in reply["points"]
    ]
    header = ["sample", "avg precision", "base rate", "error", "majority", "angle", "score angle"]
    print_table(header, rows, ">" * len(header))
    for alarm in reply["alarms"]:
        echo(alarm_line(alarm))


def _rejected(client: Client, model: str, as_json: bool) -> None:
    entries = client.rejected(model)
    if as_json:
        print_json({"rejected": entries})
    elif not entries:
        echo("No entry has been rejected.", err=True)
    else:
        rows = [[e["position"], e["reason"], json.dumps(e["entry"])] for e in entries]
        print_table(["position", "reason", "entry"], rows, "<<<")


def _curves(client: Client, model: str, as_json: bool) -> None:
    reply = client.weights(model)
    each = {name: part.get("curves", {}) for name, part in reply.get("classes", {}).items()}
    if as_json:
        print_json({"curves": reply.get("curves", {})} | ({"classes": each} if each else {}))
        return
    rows = []
    for name, curves in (each or {"": reply.get("curves", {})}).items():
        for feature, curve in curves.items():
            values = (f"{value:.6g}" for value in curve["values"])
            points = [*zip(values, curve["effects"], strict=True)]
            points += [(f"{code} adds", effect) for code, effect in curve["codes"].items()]
            rows += [[*([name] if each else []), feature, at, f"{y:+.4f}"] for at, y in points]
    if not rows:
        echo("The model has no curves.", err=True)
    elif each:
        print_table(["class", "feature", "value", "log-odds"], rows, "<<>>")
    else:
        print_table(["feature", "value", "log-odds"], rows, "<>>")


def _schema(client: Client, model: str, as_json: bool) -> None:
    reply = client.schema(model)
    if as_json:
        print_json(reply)
        return
    rows = [[feature["name"], feature["type"] or NOTHING] for feature in reply["features"]]
    print_table(["feature", "type"], rows, "<<")
    if reply["classes"]:
        echo(plain(f"classes: {', '.join(reply['classes'])}"))


_PARTS = {
    "weights": _weights,
    "history": _history,
    "rejected": _rejected,
    "curves": _curves,
    "schema": _schema,
}
