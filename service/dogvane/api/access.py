"""Who may read and write: bearer tokens, and keeping other sites' pages out."""

import hashlib
import ipaddress
import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

from aiohttp import hdrs, web

from dogvane.api.refusals import Forbidden, Unauthorized
from dogvane.config import Config
from dogvane.errors import InvalidInput, quoted

# Nobody can register a name under these, so nobody can point one at a visitor's own machine.
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".svc", ".home.arpa")
_COMMENT = re.compile(r"(^|\s)#.*")
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE",
    "Access-Control-Allow-Headers": (
        "Authorization, Content-Type, Content-Encoding, Idempotency-Key, If-None-Match,"
        " Last-Event-ID"
    ),
    "Access-Control-Max-Age": "600",
}


class Right(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class Gate:
    def __init__(self, config: Config) -> None:
        readers = _tokens(config.read_token, config.read_token_file)
        writers = _tokens(config.token, config.token_file)
        self._rights = dict.fromkeys(readers, Right.READ) | dict.fromkeys(writers, Right.WRITE)
        self._origins = {_as_browsers_send(origin) for origin in config.allow_origin}
        self._hosts = set(map(_bare_host, config.allow_host))

    def foreign_origin(self, request: web.BaseRequest) -> str | None:
        """The origin of a page from another site, if it is allowed in."""
        origin = request.headers.get(hdrs.ORIGIN)
        if origin is None or origin.partition("://")[2] == request.headers.get(hdrs.HOST):
            return None
        # Behind a proxy the Host may not be the browser's. No page can forge this header.
        if request.headers.get("Sec-Fetch-Site") == "same-origin":
            return None
        if origin.lower() not in self._origins and "*" not in self._origins:
            raise Forbidden(f"pages from {quoted(origin)} may not use this server (--allow-origin)")
        return origin

    def right(self, request: web.BaseRequest) -> Right:
        if not self._rights:
            host = _public_name(request.headers.get(hdrs.HOST, ""))
            if host is not None and host not in self._hosts and "*" not in self._hosts:
                raise Forbidden(
                    f"this server has no tokens, so it does not answer as {quoted(host)}"
                    " (--allow-host)"
                )
            return Right.WRITE
        scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        if scheme.lower() != "bearer":
            return Right.NONE
        return self._rights.get(_digest(token.strip()), Right.NONE)


def require(needed: Right, held: Right) -> None:
    if held >= needed:
        return
    if held == Right.NONE:
        raise Unauthorized("a valid token is needed, as 'Authorization: Bearer TOKEN' (--token)")
    raise Forbidden("this token may only read, and may not see raw data; use a write token")


def cors_headers(origin: str) -> dict[str, str]:
    return {
        "Access-Control-Allow-Origin": origin,
        "Access-Control-Expose-Headers": "ETag, Retry-After",
        "Vary": "Origin",
    }


def preflight() -> web.Response:
    return web.Response(status=204, headers=_PREFLIGHT)


def _as_browsers_send(origin: str) -> str:
    origin = origin.rstrip("/").lower()
    usual_port = {"http": ":80", "https": ":443"}.get(origin.partition(":")[0], "")
    return origin.removesuffix(usual_port)


def _digest(token: str) -> bytes:
    """Tokens are looked up by digest, so that the time of a lookup says nothing about them."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


def _tokens(given: Iterable[str], file: Path | None) -> list[bytes]:
    tokens = [token.strip() for token in given]
    if file is not None:
        try:
            lines = [_COMMENT.sub("", line) for line in file.read_text("utf-8-sig").splitlines()]
        except UnicodeError:
            raise InvalidInput(f"the token file {file} is not UTF-8 text") from None
        if not (found := [line.strip() for line in lines if line.strip()]):
            raise InvalidInput(f"the token file {file} holds no token")
        tokens += found
    if not all(token and token.isascii() and token.isprintable() for token in tokens):
        raise InvalidInput("a token must be printable ASCII, and not empty")
    return [_digest(token) for token in tokens]


def _bare_host(text: str) -> str:
    host = text.lower()
    host = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return host.rstrip(".")


@lru_cache(maxsize=64)
def _public_name(header: str) -> str | None:
    """The host's name, if it is one that a site could rebind to this machine."""
    host = _bare_host(header)
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host if "." in host and not host.endswith(_PRIVATE_SUFFIXES) else None
    return None
