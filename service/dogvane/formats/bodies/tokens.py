"""Questions about a document that are answered by walking over its tokens, building nothing.

A decoder holds the GIL until it is done, and its errors name no keys. These loops give way to the
event loop, and stop as soon as they know.
"""

import math
import re

import msgpack
import msgspec

_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_STRUCTURE = re.compile(_STRING + rb"|([\[{,])|([\]}])", re.S)
_NUMBERS = re.compile(_STRING + rb"|(-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?)", re.S)
_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])


def json_exceeds(text: bytes, most: int) -> bool:
    """Whether it has more than about so many values, at any depth."""
    if len(text) <= 2 * most or sum(map(text.count, (b",", b"[", b"{"))) <= most:
        return False
    for token in _STRUCTURE.finditer(text):
        most -= token.lastindex == 1
        if most < 0:
            return True
    return False


def msgpack_exceeds(data: bytes, most: int) -> bool:
    """The same, for valid msgpack."""
    if len(data) <= most:
        return False
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    while most >= 0 and (at := unpacker.tell()) < len(data):
        if data[at] in _MAPS:
            most -= unpacker.read_map_header()
        elif data[at] in _ARRAYS:
            most -= unpacker.read_array_header()
        else:
            unpacker.skip()
    return most < 0


def first_too_large(text: bytes) -> int | None:
    """Where the first JSON number stands that no float can hold."""
    for token in _NUMBERS.finditer(text):
        if token[1] and math.isinf(float(token[1])):
            return token.start()
    return None


def path_at(text: bytes, offset: int) -> list[str | int]:
    """The keys and positions that lead to this byte, in JSON that is valid up to there."""
    path: list[bytes | int | None] = []
    for token in _STRUCTURE.finditer(text):
        mark = token[1] or token[2]
        if token.end() - bool(mark) >= offset:
            break
        if mark in (b"[", b"{"):
            path.append(0 if mark == b"[" else None)
        elif not path:
            break
        elif mark == b",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif mark:
            path.pop()
        elif path[-1] is None:
            path[-1] = token[0]
    decode = msgspec.json.decode
    return [step if isinstance(step, int) else decode(step) for step in path if step is not None]
