"""The address of Redis, parsed from a URL. No message repeats the URL: it may hold a password."""

import contextlib
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote

from redis.asyncio.connection import (
    AbstractConnection,
    Connection,
    SSLConnection,
    UnixDomainSocketConnection,
)

from dogvane.errors import InvalidInput

Endpoint = tuple[str, int]
"""A host and a port, or a socket's path and 0."""
Kind = Literal["single", "sentinel", "cluster"]

_SCHEMES: dict[str, Kind] = {
    "redis": "single",
    "rediss": "single",
    "unix": "single",
    "redis+sentinel": "sentinel",
    "rediss+sentinel": "sentinel",
    "redis+cluster": "cluster",
    "rediss+cluster": "cluster",
}
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_cert_reqs", "ssl_check_hostname")
_LOGIN_OPTIONS = ("username", "password", "sentinel_username", "sentinel_password")
# Common in URLs written for other programs, and without effect here.
_IGNORED_OPTIONS = ("protocol", "decode_responses", "socket_timeout", "socket_connect_timeout")


class _BufferedUnixConnection(UnixDomainSocketConnection):
    """A Unix socket's send buffer never grows, so a large block would need many writes."""

    async def _connect(self) -> None:
        await super()._connect()  # type: ignore[no-untyped-call]
        if self._writer is not None:
            with contextlib.suppress(OSError):
                raw = self._writer.get_extra_info("socket")
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)


@dataclass(frozen=True)
class Address:
    kind: Kind
    seeds: tuple[Endpoint, ...]
    service: str = ""
    db: int = 0
    tls: bool = False
    options: dict[str, str] = field(default_factory=dict, repr=False)
    diagnose: Callable[[], str | None] = field(default=lambda: None, compare=False)
    """Says why the server is down, if a cause such as a full disk is known."""

    def connection(self, endpoint: Endpoint, *, sentinel: bool = False) -> AbstractConnection:
        """Make a RESP2 connection that neither retries nor times out by itself."""
        prefix = "sentinel_" if sentinel else ""
        common: dict[str, Any] = {
            "username": self.options.get(prefix + "username"),
            "password": self.options.get(prefix + "password"),
            "db": 0 if sentinel else self.db,
            "protocol": 2,
            "driver_info": None,
            "socket_timeout": None,
            "socket_connect_timeout": None,
            "socket_read_size": 1 << 18,
        }
        host, port = endpoint
        if port == 0:
            return _BufferedUnixConnection(path=host, **common)
        if not self.tls:
            return Connection(host=host, port=port, **common)
        common |= {key: self.options[key] for key in _TLS_OPTIONS if key in self.options}
        check = self.options.get("ssl_check_hostname", "true").lower()
        common["ssl_check_hostname"] = check not in ("false", "no", "0")
        return SSLConnection(host=host, port=port, **common)


def shown(endpoint: Endpoint) -> str:
    host, port = endpoint
    return f"{host}:{port}" if port else host


def parse_address(url: str) -> Address:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower().replace("valkey", "redis")
    if scheme not in _SCHEMES:
        raise InvalidInput(f"--redis-url must begin with one of {'://, '.join(_SCHEMES)}://")
    kind = _SCHEMES[scheme]
    rest, _, query = rest.partition("?")
    options = dict(parse_qsl(query))
    known = (*_TLS_OPTIONS, *_LOGIN_OPTIONS, "db")
    if options.keys() - {*known, *_IGNORED_OPTIONS}:
        raise InvalidInput(f"--redis-url has an unknown option; it takes {', '.join(known)}")
    place, slash, path = rest.partition("/")
    login, _, hosts = place.rpartition("@")
    user, _, password = login.partition(":")
    options |= {k: unquote(v) for k, v in (("username", user), ("password", password)) if v}
    service = ""
    try:
        if scheme == "unix":
            seeds: tuple[Endpoint, ...] = ((unquote(hosts + slash + path), 0),)
            path = ""
        else:
            port = 26379 if kind == "sentinel" else 6379
            seeds = tuple(_endpoint(host, port) for host in hosts.split(","))
        if kind == "sentinel":
            service, _, path = path.partition("/")
        db = int(options.get("db") or path or 0)
    except ValueError:
        raise InvalidInput(
            "--redis-url has a bad port or database number (percent-encode a password's / ? and @)"
        ) from None
    if kind == "sentinel" and not service:
        raise InvalidInput("--redis-url must name the service: redis+sentinel://HOST:PORT/SERVICE")
    if kind == "single" and len(seeds) > 1:
        raise InvalidInput("--redis-url lists several hosts: use redis+sentinel or redis+cluster")
    tls = scheme.startswith("rediss")
    _check_tls(options, tls)
    return Address(kind, seeds, unquote(service), db, tls, options)


def _check_tls(options: dict[str, str], tls: bool) -> None:
    if not tls and options.keys() & _TLS_OPTIONS:
        raise InvalidInput("--redis-url has options for TLS, so it must begin with rediss")
    if "ssl_cert_reqs" in options:
        wanted = options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
        if wanted not in ("none", "optional", "required"):
            raise InvalidInput("in --redis-url, ssl_cert_reqs must be none, optional or required")
    for key in _TLS_FILES:
        if key in options and not os.access(options[key], os.R_OK):
            raise InvalidInput(f"the file that --redis-url gives as {key} cannot be read")


def _endpoint(text: str, default_port: int) -> Endpoint:
    host, colon, port = text.rpartition(":")
    if not colon or text.endswith("]"):
        host, port = text, str(default_port)
    if not 0 < int(port) < 65536:
        raise ValueError(port)
    return host.strip("[]") or "localhost", int(port)
