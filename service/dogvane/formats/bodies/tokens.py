"""Measuring and splitting a JSON or msgpack document by walking over its tokens.

A decoder builds every value and holds the GIL until it is done. These loops build nothing, let
other threads run, and stop as soon as they know the answer.
"""

import re
from collections.abc import Iterator

import msgpack

_STRUCTURE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{,])|([\]}])', re.S)
_OPENS = 1
"""The group of `_STRUCTURE` that matches what comes just before a value."""
_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])


def json_exceeds(text: bytes, most: int) -> bool:
    """Whether the document has more than about `most` values, at any depth."""
    if len(text) <= 2 * most or sum(map(text.count, (b",", b"[", b"{"))) <= most:
        return False
    for token in _STRUCTURE.finditer(text):
        most -= token.lastindex == _OPENS
        if most < 0:
            return True
    return False


def msgpack_exceeds(data: bytes, most: int) -> bool:
    """The same for msgpack, which must be valid."""
    if len(data) <= most:
        return False
    unpacker = _unpacker(data)
    while most >= 0 and (at := unpacker.tell()) < len(data):
        if data[at] in _MAPS:
            most -= unpacker.read_map_header()
        elif data[at] in _ARRAYS:
            most -= unpacker.read_array_header()
        else:
            unpacker.skip()
    return most < 0


def json_items(text: bytes) -> Iterator[bytes]:
    """The items of a list, valid or not. A document that is no list is its own only item."""
    if not text.lstrip().startswith(b"["):
        yield text
        return
    depth, start = 0, text.index(b"[") + 1
    for token in _STRUCTURE.finditer(text, start):
        if not depth and token[0] in (b",", b"]"):
            yield text[start : token.start()]
            start = token.end()
        elif token.lastindex and token[0] != b",":
            depth += 1 if token.lastindex == _OPENS else -1


def msgpack_items(data: bytes) -> Iterator[bytes]:
    """The same for msgpack. It stops at the first item that is not valid."""
    unpacker = _unpacker(data)
    try:
        for _ in range(unpacker.read_array_header() if data[0] in _ARRAYS else 1):
            start = unpacker.tell()
            unpacker.skip()
            yield data[start : unpacker.tell()]
    except (ValueError, msgpack.UnpackException):
        return


def _unpacker(data: bytes) -> msgpack.Unpacker:
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    return unpacker
