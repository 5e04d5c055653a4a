"""A prediction that is kept for its label, packed small, since millions may wait for weeks.

It is the length of its first part in digits, a space, and two parts: the answer that was served,
and the features with the model's token. A part is the digest of its shape, then its values. The
shape, which is its names and how they nest, is stored once for all that share it.
In format 1 the answer and the rest were JSON, and stored apart.
"""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from dogvane.errors import UnreadableModel
from dogvane.formats.saved import entries
from dogvane.formats.saved.entries import FORMAT, Held
from dogvane.model.shapes import Prediction
from dogvane.samples.sample import Features

_DIGEST_BYTES = 8

_Shape = tuple["str | tuple[str, _Shape]", ...]
_Values = tuple[list[Any], bytes]


class Packer:
    def __init__(self) -> None:
        self.shapes: dict[bytes, bytes] = {}
        """Those of all that it has packed, by digest."""
        self._digests: dict[_Shape | None, bytes] = {}

    def pack(self, answer: Prediction, features: Features, served: bytes) -> bytes:
        document = msgspec.to_builtins(answer)
        shares = document.get("probabilities")
        if shares and list(shares.values()) == _of_two(answer.probability):
            document["probabilities"] = dict.fromkeys(shares)
        first = self._part(document, b"")
        return b"%d %b%b" % (len(first), first, self._part(features, served))

    def _part(self, document: Any, served: bytes) -> bytes:
        shape, values = None, document
        if type(document) is dict:
            shape = _split(document, values := [])
        if (digest := self._digests.get(shape)) is None:
            text = msgspec.json.encode(shape)
            digest = hashlib.blake2b(text, digest_size=_DIGEST_BYTES).digest()
            self._digests[shape], self.shapes[digest] = digest, text
        try:
            return digest + msgspec.msgpack.encode((values, served))
        except OverflowError:  # An integer beyond 64 bits.
            return digest + msgspec.json.encode((values, served))


class Unpacker:
    """Reads values as the store gives them: each after its place in the queue and a space."""

    def __init__(self, shapes: Mapping[bytes, bytes | None]) -> None:
        self._shapes = {
            digest: msgspec.json.decode(text) for digest, text in shapes.items() if text
        }

    def answer(self, value: bytes) -> Prediction:
        if value.startswith(b"{"):
            return entries.decode(value, Prediction)
        document, _ = self._part(value, 0)
        if None in (shares := document.get("probabilities") or {}).values():
            shares.update(zip(list(shares), _of_two(document["probability"]), strict=True))
        return msgspec.convert(document, Prediction)

    def held(self, id_: str, value: bytes) -> Held | None:
        """None if its features were not kept."""
        if value.startswith(b"{"):
            return entries.decode(value, Held)
        features, served = self._part(value, 1) if value else (None, b"")
        return None if features is None else Held(FORMAT, id_, features, served)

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


def _split(document: dict[str, Any], values: list[Any]) -> _Shape:
    """The document's shape. Its values are added to the list."""
    if dict not in map(type, document.values()):
        values += document.values()
        return tuple(document)
    shape: list[str | tuple[str, _Shape]] = []
    for key, value in document.items():
        if type(value) is dict:
            shape.append((key, _split(value, values)))
        else:
            shape.append(key)
            values.append(value)
    return tuple(shape)


def _join(shape: list[Any], values: Iterator[Any]) -> dict[str, Any]:
    document = {}
    for key in shape:
        if type(key) is str:
            document[key] = next(values)
        else:
            document[key[0]] = _join(key[1], values)
    return document
