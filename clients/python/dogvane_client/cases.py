"""The methods for cases, which are predictions made with an id, and for entities' histories."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from dogvane_client import records, shapes
from dogvane_client.calls import (
    Call,
    Plan,
    change,
    json_body,
    key_for,
    model_path,
    operation,
    query_of,
)
from dogvane_client.errors import InvalidInput
from dogvane_client.samples import write
from dogvane_client.shapes import Id, LabelReceipt

LABELS_A_REQUEST = 100_000


class CaseMethods:
    @operation
    def label(
        self,
        name: str,
        labels: shapes.LateLabel | Iterable[object],
        *,
        amend: bool | None = None,
        wait: bool = False,
        batch_size: int | None = None,
        key: str | None = None,
    ) -> Plan[LabelReceipt]:
        """Label cases or correct their labels, and return what became of each.

        Args:
            labels: One `{"id", "label"}`; an iterable of those or of `(id, label)` pairs; or a
                data frame with those two columns.
            amend: By default a different label corrects the earlier one, unless it is a label
                that was itself corrected. With True it always does, and with False never.

        The other arguments and the errors are those of `feed`.
        """
        if records.is_table(labels):
            from dogvane_client import tables

            labels = tables.late_labels(labels)
        return _send_labels(name, records.late_labels(labels), wait, key, batch_size, amend)

    @operation
    def withdraw(
        self, name: str, ids: Id | Iterable[Id], *, wait: bool = False, key: str | None = None
    ) -> Plan[LabelReceipt]:
        """Take back the labels of the cases `ids`, as if they had never had any. See `label`."""
        return _send_labels(name, ({"id": one, "label": None} for one in _each(ids)), wait, key)

    @operation
    def void(
        self, name: str, ids: Id | Iterable[Id], *, wait: bool = False, key: str | None = None
    ) -> Plan[LabelReceipt]:
        """Say that the outcome of the cases `ids` can never be known, so none is learned.

        The other arguments, the result and the errors are those of `label`.
        """
        return _send_labels(name, ({"id": one, "void": True} for one in _each(ids)), wait, key)

    @operation
    def complete_through(
        self, name: str, time: datetime | str | float, *, wait: bool = False
    ) -> Plan[LabelReceipt]:
        """Say that no labels are missing up to `time`, so that deadlines run on despite a silence.

        `time` is a datetime, ISO 8601 text or seconds since 1970, and is UTC if it has no zone.
        With `wait`, the result has the model's `state`. Raises `InvalidInput` if it is no time.
        """
        path, query = model_path(name, "labels"), query_of(wait=bool(wait))
        body = json_body({"complete_through": time}, "the time")
        return Call("POST", path, query, body, key=key_for(), waits=wait).reply()

    @operation
    def case(self, name: str, id: Id) -> Plan[shapes.Case]:
        """Return the case `id`: what was sent, what was predicted, and how it was labelled."""
        return Call("GET", model_path(name, "cases", str(id))).reply()

    @operation
    def erase_case(self, name: str, id: Id) -> Plan[None]:
        """Erase the case `id`. Snapshots and exports that were made earlier are not changed."""
        return Call("DELETE", model_path(name, "cases", str(id))).reply()

    @operation
    def refit(self, name: str) -> Plan[shapes.State]:
        """Refit a model from its cases now, and return its state. Raises `Conflict` if paused."""
        return change("POST", model_path(name, "refit"))

    @operation
    def thresholds(
        self, name: str, *, threshold: float | None = None, days: float | None = None
    ) -> Plan[shapes.Thresholds]:
        """Return what each threshold would have flagged among the settled cases, and calibration.

        `threshold` is tried beside the usual ones, and `days` counts the last so many settled
        days. Raises `Conflict` for a model that has no threshold.
        """
        query = query_of(threshold=threshold, days=days)
        return Call("GET", model_path(name, "thresholds"), query).reply()

    @operation
    def replay(
        self,
        name: str,
        cases: Sequence[shapes.PastCase],
        labels: Sequence[shapes.PastLabel],
        *,
        earlier: Sequence[shapes.PastCase] = (),
        wait: bool = False,
        key: str | None = None,
    ) -> Plan[shapes.ReplayReceipt]:
        """Send one stretch of history in one request: open the `cases`, then give the `labels`.

        Send the stretches in the order of their times, and end with `refit`. Cases whose ids are
        already kept are passed over. For a model with entities, repeat in `earlier` the cases of
        earlier stretches that the labels are for, so that each label counts from its own time.
        `wait`, `key` and the errors are as for `feed`.
        """
        path, query = model_path(name, "cases"), query_of(wait=bool(wait))
        body = json_body({"cases": cases, "labels": labels, "earlier": earlier}, "the history")
        return Call("POST", path, query, body, key=key_for(key), waits=wait).reply()

    @operation
    def entity(self, name: str, feature: str, value: Id) -> Plan[shapes.Entity]:
        """Return the history of one `value` of `feature`, which is one of the `entities`."""
        return Call("GET", model_path(name, "entities", feature, str(value))).reply()

    @operation
    def erase_entity(self, name: str, feature: str, value: Id) -> Plan[None]:
        """Erase the history of one `value` of `feature`. Its cases are kept."""
        return Call("DELETE", model_path(name, "entities", feature, str(value))).reply()


def page_of_cases(
    name: str, status: shapes.CaseStatus | None, after: Id | None, page_size: int
) -> Plan[tuple[list[shapes.Case], str | None]]:
    """Fetch some cases, and the value of `after` for the next page if there is one."""
    query = query_of(status=status, after=after, limit=page_size)
    page = yield Call("GET", model_path(name, "cases"), query)
    return page["cases"], page["next"]


def _each(ids: Id | Iterable[Id]) -> Iterator[Id]:
    if records.is_table(ids):
        raise InvalidInput("give the ids alone, such as one column of the table")
    return iter([ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else ids)


def _send_labels(
    name: str,
    labels: Iterable[records.Record],
    wait: bool,
    key: str | None,
    batch_size: int | None = None,
    amend: bool | None = None,
) -> Plan[LabelReceipt]:
    records.check_batch_size(batch_size)
    # The server sorts each request's labels into the order of their predictions. Large requests
    # therefore keep a file that is sorted by outcome from misleading the model.
    batches = records.packed(labels, batch_size or LABELS_A_REQUEST, most_bytes=8_000_000)
    receipt = LabelReceipt(accepted=0, position=None, duplicate=[], unknown=[], corrected=[])
    query = {} if amend is None else {"amend": "true" if amend else "false"}
    yield from write(name, "labels", batches, receipt, wait, key, query)
    return receipt
