"""`dogvane watch`: follow a model's updates."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from dogvane.cli.options import client_options, top_option
from dogvane.cli.output import alarm_line, echo, input_line, plain, print_json, print_state
from dogvane.cli.readout import Readout

if TYPE_CHECKING:
    from dogvane_client import Client, DriftEvent, InputEvent, StateEvent

_LINES = {"drift": alarm_line, "input": input_line}


@click.command("watch")
@click.argument("model")
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after N states.")
@top_option
@click.option("--json", "as_json", is_flag=True, help="Print each state as one line of JSON.")
@client_options
def command(
    client: "Client", model: str, count: int | None, top: int | None, as_json: bool
) -> None:
    """Follow MODEL's state, drift alarms and input alarms, until Ctrl-C or until it is deleted.

    A lost connection is made again, however long that takes.
    """
    if as_json:
        with contextlib.suppress(KeyboardInterrupt):
            for event in _events(client, model, count, top):
                if event.type == "state":
                    print_json(event.data, one_line=True)
                else:
                    echo(_LINES[event.type](event.data), err=True)
        return
    last = None
    with contextlib.suppress(KeyboardInterrupt), Readout() as readout:
        for event in _events(client, model, count, top):
            if event.type == "state":
                readout.state(last := event.data)
            else:
                readout.note(_LINES[event.type](event.data))
    if last is not None and readout.redraws:
        print_state(last, as_json=False, top=top)


def _events(
    client: "Client", model: str, count: int | None, top: int | None
) -> Iterator["StateEvent | DriftEvent | InputEvent"]:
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
