"""The flags that several commands share."""

import functools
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


def client_options(command: Command) -> Command:
    """Add the flags that say where the server is. The command gets a `client`."""

    @functools.wraps(command)
    def with_client(
        url: str, token: str | None, ca_file: str | None, retry_seconds: float, **arguments: Any
    ) -> Any:
        # Imported late, so that --help and the commands without a server do not pay for httpx.
        import dogvane_client

        try:
            with dogvane_client.Client(
                url, token, ca_file=ca_file, retry_seconds=retry_seconds, on_retry=_say_retrying
            ) as client:
                return command(client=client, **arguments)
        except dogvane_client.Unauthorized as error:
            hint = "" if token else " (give it with --token or DOGVANE_TOKEN)"
            raise Failure(f"{error}{hint}") from None
        except dogvane_client.DogvaneError as error:
            raise Failure(str(error)) from None

    for option in reversed(_CLIENT_OPTIONS):
        option(with_client)
    return with_client


def _say_retrying(error: Exception, failures: int) -> None:
    # Once for each outage, and only when it has outlasted the first few quick tries.
    if failures == 7:
        echo(f"dogvane: still trying: {plain(error)}", err=True)


_CLIENT_OPTIONS: list[Decorator] = [
    click.option(
        "--url",
        default="http://127.0.0.1:8421",
        show_default=True,
        metavar="URL",
        help="The server; or several replicas, with commas between them.",
    ),
    click.option("--token", metavar="TOKEN", help="The bearer token, if the server asks for one."),
    click.option("--ca-file", metavar="FILE", help="The certificates to trust for HTTPS."),
    click.option(
        "--retry-seconds",
        type=click.FloatRange(min=0),
        default=60,
        show_default=True,
        metavar="SECONDS",
        help="How long a failing request is tried again.",
    ),
]

top_option: Decorator = click.option(
    "--top",
    type=click.IntRange(min=0),
    metavar="N",
    help="Let the state hold its N largest weights, the largest first.",
)
json_option: Decorator = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else."
)
