"""The live page: the files in static/, a route for each.

The files hold no data, so they need no token. The JavaScript client is served beside them.
"""

from collections.abc import Iterator
from pathlib import Path

import xxhash
from aiohttp import hdrs, web

from dogvane.api.access import Right
from dogvane.api.route import AnyQuery, Call, Route

_STATIC = Path(__file__).parents[1] / "static"
# A wheel holds a copy of the client. A checkout has it only once, in its own folder.
_PACKAGED = _STATIC.with_name("client")
_CLIENT = _PACKAGED if _PACKAGED.is_dir() else _STATIC.parents[3] / "clients/js"
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to parse any string as HTML.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    # Checked on each load, so that an upgrade never mixes old modules with new ones.
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "; ".join(_POLICY),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def _route(path: str, file: Path) -> Route:
    body, media_type = file.read_bytes(), _MEDIA_TYPES[file.suffix]
    tag = xxhash.xxh3_64_hexdigest(body)
    headers = {**_HEADERS, hdrs.ETAG: f'"{tag}"'}

    async def page(call: Call[AnyQuery]) -> web.Response:
        """The live page, or one of its files."""
        if any(held.value in (tag, "*") for held in call.request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        return web.Response(body=body, headers=headers, content_type=media_type, charset="utf-8")

    return Route("GET", path, page, Right.NONE, {200: media_type, 304: None}, AnyQuery)


def _routes() -> Iterator[Route]:
    index = _STATIC / "index.html"
    yield _route("/", index)
    for folder, pattern in ((_STATIC, "**/[!.]*"), (_CLIENT, "*.js"), (_CLIENT, "lib/*.js")):
        for file in sorted(folder.glob(pattern)):
            if file.suffix in _MEDIA_TYPES and file != index:
                yield _route(f"/static/{file.relative_to(folder).as_posix()}", file)


ROUTES = list(_routes())
