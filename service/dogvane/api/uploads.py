"""Reading a request's body within limits of size, time and total memory, and pacing large ones."""

import asyncio
import contextlib
import functools
import zlib
from collections.abc import AsyncIterator

from aiohttp import HttpVersion11, hdrs, web
from aiohttp.http import HttpProcessingError

from dogvane.api.refusals import UploadStalled
from dogvane.config import Config
from dogvane.errors import InvalidInput, Overloaded, TooLarge, UnsupportedFormat, quoted
from dogvane.journal.guarded import Demand, compute

_GZIP = 16 + zlib.MAX_WBITS
_MOST_GZIP_MEMBERS = 1024
_SMALL_BYTES = 1 << 16
"""A body up to this size is neither paced nor counted against --max-upload-bytes."""
_SLOWEST_BYTES_PER_SECOND = 50e6
"""A turn lasts no longer than its body takes at this rate, in case its request only waits."""
_REST_SHARE = 0.5
"""The pause after a turn, as a share of its time. The learner and Redis catch up meanwhile."""


class Uploads:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.held_bytes = 0
        self._small_bytes = min(_SMALL_BYTES, config.max_body_bytes, config.max_import_bytes)

    def already_received(self, request: web.BaseRequest) -> bytes | None:
        """The body, if it is small and plain and came with the headers, as most do."""
        content = request.content
        if content.total_bytes > self._small_bytes or hdrs.CONTENT_ENCODING in request.headers:
            return None
        return content.read_nowait() if content.is_eof() and not content.exception() else None


class Upload:
    """One body. Its bytes count against the server's total until `release`."""

    __slots__ = ("_all", "_held_bytes", "_limit", "_most_bytes")

    def __init__(self, uploads: Uploads, limit: str) -> None:
        """`limit` names the field of the configuration that bounds this body."""
        self._all = uploads
        self._limit = limit
        self._most_bytes: int = getattr(uploads.config, limit)
        self._held_bytes = 0

    async def read(self, request: web.BaseRequest) -> bytes:
        encoding = request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower()
        if encoding not in ("identity", "gzip", "x-gzip"):
            raise UnsupportedFormat(f"the encoding {quoted(encoding)} is not read here; use gzip")
        try:
            body = await self._receive(request)
        except (web.RequestPayloadError, HttpProcessingError, OSError):
            raise InvalidInput("the body was cut short") from None
        if encoding != "identity":
            body = await compute(lambda: self._inflate(body), long=len(body) > 1024)
            self._hold(len(body))
        return body

    def release(self) -> None:
        self._all.held_bytes -= self._held_bytes
        self._held_bytes = 0

    async def _receive(self, request: web.BaseRequest) -> bytes:
        self._check(request.content_length or 0)
        # HTTP/1.0 has no interim replies, so its client would take this for the answer.
        expects = request.headers.get(hdrs.EXPECT, "").lower() == "100-continue"
        if expects and request.version >= HttpVersion11 and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        seconds = self._all.config.upload_timeout_seconds
        chunks, size = [], 0
        try:
            async with asyncio.timeout(seconds):
                while not request.content.at_eof():
                    chunk, _ = await request.content.readchunk()
                    chunks.append(chunk)
                    size += len(chunk)
                    self._hold(size)
        except TimeoutError:
            raise UploadStalled(
                f"the body did not arrive within {seconds:g} s (--upload-timeout-seconds)"
            ) from None
        return b"".join(chunks)

    def _inflate(self, packed: bytes) -> bytes:
        parts, size = [], 0
        for _ in range(_MOST_GZIP_MEMBERS):
            inflater = zlib.decompressobj(_GZIP)
            try:
                parts.append(inflater.decompress(packed, self._most_bytes + 1 - size))
            except zlib.error:
                raise InvalidInput("the body is not valid gzip") from None
            size += len(parts[-1])
            self._check(size)
            if not inflater.eof:
                raise InvalidInput("the gzip body is cut short")
            if not (packed := inflater.unused_data):
                return b"".join(parts)
        raise InvalidInput(f"the gzip body has more than {_MOST_GZIP_MEMBERS} members")

    def _check(self, size: int) -> None:
        if size > self._most_bytes:
            flag = self._limit.replace("_", "-")
            raise TooLarge(f"the body is larger than {self._most_bytes} bytes (--{flag})")

    def _hold(self, size: int) -> None:
        self._check(size)
        if size <= _SMALL_BYTES:
            return
        others = self._all.held_bytes - self._held_bytes
        if others and others + size > self._all.config.max_upload_bytes:
            raise Overloaded("too many large bodies are being handled at once (--max-upload-bytes)")
        self._all.held_bytes, self._held_bytes = others + size, size


class Pacer:
    """Makes large bodies take turns while predictions are in demand.

    Handled side by side they would fill the event loop and every core, and predictions would wait.
    """

    def __init__(self, demand: Demand) -> None:
        self._demand = demand
        self._lock = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def turn(self, size: int) -> AsyncIterator[None]:
        if size < _SMALL_BYTES or not self._demand.high:
            yield
            return
        await self._lock.acquire()
        loop = asyncio.get_running_loop()
        began = loop.time()
        end = functools.cache(self._lock.release)  # The first of the two timers releases it.
        loop.call_later(size / _SLOWEST_BYTES_PER_SECOND, end)
        try:
            yield
        finally:
            loop.call_later((loop.time() - began) * _REST_SHARE, end)
