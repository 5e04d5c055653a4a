"""Reads the predictions that formats 1 and 2 kept for their labels.

In format 2, one is the length of its first part in digits, a space, and two parts: the answer that
was served, and the features with the model's token. A part is the digest of its shape, then its
values. The shape, which is its names and how they nest, was stored once for all that share it.
In format 1 the answer and the rest were JSON, and stored apart.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from dogvane.errors import UnreadableModel
from dogvane.formats.saved import entries
from dogvane.model.shapes import Prediction
from dogvane.samples.labels import Label
from dogvane.samples.sample import Features, Sample

_DIGEST_BYTES = 8

_Values = tuple[list[Any], bytes]


class KeptPrediction(msgspec.Struct, gc=False):
    features: Features
    id: str = ""
    served: bytes = b""
    """The model's token."""


class LabelledPrediction(msgspec.Struct, gc=False):
    """One item of an entry of the kind `labels`."""

    held: KeptPrediction
    label: Label
    weight: float = 1.0

    def sample(self) -> Sample:
        return Sample(self.held.features, self.label, self.weight)


class Unpacker:
    """Reads values as the store gives them: each after its place in the queue and a space."""

    def __init__(self, shapes: Mapping[bytes, bytes | None]) -> None:
        self._shapes = {
            digest: msgspec.json.decode(text) for digest, text in shapes.items() if text
        }

    def answer(self, value: bytes) -> Prediction | None:
        """None if a label brought the features, so that nothing was served."""
        if not value:
            return None
        if value.startswith(b"{"):
            return entries.decode(value, Prediction)
        document, _ = self._part(value, 0)
        if None in (shares := document.get("probabilities") or {}).values():
            shares.update(zip(list(shares), _of_two(document["probability"]), strict=True))
        return msgspec.convert(document, Prediction)

    def kept(self, value: bytes) -> KeptPrediction | None:
        """None if its features were not kept."""
        if value.startswith(b"{"):
            return entries.decode(value, KeptPrediction)
        features, served = self._part(value, 1) if value else (None, b"")
        return None if features is None else KeptPrediction(features, served=served)

    def _part(self, value: bytes, index: int) -> tuple[Any, bytes]:
        try:
            _, length, parts = value.split(b" ", 2)
            if not (part := parts[int(length) :] if index else parts[: int(length)]):
                return None, b""
            shape, data = self._shapes[part[:_DIGEST_BYTES]], part[_DIGEST_BYTES:]
            values, served = (_from_json if data.startswith(b"[") else _from_msgpack)(data)
            return (values if shape is None else _join(shape, iter(values))), served
        except (ValueError, KeyError, StopIteration, msgspec.DecodeError):
            raise UnreadableModel("a stored prediction is corrupt") from None


_from_json = msgspec.json.Decoder(_Values).decode
_from_msgpack = msgspec.msgpack.Decoder(_Values).decode


def _of_two(probability: float | None) -> list[float]:
    """The probabilities of two classes, which are left out where they follow from this."""
    return [] if probability is None else [1 - probability, probability]


def _join(shape: list[Any], values: Iterator[Any]) -> dict[str, Any]:
    document = {}
    for key in shape:
        if type(key) is str:
            document[key] = next(values)
        else:
            document[key[0]] = _join(key[1], values)
    return document
