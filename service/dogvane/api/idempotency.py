"""The Idempotency-Key header, and the digest that tells a retry from another request."""

import re

import msgspec
import xxhash
from aiohttp import web

from dogvane.errors import InvalidInput
from dogvane.store.stream import Key

LONGEST_KEY = 255

_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])+)"')
"""A structured field's string (RFC 9651), the form that the IETF's draft gives this header."""
_ESCAPE = re.compile(r"\\(.)")
_ABOUT_THE_REPLY = ("wait", "timeout")
"""These parameters change nothing that is stored, so a retry may differ in them."""


def key_of(request: web.BaseRequest, body: bytes) -> Key | None:
    sent = request.headers.get("Idempotency-Key")
    if sent is None:
        return None
    quoted = _QUOTED.fullmatch(sent)
    text = _ESCAPE.sub(r"\1", quoted[1]) if quoted else sent
    if not (0 < len(text) <= LONGEST_KEY and text.isascii() and text.isprintable()):
        raise InvalidInput(f"an Idempotency-Key is 1 to {LONGEST_KEY} printable ASCII characters")
    return Key(text, _digest(request, body), sent if quoted else None)


def _digest(request: web.BaseRequest, body: bytes) -> str:
    """Its first part is the whole digest that release 0.1 stored, so that those still match."""
    content = xxhash.xxh3_128(f"{request.method} {request.path}\n".encode())
    content.update(body)
    pairs = [pair for pair in request.query.items() if pair[0] not in _ABOUT_THE_REPLY]
    # Sorted by name alone, since the order of a repeated parameter's values may matter.
    query = msgspec.json.encode(sorted(pairs, key=lambda pair: pair[0]))
    return f"{content.hexdigest()}.{xxhash.xxh3_64_hexdigest(query)}"
