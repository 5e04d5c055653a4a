"""The operations on samples and labels, which take as many requests as their input needs."""

from collections.abc import Iterable, Iterator
from typing import Any

from dogvane_client import records
from dogvane_client.calls import MSGPACK, Call, Plan, key_for, model_path, query_of
from dogvane_client.errors import DogvaneError, InvalidInput, renumber
from dogvane_client.records import Packed
from dogvane_client.shapes import LabelReceipt, LateLabel, Prediction, Receipt

QUERIES_A_REQUEST = 5_000
LABELS_A_REQUEST = 100_000

_SUMMED = ("accepted", "held", "duplicate", "unknown", "notes")


def feed(
    name: str,
    samples: Iterable[Any],
    labels: str | Iterable[Any] | None = None,
    *,
    weights: str | Iterable[Any] | None = None,
    wait: bool = False,
    batch_size: int | None = None,
    key: str | None = None,
) -> Plan[Receipt]:
    """Send samples in order, each to be learned exactly once.

    samples: one `{"features", "label"}`; an iterable of those, of `(features, label)` pairs or of
        rows; a 2-D array; or a data frame.
    labels, weights: one for each row, or the name of the column that holds them. The labels'
        column is "label" unless another is named.
    wait: return once all is learned, with the model's `state`.
    batch_size: the most samples in one request. A request is also cut at about a megabyte.
    key: names this call, so that repeating it, even from another process, adds nothing.
    """
    _check(batch_size)
    if records.is_table(samples):
        from dogvane_client import tables  # Needs NumPy, which a table's owner has.

        batches = tables.labelled(samples, labels, weights, batch_size)
    else:
        batches = records.packed(records.samples(samples, labels, weights), batch_size)
    receipt = Receipt(accepted=0, position=None)
    yield from _write(name, "samples", batches, receipt, wait, key)
    return receipt


def label(
    name: str,
    labels: LateLabel | Iterable[Any],
    *,
    amend: bool = False,
    wait: bool = False,
    batch_size: int | None = None,
    key: str | None = None,
) -> Plan[LabelReceipt]:
    """Give the labels of predictions made with an id.

    labels: one `{"id", "label"}`; an iterable of those or of `(id, label)` pairs; or a data frame
        with those two columns.
    amend: replace labels that are still held, which would otherwise count as `duplicate`.
    The other arguments are as for `feed`.
    """
    _check(batch_size)
    if records.is_table(labels):
        from dogvane_client import tables

        labels = tables.late_labels(labels)
    # The server puts a request's labels back in the order of their predictions: the fewer
    # requests, the less a file sorted by outcome can mislead the model.
    batches = records.packed(
        records.late_labels(labels), batch_size or LABELS_A_REQUEST, most_bytes=8_000_000
    )
    receipt = LabelReceipt(accepted=0, position=None, duplicate=[], unknown=[])
    yield from _write(name, "labels", batches, receipt, wait, key, amend)
    return receipt


def predict(
    name: str,
    features: Iterable[Any],
    *,
    id: str | int | None = None,
    ids: str | Iterable[Any] | None = None,
    explain: bool = False,
    min_version: int | None = None,
    batch_size: int | None = None,
) -> Plan[Any]:
    _check(batch_size)
    batch_size = batch_size or QUERIES_A_REQUEST
    single = records.is_row(features)
    if (ids if single else id) is not None:
        raise InvalidInput("give `id` with one row, and `ids` with many")
    if single:
        batches = records.packed(records.queries([features], None if id is None else [id]), 1)
    elif records.is_table(features):
        from dogvane_client import tables

        batches = tables.unlabelled(features, ids, batch_size)
    else:
        batches = records.packed(records.queries(features, ids), batch_size)
    predictions: list[Prediction] = []
    for batch in batches:
        try:
            predictions += yield from send_queries(
                name, batch.body, MSGPACK, explain=explain, min_version=min_version
            )
        except DogvaneError as error:
            renumber(error, batch.start)
            raise
    return predictions[0] if single else predictions


def send(
    name: str,
    body: bytes,
    content_type: str,
    wait: bool = False,
    *,
    label: str | None = None,
    key: str | None = None,
) -> Plan[Receipt]:
    """Send samples that are already encoded, in one request. `label` names a CSV body's column."""
    path, query = model_path(name, "samples"), query_of(wait=bool(wait), label=label)
    receipt: Receipt = yield Call("POST", path, query, body, content_type, key_for(key), wait)
    return receipt


def send_queries(
    name: str,
    body: bytes,
    content_type: str,
    *,
    explain: bool = False,
    min_version: int | None = None,
) -> Plan[list[Prediction]]:
    """Predict rows that are already encoded, in one request."""
    query = query_of(explain=bool(explain), min_version=min_version)
    reply = yield Call("POST", model_path(name, "predict"), query, body, content_type)
    return reply if isinstance(reply, list) else [reply]


def _write(
    name: str,
    route: str,
    batches: Iterator[Packed],
    receipt: Any,
    wait: bool,
    key: str | None,
    amend: bool = False,
) -> Plan[None]:
    """Post the batches one at a time, which keeps their order, and sum the replies."""
    path = model_path(name, route)
    try:
        for number, (batch, waits) in enumerate(_marking_last(batches, wait)):
            query = query_of(wait=waits, amend=bool(amend))
            call = Call("POST", path, query, batch.body, MSGPACK, key_for(key, number), waits)
            try:
                reply = yield call
            except DogvaneError as error:
                renumber(error, batch.start)
                raise
            for field, value in reply.items():
                if field in _SUMMED and field in receipt:
                    receipt[field] += value
                elif value is not None:
                    receipt[field] = value
        if "notes" in receipt:
            receipt["notes"] = list(dict.fromkeys(receipt["notes"]))
        if wait and "state" not in receipt:
            receipt["state"] = yield Call("GET", model_path(name))
    except DogvaneError as error:
        error.accepted += receipt["accepted"]
        raise


def _marking_last(batches: Iterator[Packed], mark: bool) -> Iterator[tuple[Packed, bool]]:
    if not mark:
        # Looking ahead would hold back a batch from a source that is live.
        yield from ((batch, False) for batch in batches)
        return
    batch = next(batches, None)
    while batch is not None:
        following = next(batches, None)
        yield batch, following is None
        batch = following


def _check(batch_size: int | None) -> None:
    if batch_size is not None and batch_size < 1:
        raise InvalidInput("`batch_size` must be at least 1")
