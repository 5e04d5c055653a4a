"""What a model on a server knows of its input, so that a file can be checked before it is sent."""

from typing import Any

import msgspec

from dogvane.core.limits import Limits
from dogvane.core.schema import Growth, Schema
from dogvane.core.settings import Settings
from dogvane.errors import UnreadableModel
from dogvane_client import Client


class _Model(msgspec.Struct):
    settings: dict[str, Any]
    limits: Limits
    schema: Growth


class _Export(msgspec.Struct):
    """The part of an export that is needed. Reading all of it would load numba."""

    model: _Model


def schema_of(client: Client, name: str) -> Schema:
    try:
        model = msgspec.json.decode(client.export(name), type=_Export).model
        # A newer server may have settings that this release has never heard of.
        known = {k: v for k, v in model.settings.items() if k in Settings.__struct_fields__}
        schema = Schema(msgspec.convert(known, Settings), model.limits)
    except msgspec.DecodeError as error:
        raise UnreadableModel(f"the server's model needs a newer dogvane: {error}") from None
    schema.extend(model.schema)
    return schema
