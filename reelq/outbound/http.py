"""Make one outgoing HTTP request, with a deadline and a guard against private IP addresses.

Error messages never quote the URL, which may hold credentials.
"""

import errno
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import requests
import urllib3
from werkzeug.http import parse_date

from reelq.base.errors import BadInput, Fault, Outage
from reelq.outbound.connections import guarded_adapter
from reelq.outbound.limits import Deadline
from reelq.settings import settings

READ_BYTES = 2**16


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: Iterator[bytes]  # Raises requests.RequestException if the body breaks off.
    url: str  # After any redirect.

    @property
    def retry_after(self) -> float | None:
        value = self.headers.get("Retry-After", "")
        if date := parse_date(value):
            return max(0, date.timestamp() - time.time())
        return float(value) if value.isdecimal() else None


@contextmanager
def request(
    method: str, url: str, limit: Deadline, *, trusting: str = "", **options: Any
) -> Iterator[Reply]:
    """Send a request and yield the reply, whose body must be read inside the `with` block.

    `trusting` names a host that this request may reach even at a private IP address, in addition to
    the hosts in the `allow_hosts` setting.
    """
    options.setdefault("allow_redirects", method == "GET")
    with limit, _session(f"{settings().allow_hosts},{trusting}", limit) as session:
        try:
            with _send(session, method, url, timeout=limit.silent_seconds, **options) as response:
                if limit.expired:  # The deadline cut the connection, so headers may be missing.
                    raise requests.Timeout
                limit.answered()
                content = _content(response, limit)
                yield Reply(response.status_code, response.headers, content, response.url)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise _as_fault(error, limit) from None


def _session(allowed: str, limit: Deadline) -> requests.Session:
    session = requests.Session()
    # Ignore proxy environment variables and .netrc. A proxy would bypass our check for private IP
    # addresses, and passwords in the operator's .netrc must not be sent to a user's URL.
    session.trust_env = False
    session.max_redirects = 10
    session.headers["User-Agent"] = "reelq"
    session.hooks["response"].append(_skip_body_of_redirect)
    adapter = guarded_adapter(allowed, limit)
    for scheme in ("http://", "https://"):
        session.mount(scheme, adapter)
    return session


def _skip_body_of_redirect(response: requests.Response, **_: Any) -> None:
    """Close a redirect response without reading its body.

    Otherwise the `requests` library reads the whole body into memory, even with redirects disabled.
    """
    if response.is_redirect:
        response.close()


def _send(session: requests.Session, method: str, url: str, **options: Any) -> requests.Response:
    try:
        return session.request(method, url, stream=True, **options)
    except ValueError as error:
        # The `requests` library raises a plain ValueError for a malformed host or Location header.
        raise requests.exceptions.InvalidURL from error


def _content(response: requests.Response, limit: Deadline) -> Iterator[bytes]:
    """Yield the body, and report its progress to `limit`.

    `read1` returns whatever has arrived, so a slow body's rate is measured accurately, and no
    buffered bytes are lost if the connection breaks.
    """
    try:
        while data := response.raw.read1(READ_BYTES, decode_content=True):
            limit.moved(len(data))
            with limit.paused():
                yield data
    except urllib3.exceptions.DecodeError as error:
        raise requests.exceptions.ContentDecodingError(error) from error
    except urllib3.exceptions.HTTPError as error:
        raise requests.ConnectionError(error) from error
    # When `limit` expires, it shuts the socket down. Without a Content-Length, that looks like the
    # normal end of the body, so check whether the limit has expired.
    if limit.expired:
        raise requests.Timeout


def _as_fault(error: Exception, limit: Deadline) -> Fault:
    if limit.expired or limit.seconds_left <= 0:
        return limit.fault()
    if isinstance(error, requests.TooManyRedirects):
        return BadInput("too_many_redirects", "The URL redirects too many times.")
    if isinstance(error, requests.exceptions.SSLError):
        return Outage("tls_failed", "The server's certificate could not be verified.")
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return Outage("timed_out", f"The server did not answer in {limit.silent_seconds:g} s.")
    if isinstance(error, requests.ConnectionError):
        return Outage("connection_failed", _why_no_connection(error))
    return BadInput("invalid_url", "The URL, or a URL that it redirects to, cannot be used.")


def _why_no_connection(error: BaseException | None) -> str:
    while error:
        if isinstance(error, socket.gaierror):
            return "The server's name cannot be found. Check the URL for a misspelling."
        if isinstance(error, ConnectionRefusedError):
            return (
                "The server refused the connection. Check the port, and that the server is running."
            )
        if isinstance(error, OSError) and error.errno in (errno.ENETUNREACH, errno.EHOSTUNREACH):
            return "There is no route to the server from this machine."
        error = error.__cause__ or error.__context__
    return "The connection to the server broke off."
