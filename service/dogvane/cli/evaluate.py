"""`dogvane evaluate`: test-then-train on a file, with the server's engine and no server."""

from pathlib import Path
from typing import Any

import click

from dogvane.cli.file_options import check_output, checked_file, file_options
from dogvane.cli.options import json_option
from dogvane.cli.output import print_state
from dogvane.cli.progress import progress_bar
from dogvane.cli.setting_flags import settings_options_but
from dogvane.files.options import FileOptions
from dogvane.files.writing import write_whole


@click.command("evaluate")
@click.argument("file")
@file_options
@click.option(
    "--save",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="Write the model as JSON, which `dogvane import` reads.",
)
@settings_options_but("ignore")
@json_option
def command(
    file: str, options: FileOptions, save: Path | None, settings: dict[str, Any], as_json: bool
) -> None:
    """Predict each row of FILE and then learn it, and print the state that `feed` would give.

    FILE is CSV, JSON or JSON Lines, or - for stdin. No server is needed.
    """
    check_output("--save", save, file)
    with checked_file(file, options, settings=settings) as samples:
        # Imported only now, so that a fault in the file is reported without waiting for numba.
        import msgspec

        from dogvane.model.model import Model
        from dogvane.model.validation import parse_settings
        from dogvane.samples.limits import Limits
        from dogvane.stored.models import export_model
        from dogvane.wire.state import State, timestamp

        model, learned = Model(parse_settings(samples.settings, Limits())), 0
        with progress_bar("learning") as progress:
            for batch in samples.batches():
                model.learn(batch)
                learned += len(batch)
                progress(learned, samples.rows)
    if save is not None:
        write_whole(save, export_model(model))
    state = State(
        **msgspec.structs.asdict(model.report()),
        name="stdin" if file == "-" else Path(click.format_filename(file)).name.partition(".")[0],
        generation="00000000",
        position="0-0",
        backlog=0,
        pending=0,
        updated_at=timestamp(),
    )
    print_state(msgspec.to_builtins(state), as_json)
