"""How a server is reached: its address, the authorities to trust, and any proxy on the way."""

import ipaddress
import os
import ssl
import urllib.request
from collections.abc import Callable, Sequence
from typing import TypeVar

import httpx

from dogvane_client.errors import InvalidInput

DEFAULT_URL = "http://127.0.0.1:8421"

# Each subscription holds a connection, so a limit could leave other calls waiting for ever.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=32)

Transport = TypeVar("Transport")


def base_of(text: str) -> httpx.URL:
    text = text.strip()
    try:
        url = httpx.URL(_with_scheme(text))
        usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable or url.query or url.fragment:
        raise InvalidInput(f"the server's URL must look like {DEFAULT_URL}")
    return url


def shown(url: httpx.URL) -> str:
    return str(url.copy_with(userinfo=b"")).rstrip("/")


def transports(
    kind: Callable[..., Transport], urls: Sequence[httpx.URL], trust: ssl.SSLContext
) -> dict[str, Transport]:
    """The `mounts` for httpx, which would otherwise set up even proxies that are not needed."""
    return {f"{url.scheme}://{url.netloc.decode()}": _transport(kind, url, trust) for url in urls}


def trust_for(urls: Sequence[httpx.URL], ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext:
    if ca_file:
        try:
            return ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            reason = (
                "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
            )
            raise InvalidInput(f"cannot use the CA file {os.fspath(ca_file)}: {reason}") from None
    if any(url.scheme == "https" for url in urls):
        return httpx.create_ssl_context()
    # Loading the usual certificates takes longer than most commands do.
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _transport(kind: Callable[..., Transport], url: httpx.URL, trust: ssl.SSLContext) -> Transport:
    proxies = urllib.request.getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    # A proxy cannot reach this machine's loopback.
    direct = _is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode())
    if direct or scheme not in proxies:
        return kind(verify=trust, limits=_LIMITS)
    try:
        return kind(verify=trust, limits=_LIMITS, proxy=_with_scheme(proxies[scheme]))
    except ImportError:
        fault = "names a SOCKS proxy, which needs `pip install 'httpx[socks]'`"
    except (ValueError, httpx.InvalidURL):
        fault = "must be an http://, https://, socks5:// or socks5h:// address"
    raise InvalidInput(
        f"{scheme.upper()}_PROXY {fault}; to go without the proxy, add {url.host} to NO_PROXY"
    )


def _with_scheme(address: str) -> str:
    return address if "://" in address else f"http://{address}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
