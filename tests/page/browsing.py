"""Headless Chromium, ways to use the page, and a proxy that puts a server under a path."""

import contextlib
import http.client
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import sync_playwright

# Without these, Chromium calls its maker's servers in the background.
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
MARKUP = "<img src=x onerror=alert(1)>"

PAINTED_COLUMNS = """([chart, name]) => {
  const canvas = document.querySelector(`${chart} canvas`);
  const hex = getComputedStyle(canvas).getPropertyValue(name);
  const wanted = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  const columns = new Set();
  for (let at = 0; at < data.length; at += 4) {
    const near = wanted.every((value, i) => Math.abs(data[at + i] - value) < 6);
    if (near && data[at + 3] > 100) columns.add((at / 4) % canvas.width);
  }
  return columns.size / canvas.width;
}"""


def chromium_path():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextlib.contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium_path(), args=_FLAGS) as browser,
    ):
        yield browser


def shown(number, digits):
    return f"{number:+.{digits}f}".replace("-", "−")


def painted(page, chart, colour):
    """The share of a chart's width over which it has some of a colour."""
    return page.evaluate(PAINTED_COLUMNS, [f"#{chart}-chart", f"--{colour}"])


def facts(page, place):
    """The names and values in the description lists of a place."""
    pairs = "all => all.map((one) => [one.textContent, one.nextElementSibling.textContent])"
    return dict(page.locator(f"{place} dt").evaluate_all(pairs))


def predict(page, **fields):
    for label, value in fields.items():
        page.locator("#fields").get_by_label(label).fill(str(value))
    page.get_by_role("button", name="Predict").click()
    return page.locator("#prediction")


@contextlib.contextmanager
def under_prefix(server, prefix, **headers):
    """The address of `server` below `prefix`. Any other path is a 404. It sets `headers`."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            if not self.path.startswith(f"{prefix}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream = http.client.HTTPConnection("127.0.0.1", server.port)
            with contextlib.closing(upstream), contextlib.suppress(OSError):
                path = self.path.removeprefix(prefix)
                upstream.request(self.command, path, body, dict(self.headers) | headers)
                reply = upstream.getresponse()
                self.send_response_only(reply.status)
                for header in reply.getheaders():
                    if header[0] != "Transfer-Encoding":
                        self.send_header(*header)
                self.end_headers()
                while data := reply.read1():
                    self.wfile.write(data)
            return None

        do_GET = do_POST = do_PUT = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{prefix}"
        finally:
            proxy.shutdown()
