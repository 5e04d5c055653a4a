"""The names of keys and channels. Only `samples` and `updates` are public."""

from functools import lru_cache
from typing import NamedTuple

FORMAT = 3
"""The version of this layout, which each model's `meta` holds."""


class Keys(NamedTuple):
    """A model's keys. They share a hash tag, and every script gets all of them, in this order."""

    samples: str
    """Stream: the entries since the checkpoint."""
    meta: str
    """Hash: owner, generation, the published state, cursors and byte counts."""
    checkpoint: str
    """String. Like a blob or a snapshot, it may be a reference to pieces (pieces.py)."""
    record: str
    """List: the changes of settings and schema against which new samples are checked."""
    blobs: str
    """Hash: the payloads of large entries, which are kept out of the stream and out of Lua."""
    blob_offsets: str
    receipts: str
    """Hash: the reply to each idempotency key."""
    receipt_times: str
    case_index: str
    """Hash: from each case's id to its number and its verdict (lua/index.lua)."""
    replaced_verdicts: str
    """Hash: the earlier verdicts of the cases that were corrected."""
    answered: str
    """Sorted set: the cases whose labels are held behind an open one."""
    case_pieces: str
    """Hash: the checkpoint's casebook (cases/saved.py)."""
    pending: str
    """This key and the next seven hold the predictions of formats 1 and 2, until they are cases."""
    queue: str
    held: str
    labelled: str
    labelled_times: str
    shapes: str
    answers: str
    pending_times: str
    snapshots: str
    snapshot_notes: str
    inputs: str
    """Hash: what the predicted rows are usually like, and the input alarms that stand."""
    tombstone: str
    """Tells an owner that its model was deleted, and not lost."""


def model_key(name: str, part: str) -> str:
    return f"dogvane:{{{name}}}:{part}"


@lru_cache(maxsize=16_384)
def keys_of(name: str) -> Keys:
    return Keys(*(model_key(name, field) for field in Keys._fields))


def updates_channel(name: str) -> str:
    return model_key(name, "updates")


# No model's name begins with an underscore.
MODELS = "dogvane:{_}:models"
MODELS_REVISION = "dogvane:{_}:revision"
REPLICAS = "dogvane:{_}:replicas"
EVERYONE = "dogvane:{_}:notices"
INBOX_PREFIX = "dogvane:{_}:inbox:"
