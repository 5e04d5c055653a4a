"""Requests as ready bytes, and just enough HTTP and RESP to see where a reply ends."""

import re
import socket
from typing import NamedTuple

from benchmarks.harness.checks import require

JSON, MSGPACK, CSV = "application/json", "application/msgpack", "text/csv"
PATIENCE_SECONDS = 120

_LENGTH = re.compile(rb"\r\nContent-Length: (\d+)")


class Request(NamedTuple):
    data: bytes
    model: str
    samples: int


def post(model, route, body, samples, media_type=JSON):
    head = (
        f"POST /v1/models/{model}/{route} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        f"Content-Type: {media_type}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return Request(head.encode() + body, model, samples)


def command(*words):
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)


def connect(address):
    """To a port on loopback, or to the path of a Unix socket."""
    if isinstance(address, int):
        connection = socket.create_connection(("127.0.0.1", address))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    else:
        connection = socket.socket(socket.AF_UNIX)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 22)
        connection.connect(address)
    connection.setblocking(False)
    return connection


def receive(connection):
    data = connection.recv(1 << 16)
    require(data, "the server closed a connection")
    return data


def http_reply(data):
    """True if the request was taken, False if the backlog is full, None while more is to come."""
    end = data.find(b"\r\n\r\n")
    if end < 0 or len(data) < end + 4 + int(_LENGTH.search(data, 0, end)[1]):
        return None
    if data.startswith(b"HTTP/1.1 20"):
        return True
    require(data.startswith(b"HTTP/1.1 429"), f"a request was refused: {data[:600]!r}")
    return False


def xadd_replies(count):
    """The like of `http_reply`, for a pipeline of so many XADDs."""

    def reply(data):
        if data.startswith(b"-") or b"\r\n-" in data:
            require(False, f"an XADD was refused: {data[-200:]!r}")
        return True if data.count(b"\r\n") == 2 * count else None

    return reply
