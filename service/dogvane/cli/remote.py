"""What a model on a server knows of its input, so that a file can be checked before it is sent."""

import msgspec

from dogvane.errors import UnreadableModel
from dogvane.features.schema import Growth, Schema
from dogvane.samples.limits import Limits
from dogvane.settings import Settings
from dogvane_client import Client


def schema_of(client: Client, name: str) -> Schema:
    found = client.schema(name)
    # A newer server may have settings that this release has never heard of.
    known = {k: v for k, v in found["settings"].items() if k in Settings.__struct_fields__}
    fields = [(feature["name"], feature["type"]) for feature in found["features"]]
    whole = {"width": found["width"], "fields": fields, "classes": found["classes"]}
    try:
        schema = Schema(msgspec.convert(known, Settings), msgspec.convert(found["limits"], Limits))
        schema.extend(msgspec.convert(whole, Growth))
    except msgspec.ValidationError as error:
        raise UnreadableModel(f"the server's model needs a newer dogvane: {error}") from None
    return schema
