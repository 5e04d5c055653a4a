"""The flags that several commands share."""

from collections.abc import Callable
from typing import IO, Any

import click

from dogvane.cli.output import echo, plain

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


class Failure(click.ClickException):
    """An expected failure: one sentence on stderr, and exit status 1."""

    def show(self, file: IO[Any] | None = None) -> None:
        echo(f"dogvane: {plain(self.message)}", err=True)


top_option: Decorator = click.option(
    "--top",
    type=click.IntRange(min=0),
    metavar="N",
    help="List the N largest weights, the largest first.",
)
json_option: Decorator = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, and nothing else."
)
