"""The flags that several commands share."""

from collections.abc import Callable
from typing import IO, Any

import click

from dogvane.cli.output import echo, plain
from dogvane.errors import InvalidInput
from dogvane.evaluation.delays import seconds_in

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


class Failure(click.ClickException):
    """An expected failure: one sentence on stderr, and exit status 1."""

    def show(self, file: IO[Any] | None = None) -> None:
        echo(f"dogvane: {plain(self.message)}", err=True)


def read_duration(context: click.Context, flag: click.Parameter, text: str | None) -> float | None:
    """The callback of a flag that takes a duration such as 7d. It gives seconds."""
    try:
        return None if text is None else seconds_in(text)
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None


top_option: Decorator = click.option(
    "--top",
    type=click.IntRange(min=0),
    metavar="N",
    help="List the N largest weights, the largest first.",
)
json_option: Decorator = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, and nothing else."
)
