"""`dogvane inputs`: the health of what a model is asked to predict."""

from typing import TYPE_CHECKING

import click

from dogvane.cli.options import Failure, client_options, json_option
from dogvane.cli.output import NOTHING, counted, echo, input_line, percent, print_json, print_table

if TYPE_CHECKING:
    from dogvane_client import Client, Inputs


@click.command("inputs")
@click.argument("model")
@click.option("--check", is_flag=True, help="Exit with status 1 if an alarm stands.")
@click.option("--restart", is_flag=True, help="Clear the alarms; the feed is as it should be.")
@json_option
@client_options
def command(client: "Client", model: str, check: bool, restart: bool, as_json: bool) -> None:
    """Print how each feature of MODEL's predictions looks now, and the alarms that stand.

    This needs no labels, so it shows a broken feed long before the error does.
    """
    if restart:
        client.restart_inputs(model)
    inputs = client.inputs(model)
    if as_json:
        print_json(inputs)
    elif inputs["predictions"]:
        _print(inputs)
    else:
        echo("No prediction has been watched since the start, or the last --restart.", err=True)
    if check and inputs["alarms"]:
        raise Failure(f"{model} has {counted(len(inputs['alarms']), 'input alarm')}")


def _print(inputs: "Inputs") -> None:
    rows = [
        [
            one["feature"],
            one["type"] or NOTHING,
            percent(one["missing"]),
            percent(one["repeated"]),
            NOTHING if one["mean"] is None else f"{one['mean']:,.4g}",
            one["cause"] or ("ok" if one["armed"] else "warming up"),
        ]
        for one in inputs["features"]
    ]
    print_table(["feature", "type", "missing", "repeated", "mean", "health"], rows, "<<>>><")
    echo(f"{counted(inputs['predictions'], 'prediction')} watched")
    for alarm in inputs["alarms"]:
        echo(input_line(alarm))
