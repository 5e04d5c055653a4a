"""`dogvane predict`: a prediction for each row of a file."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from dogvane.cli.file_options import checked_file, query_file_options
from dogvane.cli.options import client_options, json_option
from dogvane.cli.output import echo
from dogvane.files.options import FileOptions
from dogvane.files.predictions import cells, csv_lines, header

if TYPE_CHECKING:
    from dogvane.files.reading import SampleFile
    from dogvane.samples.batch import Batch
    from dogvane_client import Client

ROWS_A_REQUEST = 4096
BYTES_A_REQUEST = 2**19

_Predictions = list[dict[str, Any]]


@click.command("predict")
@click.argument("model")
@click.argument("file")
@query_file_options
@click.option("--explain", is_flag=True, help="Add the features that counted most.")
@json_option
@client_options
def command(
    client: "Client", model: str, file: str, options: FileOptions, explain: bool, as_json: bool
) -> None:
    """Print MODEL's prediction for each row of FILE, as CSV. The model is not changed.

    FILE is CSV, Parquet, Arrow, JSON or JSON Lines, or - for stdin. A column of labels is ignored.
    """
    from dogvane.cli.remote import schema_of

    with checked_file(file, options, schema=schema_of(client, model), labelled=False) as rows:
        groups = _predictions(client, model, rows, explain)
        if as_json:
            _print_json(groups)
        else:
            _print_csv(groups, options.id)


def _predictions(
    client: "Client", model: str, file: "SampleFile", explain: bool
) -> Iterator[_Predictions]:
    from dogvane.wire.outgoing import pieces

    for part in file.parts():
        ids = iter(part.ids or ())
        for piece in pieces(part.batch, ROWS_A_REQUEST, BYTES_A_REQUEST):
            predictions = _ask(client, model, piece, explain)
            yield [{"id": next(ids), **p} for p in predictions] if part.ids else predictions


def _ask(client: "Client", model: str, batch: "Batch", explain: bool) -> _Predictions:
    from dogvane.samples.building import rows_of
    from dogvane.wire.outgoing import encode_batch
    from dogvane_client import TooLarge

    try:
        return [dict(p) for p in client.send_queries(model, *encode_batch(batch), explain=explain)]
    except TooLarge:
        # The server may have a smaller limit on bodies than the default.
        if len(batch) == 1:
            raise
    halves = rows_of(batch, 0, len(batch) // 2), rows_of(batch, len(batch) // 2, len(batch))
    return [prediction for half in halves for prediction in _ask(client, model, half, explain)]


def _print_json(groups: Iterator[_Predictions]) -> None:
    before = "[\n"
    for group in groups:
        click.echo(before + ",\n".join(map(json.dumps, group)), nl=False)
        before = ",\n"
    click.echo("\n]")


def _print_csv(groups: Iterator[_Predictions], id_column: str | None) -> None:
    classes: list[str] | None = None
    for group in groups:
        rows: list[Sequence[object]] = []
        if classes is None:
            classes = list(group[0].get("probabilities") or ())
            explained = ["contributions"] if "contributions" in group[0] else []
            rows.append([*filter(None, [id_column]), *header(classes), *explained])
        rows += [_row(prediction, classes) for prediction in group]
        echo(csv_lines(rows).removesuffix("\n"))


def _row(prediction: dict[str, Any], classes: list[str]) -> list[object]:
    row = ([prediction["id"]] if "id" in prediction else []) + cells(prediction, classes)
    if "contributions" in prediction:
        shown = (f"{c['feature']} {c['contribution']:+.3g}" for c in prediction["contributions"])
        row.append("; ".join(shown))
    return row
