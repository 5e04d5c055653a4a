"""The listening socket, with TLS if asked for."""

import asyncio
import contextlib
import logging
import os
import ssl
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.http import HttpProcessingError

from dogvane.api.server import Api
from dogvane.api.subscribers import watch_subscribers
from dogvane.config import Config
from dogvane.errors import InvalidInput, Unavailable

log = logging.getLogger(__name__)

_GRACE_SECONDS = 0.5
_READ_BYTES = 1 << 20


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp would log a malformed request in full, and it may hold a token."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError | ConnectionError)


log.addFilter(_is_our_fault)


@contextlib.asynccontextmanager
async def listening(api: Api, config: Config) -> AsyncIterator[str]:
    """Listen for the length of the block, and yield the URL."""
    tls = _tls(config)
    server = web.Server(
        api.handle,
        logger=log,
        access_log=None,
        auto_decompress=False,
        keepalive_timeout=config.idle_timeout_seconds,
        read_bufsize=_READ_BYTES,
    )
    runner = web.ServerRunner(server, shutdown_timeout=_GRACE_SECONDS)
    await runner.setup()
    watcher = asyncio.create_task(watch_subscribers(api.subscribers))
    try:
        site = web.TCPSite(runner, config.host, config.port, ssl_context=tls, backlog=4096)
        try:
            await site.start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise Unavailable(
                f"cannot listen on {config.host}:{config.port}: {cause} (--host, --port)"
            ) from error
        host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(config.host, config.host)
        host = f"[{host}]" if ":" in host else host
        yield f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}"
    finally:
        watcher.cancel()
        await runner.cleanup()


def _tls(config: Config) -> ssl.SSLContext | None:
    if config.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(config.tls_cert, config.tls_key, password="")
    except OSError as error:
        cause = (
            "it is not a PEM certificate with its key" if isinstance(error, ssl.SSLError) else None
        )
        raise InvalidInput(
            f"cannot use --tls-cert {config.tls_cert}: {cause or error.strerror}"
        ) from None
    return context
