"""The methods that send samples and rows to predict, in as many requests as needed."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dogvane_client import records
from dogvane_client.calls import MSGPACK, Call, Plan, key_for, model_path, operation, query_of
from dogvane_client.errors import DogvaneError, InvalidInput, renumber
from dogvane_client.records import Packed
from dogvane_client.shapes import Prediction, Receipt

QUERIES_A_REQUEST = 5_000

_SUMMED = ("accepted", "held", "duplicate", "unknown", "corrected", "notes")


class SampleMethods:
    @operation
    def feed(
        self,
        name: str,
        samples: Iterable[object],
        labels: str | Iterable[object] | None = None,
        *,
        weights: str | Iterable[object] | None = None,
        wait: bool = False,
        batch_size: int | None = None,
        key: str | None = None,
    ) -> Plan[Receipt]:
        """Send samples in order, each to be learned exactly once, and return how many were taken.

        Args:
            name: The model, which is created if it does not exist.
            samples: One `{"features", "label"}`; an iterable of those, of `(features, label)`
                pairs or of rows; a 2-D array; or a data frame.
            labels: A label for each row, or the name of their column. Default: "label".
            weights: A weight for each row, or the name of their column.
            wait: Return only once all is learned, with the model's `state`.
            batch_size: The most samples in one request. Requests are also cut at a megabyte.
            key: Names this call, so that repeating it, even from another process, adds nothing.

        Raises `InvalidSample` for a bad row, and `Conflict` if `key` was used for other samples.
        Any error's `accepted` says how many of the first samples are stored.
        """
        records.check_batch_size(batch_size)
        if records.is_table(samples):
            from dogvane_client import tables  # It needs NumPy, which only a table's user has.

            dense = yield from tables.needs_its_zeros(name, samples)
            batches = tables.labelled(samples, labels, weights, batch_size, dense)
        else:
            batches = records.packed(records.samples(samples, labels, weights), batch_size)
        receipt = Receipt(accepted=0, position=None)
        yield from write(name, "samples", batches, receipt, wait, key)
        return receipt

    @operation
    def send(
        self,
        name: str,
        body: bytes,
        content_type: str,
        wait: bool = False,
        *,
        label: str | None = None,
        key: str | None = None,
    ) -> Plan[Receipt]:
        """As `feed`, in one request, for a `body` that is already encoded as `content_type`.

        `label` names the column of labels in a CSV body.
        """
        path, query = model_path(name, "samples"), query_of(wait=bool(wait), label=label)
        return Call("POST", path, query, body, content_type, key_for(key), wait).reply()

    @operation
    def send_queries(
        self,
        name: str,
        body: bytes,
        content_type: str,
        *,
        explain: bool = False,
        trial: bool = False,
        min_version: int | None = None,
    ) -> Plan[list[Prediction]]:
        """As `predict`, in one request, for a `body` that is already encoded as `content_type`."""
        query = query_of(explain=bool(explain), trial=bool(trial), min_version=min_version)
        reply = yield Call("POST", model_path(name, "predict"), query, body, content_type)
        return reply if isinstance(reply, list) else [reply]


def predict(
    name: str,
    features: Iterable[object],
    *,
    id: str | int | None = None,
    ids: str | Iterable[object] | None = None,
    explain: bool = False,
    trial: bool = False,
    min_version: int | None = None,
    batch_size: int | None = None,
) -> Plan[Prediction | list[Prediction]]:
    """The plan of `Client.predict`. Each client declares that itself, to give its overloads."""
    records.check_batch_size(batch_size)
    batch_size = batch_size or QUERIES_A_REQUEST
    single = records.is_row(features)
    if (ids if single else id) is not None:
        raise InvalidInput("give `id` with one row, and `ids` with many")
    if single:
        batches = records.packed(records.queries([features], None if id is None else [id]), 1)
    elif records.is_table(features):
        from dogvane_client import tables

        dense = yield from tables.needs_its_zeros(name, features)
        batches = tables.unlabelled(features, ids, batch_size, dense)
    else:
        batches = records.packed(records.queries(features, ids), batch_size)
    query = query_of(explain=bool(explain), trial=bool(trial), min_version=min_version)
    predictions: list[Prediction] = []
    for batch in batches:
        call = Call("POST", model_path(name, "predict"), query, batch.body, MSGPACK)
        reply = yield from _numbered_from(batch.start, call)
        predictions += reply if isinstance(reply, list) else [reply]
    return predictions[0] if single else predictions


def _numbered_from(first_row: int, call: Call) -> Plan[Any]:
    """Make a call for one batch. An error names its row in the caller's whole input."""
    try:
        return (yield call)
    except DogvaneError as error:
        renumber(error, first_row)
        raise


def write(
    name: str,
    route: str,
    batches: Iterator[Packed],
    receipt: Any,
    wait: bool,
    key: str | None,
    query: Mapping[str, str] = {},
) -> Plan[None]:
    """Post the batches one at a time, which keeps their order, and sum the replies."""
    path = model_path(name, route)
    try:
        for number, (batch, waits) in enumerate(_marking_last(batches, wait)):
            asked = {**query, **query_of(wait=waits)}
            call = Call("POST", path, asked, batch.body, MSGPACK, key_for(key, number), waits)
            reply = yield from _numbered_from(batch.start, call)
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
    """Pair each batch with whether it is the last one, or with False throughout unless `mark`."""
    if not mark:
        # Looking ahead would delay each batch until a live source has produced the next.
        yield from ((batch, False) for batch in batches)
        return
    batch = next(batches, None)
    while batch is not None:
        following = next(batches, None)
        yield batch, following is None
        batch = following
