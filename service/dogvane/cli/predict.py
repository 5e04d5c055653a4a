"""`dogvane predict`: a prediction for each row of a file."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import click

from dogvane.cli.connection import model_command, schema_of
from dogvane.cli.file_options import checked_file, query_file_options
from dogvane.cli.output import counted, echo, warn
from dogvane.formats.files.names import listed
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.formats.files.predictions import cells, csv_lines, header
from dogvane.samples.values import id_fault
from dogvane_client import Client, Prediction, TooLarge
from dogvane_client.shapes import Contribution

if TYPE_CHECKING:
    from dogvane.formats.files.reader import SampleFile
    from dogvane.samples.batch import Batch

ROWS_A_REQUEST = 4096
BYTES_A_REQUEST = 2**19

_MOST_UNKNOWN = 1000


@model_command
@click.argument("file")
@query_file_options
@click.option("--explain", is_flag=True, help="Add the features that counted most.")
@click.option(
    "--keep", is_flag=True, help="Keep each prediction as a case under its --id, for a label."
)
def predict(
    client: Client,
    model: str,
    file: str,
    options: FileOptions,
    explain: bool,
    keep: bool,
    as_json: bool,
) -> None:
    """Print MODEL's prediction for each row of FILE, as CSV. The model learns nothing.

    FILE is CSV, Parquet, Arrow, JSON or JSON Lines, or - for stdin. A column of labels is ignored.
    """
    if keep and options.id is None:
        raise click.UsageError("--keep needs --id COLUMN")

    with checked_file(file, options, schema=schema_of(client, model), labelled=False) as rows:
        if keep:
            _check_ids(rows)
        groups = _predictions(client, model, rows, explain, keep)
        if as_json:
            _print_json(groups)
        else:
            _print_csv(groups, options.id)


def _check_ids(file: "SampleFile") -> None:
    for part in file.parts():
        for given, line in zip(part.ids or (), part.lines.tolist(), strict=True):
            if fault := id_fault(given):
                raise InvalidLine(fault, line)


def _predictions(
    client: Client, model: str, file: "SampleFile", explain: bool, keep: bool
) -> Iterator[list[Prediction]]:
    from dogvane.formats.bodies.encoder import pieces

    for part in file.parts():
        remaining = iter(part.ids or ())
        for piece in pieces(part.batch, ROWS_A_REQUEST, BYTES_A_REQUEST):
            ids = list(islice(remaining, len(piece)))
            made = _ask(client, model, piece, explain, ids if keep else [])
            yield [{"id": given, **p} for given, p in zip(ids, made, strict=True)] if ids else made


def _ask(
    client: Client, model: str, batch: "Batch", explain: bool, ids: list[str]
) -> list[Prediction]:
    from dogvane.samples.rows import rows_of

    try:
        return client.send_queries(model, *_body(batch, ids), explain=explain)
    except TooLarge:
        # The server may have a smaller limit on bodies than the default.
        if len(batch) == 1:
            raise
    half = len(batch) // 2
    first = _ask(client, model, rows_of(batch, 0, half), explain, ids[:half])
    return first + _ask(client, model, rows_of(batch, half, len(batch)), explain, ids[half:])


def _body(batch: "Batch", ids: list[str]) -> tuple[bytes, str]:
    from dogvane.formats.bodies.encoder import encode_batch, samples_of

    if not ids:
        return encode_batch(batch)
    # Only JSON carries ids.
    pairs = zip(ids, samples_of(batch), strict=True)
    rows = [{"id": given, "features": sample.features} for given, sample in pairs]
    return json.dumps(rows).encode(), "application/json"


def _print_json(groups: Iterator[list[Prediction]]) -> None:
    before = "[\n"
    for group in groups:
        click.echo(before + ",\n".join(map(json.dumps, group)), nl=False)
        before = ",\n"
    click.echo("\n]")


def _print_csv(groups: Iterator[list[Prediction]], id_column: str | None) -> None:
    classes: list[str] | None = None
    unknown: dict[str, None] = {}
    unstored = 0
    for group in groups:
        rows: list[Sequence[object]] = []
        if classes is None:
            classes = list(group[0].get("probabilities") or ())
            explained = ["contributions"] if "contributions" in group[0] else []
            rows.append([*filter(None, [id_column]), *header(classes), *explained])
        rows += [_row(prediction, classes) for prediction in group]
        echo(csv_lines(rows).removesuffix("\n"))
        unstored += sum(prediction.get("stored") is False for prediction in group)
        if len(unknown) < _MOST_UNKNOWN:
            unknown |= dict.fromkeys(name for p in group for name in p.get("unknown", ()))
    if unknown:
        echo(f"note: the model has never seen {listed(list(unknown))}", err=True)
    if unstored:
        warn(f"{counted(unstored, 'prediction')} could not be stored, and will take no label")


def _row(prediction: Prediction, classes: list[str]) -> list[object]:
    row = [*([prediction["id"]] if "id" in prediction else []), *cells(prediction, classes)]
    if "contributions" in prediction:
        reasons = list(map(_reason, prediction["contributions"]))
        if "baseline" in prediction:
            reasons.append(f"(baseline) {prediction['baseline']:+.3g}")
        row.append("; ".join(reasons))
    return row


def _reason(one: Contribution) -> str:
    note = f" ({one['note']})" if "note" in one else ""
    return f"{one['feature']} {one['contribution']:+.3g}{note}"
