"""The commands that show how a model is doing now: `watch` and `inputs`."""

import contextlib
from collections.abc import Iterator

import click

from dogvane.cli.connection import model_command
from dogvane.cli.options import Failure, top_option
from dogvane.cli.output import NOTHING, counted, echo, percent, plain, print_json, print_table
from dogvane.cli.readout import Readout
from dogvane.cli.state_text import alarm_line, input_line, print_state
from dogvane_client import Client, DriftEvent, InputEvent, Inputs, StateEvent


@model_command
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after N states.")
@top_option
def watch(client: Client, model: str, count: int | None, top: int | None, as_json: bool) -> None:
    """Follow MODEL's state, drift alarms and input alarms, until Ctrl-C or until it is deleted.

    A lost connection is made again, however long that takes. With --json, each state is one line.
    """
    if as_json:
        with contextlib.suppress(KeyboardInterrupt):
            for event in _events(client, model, count, top):
                if event.type == "state":
                    print_json(event.data, one_line=True)
                else:
                    echo(_alarm_text(event), err=True)
        return
    last = None
    with contextlib.suppress(KeyboardInterrupt), Readout() as readout:
        for event in _events(client, model, count, top):
            if event.type == "state":
                readout.state(last := event.data)
            else:
                readout.note(_alarm_text(event))
    if last is not None and readout.redraws:
        print_state(last, as_json=False, top=top)


def _events(
    client: Client, model: str, count: int | None, top: int | None
) -> Iterator[StateEvent | DriftEvent | InputEvent]:
    states = 0
    with contextlib.closing(client.watch(model, weights=top)) as events:
        for event in events:
            if event.type == "deleted":
                echo(f"dogvane: the model {plain(model)} was deleted", err=True)
                return
            yield event
            states += event.type == "state"
            if states == count:
                return


def _alarm_text(event: DriftEvent | InputEvent) -> str:
    return alarm_line(event.data) if event.type == "drift" else input_line(event.data)


@model_command
@click.option("--check", is_flag=True, help="Exit with status 1 if an alarm is active.")
@click.option("--restart", is_flag=True, help="Clear the alarms, and accept the inputs as normal.")
def inputs(client: Client, model: str, check: bool, restart: bool, as_json: bool) -> None:
    """Print how each feature of MODEL's predictions looks now, and the active alarms.

    This needs no labels, so it shows a broken feed long before the error does.
    """
    if restart:
        client.restart_inputs(model)
    inputs = client.inputs(model)
    if as_json:
        print_json(inputs)
    elif inputs["predictions"]:
        _print_inputs(inputs)
    else:
        echo("No prediction has been watched since the start, or the last --restart.", err=True)
    if check and inputs["alarms"]:
        raise Failure(f"{model} has {counted(len(inputs['alarms']), 'input alarm')}")


def _print_inputs(inputs: Inputs) -> None:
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
    watched = counted(inputs["predictions"], "prediction")
    echo(f"{watched} watched; the figures are of the last {inputs['rows']:,}")
    for alarm in inputs["alarms"]:
        echo(input_line(alarm))
