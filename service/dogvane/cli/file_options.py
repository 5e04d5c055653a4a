"""The flags that say how to read a file, and the reading itself, as commands show it."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dogvane.cli.progress import progress_bar
from dogvane.errors import InvalidInput
from dogvane.formats.files.options import FileOptions

if TYPE_CHECKING:
    from dogvane.features.schema import Schema
    from dogvane.formats.files.reader import SampleFile
    from dogvane.samples.limits import Limits

Command = Callable[..., Any]

_FLAGS: dict[str, dict[str, Any]] = {
    "label": {"metavar": "COLUMN", "help": "The column of labels.  [default: label]"},
    "ignore": {
        "metavar": "COLUMN,...",
        "multiple": True,
        "help": "Leave these columns out. A new model goes on ignoring them. Repeatable.",
    },
    "weight": {"metavar": "COLUMN", "help": "The column of sample weights."},
    "skip_unlabelled": {"is_flag": True, "help": "Leave out the rows that have no label."},
    "id": {"metavar": "COLUMN", "help": "The column of ids. It is not used as a feature."},
    "time": {"metavar": "COLUMN", "help": "The column of event times. It stays a feature."},
    "label_time": {
        "metavar": "COLUMN",
        "help": "The column that says when each label came, if one did.",
    },
    "dates": {"metavar": "day-first|month-first", "help": "How to read a date such as 3/2/2026."},
    "delimiter": {"metavar": "NAME", "help": "comma, semicolon, tab, space, or one character."},
    "decimal": {"metavar": "point|comma", "help": "The decimal mark."},
    "encoding": {"metavar": "NAME", "help": "The file's encoding, such as cp1251."},
    "header": {
        "metavar": "LINE",
        "type": click.IntRange(0),
        "help": "The header's line; 0 if there is none.",
    },
    "missing": {
        "metavar": "WORD",
        "multiple": True,
        "help": "One more word for a missing value. Repeatable.",
    },
    "not_missing": {
        "metavar": "WORD",
        "multiple": True,
        "help": "A word, such as NA, that is a value here. Repeatable.",
    },
    "no_quotes": {"is_flag": True, "help": "Read quotation marks as plain text."},
}


def file_options(command: Command) -> Command:
    """Add the flags for a file to learn from. The command gets them as `options: FileOptions`."""
    return _with_flags(command, "id", "time", "label_time")


def replay_file_options(command: Command) -> Command:
    """The same, with the flags for a history: its ids, its times and the times of its labels."""
    return _with_flags(command)


def query_file_options(command: Command) -> Command:
    """The same, for a file of rows to predict."""
    return _with_flags(command, "weight", "skip_unlabelled", "time", "label_time")


def label_file_options(command: Command) -> Command:
    """The same, for a file of ids and their late labels."""
    return _with_flags(command, "ignore", "time", "label_time", "dates")


def check_output(flag: str, path: Path | None, samples: str | None = None) -> None:
    """Refuse a file that cannot be written before the work is done, not after."""
    if path is None:
        return
    if str(path) == "-":
        raise click.BadParameter("name a file; stdout is for the result", param_hint=flag)
    if not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(path.parent)!r}", param_hint=flag)
    if samples and path.exists() and Path(samples).exists() and path.samefile(samples):
        raise click.BadParameter("that would overwrite the samples", param_hint=flag)


@contextmanager
def checked_file(
    path: str,
    options: FileOptions,
    *,
    settings: Mapping[str, Any] | None = None,
    schema: "Schema | None" = None,
    limits: "Limits | None" = None,
    labelled: bool = True,
) -> Iterator["SampleFile"]:
    """`read_file`, with a progress bar and then what it inferred, on stderr."""
    # Imported here so that --help need not wait for pyarrow.
    from dogvane.formats.files.reader import read_file

    with ExitStack() as stack:
        with progress_bar("checking") as progress:
            reading = read_file(
                path,
                options,
                settings=settings,
                schema=schema,
                limits=limits,
                labelled=labelled,
                progress=progress,
            )
            file = stack.enter_context(reading)
        if labelled:
            click.echo("read " + "\n  ".join(file.summary), err=True)
        for note in file.notes:
            click.echo(f"note: {note}", err=True)
        yield file


def _with_flags(command: Command, *left_out: str) -> Command:
    names = [name for name in _FLAGS if name not in left_out]

    @functools.wraps(command)
    def run(*args: Any, **given: Any) -> Any:
        chosen = {name: given.pop(f"file_{name}") for name in names}
        chosen["quotes"] = not chosen.pop("no_quotes")
        try:
            options = FileOptions(**chosen)
        except InvalidInput as error:
            raise click.UsageError(str(error)) from None
        return command(*args, options=options, **given)

    for name in reversed(names):
        click.option(f"--{name.replace('_', '-')}", f"file_{name}", **_FLAGS[name])(run)
    return run
