"""Makes a function into a command that talks to a server."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import click
import msgspec

from dogvane.cli.options import Failure, json_option
from dogvane.cli.output import echo, plain
from dogvane.errors import UnreadableModel
from dogvane_client import DEFAULT_URL, Client, DogvaneError, Unauthorized

if TYPE_CHECKING:
    from dogvane.features.schema import Schema

_QUIET_RETRIES = 6


def server_command(function: Callable[..., None]) -> click.Command:
    """Add --json and the flags that find the server. `function` gets `client` and `as_json`."""

    @functools.wraps(function)
    def connected(
        url: str, token: str | None, ca_file: str | None, retry_seconds: float, **arguments: object
    ) -> None:
        try:
            with Client(
                url, token, ca_file=ca_file, retry_seconds=retry_seconds, on_retry=_report_retry
            ) as client:
                function(client=client, **arguments)
        except Unauthorized as error:
            hint = "" if token else " (give it with --token or DOGVANE_TOKEN)"
            raise Failure(f"{error}{hint}") from None
        except DogvaneError as error:
            raise Failure(str(error)) from None

    command = click.command(function.__name__.rstrip("_"))(connected)
    for option in (json_option, *CONNECTION_OPTIONS):
        option(command)
    return command


def model_command(function: Callable[..., None]) -> click.Command:
    """The same for a command whose first argument is MODEL, which `function` gets as `model`."""
    return server_command(click.argument("model")(function))


def schema_of(client: Client, name: str) -> "Schema":
    """What a server's model knows of its input, so that a file can be checked before it is sent."""
    from dogvane.features.schema import Growth, Schema
    from dogvane.samples.limits import Limits
    from dogvane.settings import Settings

    found = client.schema(name)
    # A newer server may have settings that this release has never heard of.
    known = {k: v for k, v in found["settings"].items() if k in Settings.__struct_fields__}
    fields = [(feature["name"], feature["type"]) for feature in found["features"]]
    whole = {"width": found["width"], "fields": fields, "classes": found["classes"]}
    try:
        schema = Schema(msgspec.convert(known, Settings), msgspec.convert(found["limits"], Limits))
        schema.extend(msgspec.convert(whole, Growth))
    except msgspec.ValidationError as error:
        raise UnreadableModel(f"the server's model needs a newer dogvane: {error}") from None
    return schema


def _report_retry(error: Exception, failures: int) -> None:
    """Mention an outage once, when it has outlasted the first few quick retries."""
    if failures == _QUIET_RETRIES + 1:
        echo(f"dogvane: still trying: {plain(error)}", err=True)


CONNECTION_OPTIONS = [
    click.option(
        "--url",
        default=DEFAULT_URL,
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
