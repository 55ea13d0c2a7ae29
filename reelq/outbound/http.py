"""HTTP that cannot be steered at private addresses, and whose errors never quote a URL."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection
from werkzeug.http import parse_date

from reelq.base import urls
from reelq.base.errors import BadInput, Outage
from reelq.settings import settings


def _connect(connection: HTTPConnection, allowed: str) -> socket.socket:
    """Connects to the very address that was judged, so a second lookup cannot swap it."""
    host, port = connection.host, connection.port
    found = [str(info[4][0]) for info in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    addresses = [address for address in found if urls.may_connect(host, address, allowed)]
    if not addresses:
        message = f"{host} is a private address. To allow it, add it to REELQ_ALLOW_HOSTS."
        raise BadInput("address_not_allowed", message)
    timeout: Any = connection.timeout
    for address in addresses[:-1]:
        try:
            return socket.create_connection((address, port), timeout)
        except OSError:
            continue
    return socket.create_connection((addresses[-1], port), timeout)


def _guarded(pool: Any, allowed: str) -> type:
    """A pool class whose every connection is judged, which covers each redirect."""
    judged = type(
        "Guarded", (pool.ConnectionCls,), {"_new_conn": lambda self: _connect(self, allowed)}
    )
    return type("GuardedPool", (pool,), {"ConnectionCls": judged})


@contextmanager
def request(
    method: str, url: str, *, trusting: str = "", timeout: float | None = None, **options: Any
) -> Iterator[requests.Response]:
    """The body is read inside the block. `trusting` is a host that the operator has named."""
    allowed, adapter = f"{settings().allow_hosts},{trusting}", HTTPAdapter()
    adapter.poolmanager.pool_classes_by_scheme = {
        "http": _guarded(urllib3.HTTPConnectionPool, allowed),
        "https": _guarded(urllib3.HTTPSConnectionPool, allowed),
    }
    timeout = timeout or settings().http_timeout_seconds
    with requests.Session() as session:
        session.trust_env = False  # a proxy would connect in our place, and .netrc is not theirs
        session.max_redirects = 10
        session.headers["User-Agent"] = "reelq"
        for scheme in ("http://", "https://"):
            session.mount(scheme, adapter)
        options.setdefault("allow_redirects", method == "GET")
        try:
            with session.request(method, url, stream=True, timeout=timeout, **options) as response:
                yield response
        except requests.TooManyRedirects:
            raise BadInput("too_many_redirects", "The URL redirects too many times.") from None
        except requests.exceptions.SSLError:
            raise Outage("tls_failed", "The server's certificate could not be verified.") from None
        except (
            requests.ConnectionError,
            requests.Timeout,
            requests.exceptions.ChunkedEncodingError,
        ) as error:
            if isinstance(error, requests.Timeout) or "timed out" in str(error):
                raise Outage("timed_out", f"The server did not answer in {timeout:g} s.") from None
            raise Outage("connection_failed", "The connection to the server failed.") from None
        except (requests.RequestException, urllib3.exceptions.HTTPError, UnicodeError):
            raise BadInput("invalid_url", "The URL, or where it leads, cannot be used.") from None


def retry_after(response: requests.Response) -> float | None:
    value = response.headers.get("Retry-After", "")
    if date := parse_date(value):
        return max(0, date.timestamp() - time.time())
    return float(value) if value.isdecimal() else None
