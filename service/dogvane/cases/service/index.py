"""What the store's index holds of a case."""

from functools import lru_cache
from itertools import takewhile

from dogvane.cases import block as verdicts
from dogvane.cases.block import Block, Status
from dogvane.samples.labels import Label, class_key
from dogvane.store import cases
from dogvane.store.cases import IndexRecord, key_of, verdict_of

_WITHOUT_LABEL = {
    verdicts.NO_LABEL: cases.NO_VERDICT,
    verdicts.VOID: cases.VOID,
    verdicts.UNRECORDED: cases.UNRECORDED,
}


@lru_cache(maxsize=1024)
def stored_verdict(label: Label | None, void: bool = False) -> bytes:
    """`label` is as `plain_label` gives it."""
    if label is None:
        return cases.VOID if void else cases.NO_VERDICT
    return verdict_of(class_key(str(label)))


def index_records(block: Block) -> list[IndexRecord]:
    """A case that a rollback took out of the model has no verdict here, so it takes one again."""
    records = []
    columns = block.columns[["number", "verdict", "undone_at"]].tolist()
    for id_, (number, code, undone_at) in zip(block.rows.ids, columns, strict=True):
        verdict, earlier = cases.NO_VERDICT, b""
        if not undone_at:
            verdict = _WITHOUT_LABEL[code] if code < 0 else stored_verdict(block.labels[code])
            since = takewhile(lambda one: not one.withdrawn, block.replaced.get(number, [])[::-1])
            told = [one for one in since if one.status != Status.DEFAULT]
            earlier = b"".join(stored_verdict(r.label, r.status is Status.VOID) for r in told)
        records.append(IndexRecord(key_of(id_), number, verdict, earlier))
    return records
