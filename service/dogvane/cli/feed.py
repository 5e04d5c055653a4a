"""`dogvane feed`: check a file, send it to a model, and wait until it is learned."""

import re
import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from dogvane.cli.connection import model_command, schema_of
from dogvane.cli.file_options import checked_file, replay_file_options
from dogvane.cli.options import Failure, read_duration
from dogvane.cli.output import counted, warn
from dogvane.cli.progress import progress_bar
from dogvane.cli.setting_flags import settings_options_but
from dogvane.cli.state_text import print_state
from dogvane.formats.files.options import FileOptions
from dogvane_client import (
    Client,
    Conflict,
    DogvaneError,
    NotFound,
    NotLearnedYet,
    Overloaded,
    State,
    TooLarge,
    Unavailable,
)

if TYPE_CHECKING:
    from dogvane.formats.files.reader import SampleFile
    from dogvane.samples.batch import Batch

ROWS_A_REQUEST = 65_536
BYTES_A_REQUEST = 2**20


@model_command
@click.argument("file")
@replay_file_options
@click.option(
    "--label-delay",
    metavar="DURATION",
    callback=read_duration,
    help="In place of --label-time: how long after its event each label came, such as 7d.",
)
@click.option(
    "--key",
    metavar="NAME",
    help="Name this run. Repeating it with the same file sends only what is not yet stored.",
)
@settings_options_but("ignore", "time")
def feed(
    client: Client,
    model: str,
    file: str,
    options: FileOptions,
    label_delay: float | None,
    key: str | None,
    settings: dict[str, Any],
    as_json: bool,
) -> None:
    """Send FILE to MODEL, which is created if need be, and print the state once it is learned.

    FILE is CSV, Parquet, Arrow, JSON or JSON Lines, or - for stdin. All of it is checked first.

    With --time, the rows are replayed as cases in the order of their times. Each label is given
    when it came, and the cases whose labels have not come stay open.
    """
    if options.time is None and (options.label_time or options.id or label_delay is not None):
        raise click.UsageError("--label-time, --label-delay and --id need --time COLUMN")
    if options.label_time and label_delay is not None:
        raise click.UsageError("give --label-time or --label-delay, not both")
    if options.time is not None:  # A row without a label is a case that stays open.
        options = replace(options, keep_unlabelled=not options.skip_unlabelled)
    if key is not None and not re.fullmatch(r"[!-~]{1,64}", key):
        raise click.BadParameter("use 1 to 64 visible ASCII characters", param_hint="--key")
    from dogvane.formats.files.names import respelled

    try:
        schema = schema_of(client, model)
    except NotFound:
        schema = None
    declare = {}
    if schema is not None:
        # A model that exists can still be told the types of features that it has not met.
        given = settings.pop("types", {})
        types = dict(zip(respelled(list(given), schema.names), given.values(), strict=True))
        declare = {
            name: kind for name, kind in types.items() if schema.settled_type_of(name) is None
        }
        schema.declare(types)
        if settings:
            client.create(model, **settings)
    with checked_file(file, options, settings=settings, schema=schema) as samples:
        timeline = None
        if options.time is not None:
            from dogvane.cli.warm_start import Timeline

            timeline = Timeline(samples, label_delay)
            # Cases travel as JSON, which does not carry the types that the file's columns showed.
            for name, kind in samples.types.items():
                if kind != "number" and (schema is None or schema.type_of(name) is None):
                    samples.declare[name] = kind
        if schema is None:
            types = samples.declare | samples.settings.get("types", {})
            client.create(model, **samples.settings | ({"types": types} if types else {}))
        elif declare := declare | samples.declare:
            client.patch(model, types=declare)
        paused = schema.settings.paused if schema else bool(settings.get("paused"))
        if timeline is None:
            state = _Sender(client, model, samples, key, waits=not paused).send()
        else:
            state = timeline.replay(client, model, key, paused)
    print_state(state or client.state(model), as_json)
    if paused:
        warn("the model is paused; the rows are stored, and will be learned when it resumes")


class _Sender:
    """Sends a file one request at a time, which keeps its order."""

    def __init__(
        self, client: Client, model: str, file: "SampleFile", key: str | None, waits: bool
    ) -> None:
        self._client = client
        self._waits = waits
        self._model = model
        self._file = file
        self._named = key is not None
        self._key = key or secrets.token_hex(6)
        self._stored = 0
        self._state: State | None = None

    def send(self) -> State | None:
        from dogvane.formats.bodies.encoder import pieces

        try:
            with progress_bar("sending") as progress:
                for batch in self._file.batches():
                    for piece in pieces(batch, ROWS_A_REQUEST, BYTES_A_REQUEST):
                        self._send(piece, progress)
        except KeyboardInterrupt:
            raise self._stopped("interrupted") from None
        except DogvaneError as error:
            if not self._stored and not isinstance(error, Unavailable | Overloaded):
                raise
            raise self._stopped(str(error)) from None
        return self._state

    def _send(self, batch: "Batch", progress: Callable[[int, int], None]) -> None:
        from dogvane.formats.bodies.encoder import encode_batch
        from dogvane.samples.rows import rows_of

        start, stop = self._stored, self._stored + len(batch)
        body, media_type = encode_batch(batch)
        version = None
        while True:
            try:
                receipt = self._client.send(
                    self._model,
                    body,
                    media_type,
                    wait=self._waits and stop == self._file.rows,
                    # The key names only the first row, so a file that has grown cannot resend it.
                    key=f"{self._key}:{start}",
                )
                break
            except Conflict as error:
                if error.code != "conflict":
                    raise
                raise Failure(
                    f"--key {self._key} was used for a file that differs from this one somewhere"
                    f" after the first {counted(start, 'row')}; send only the new rows, under"
                    " another key"
                ) from None
            except TooLarge:
                # The server may have a smaller limit on bodies than the default.
                if len(batch) == 1:
                    raise
                self._send(rows_of(batch, 0, len(batch) // 2), progress)
                self._send(rows_of(batch, len(batch) // 2, len(batch)), progress)
                return
            except (Overloaded, NotLearnedYet):
                # The client has given up, but waiting is worthwhile while the model learns.
                before, version = version, self._client.state(self._model)["version"]
                if version == before:
                    raise
        self._stored, self._state = stop, receipt.get("state")
        progress(stop, self._file.rows)

    def _stopped(self, cause: str) -> Failure:
        again = "the same command" if self._named else f"the command again with --key {self._key}"
        return Failure(
            f"{cause}; at least {self._stored:,} of {counted(self._file.rows, 'row')} are stored,"
            f" so run {again} to send the rest, and none twice"
        )
