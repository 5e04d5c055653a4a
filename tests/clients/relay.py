"""A loopback proxy that misbehaves on cue, in front of a real server or of nothing."""

import http.client
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

LOSE_REPLY = "lose the reply"
CUT_SHORT = "send half of the reply"
FORWARD = "forward"


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = ()


class Seen(NamedTuple):
    method: str
    path: str
    headers: object
    body: bytes


def answer(document, status=200):
    return Reply(status, json.dumps(document).encode())


def refusal(status, code, message="try later", retry_after=None):
    headers = () if retry_after is None else (("Retry-After", str(retry_after)),)
    return answer({"error": {"code": code, "message": message}}, status)._replace(headers=headers)


def events(*pairs):
    """An event stream that ends, as a lost connection does, after these (type, data) pairs."""
    text = ": hello\n\n" + "".join(
        f"event: {kind}\ndata: {json.dumps(data, ensure_ascii=False)}\n\n" for kind, data in pairs
    )
    return Reply(200, text.encode(), (("Content-Type", "text/event-stream"),))


class Relay(ThreadingHTTPServer):
    """Takes the next step of `script` for each request, then `otherwise` for the rest."""

    def __init__(self, upstream=None, otherwise=FORWARD):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream, self.otherwise = upstream, otherwise
        self.script, self.seen = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class Nobody(socket.socket):
    """A port that is ours, and on which nothing listens."""

    def __init__(self):
        super().__init__()
        self.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.getsockname()[1]}"


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        relay = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        relay.seen.append(Seen(self.command, self.path, self.headers, body))
        reply = step = relay.script.pop(0) if relay.script else relay.otherwise
        if step in (FORWARD, LOSE_REPLY, CUT_SHORT) and relay.upstream:
            reply = self.forward(body)
        if step == LOSE_REPLY:
            return
        self.send_response(reply.status)
        for header in (*reply.headers, ("Content-Length", str(len(reply.body)))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply.body[: len(reply.body) // 2] if step == CUT_SHORT else reply.body)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = respond

    def forward(self, body):
        connection = http.client.HTTPConnection(self.server.upstream.removeprefix("http://"))
        try:
            headers = {key: value for key, value in self.headers.items() if key.lower() != "host"}
            connection.request(self.command, self.path, body, headers)
            reply = connection.getresponse()
            kept = [h for h in reply.getheaders() if h[0] in ("Content-Type", "Retry-After")]
            return Reply(reply.status, reply.read(), tuple(kept))
        finally:
            connection.close()

    def log_message(self, *arguments):
        pass
