"""A fast path for playback that bypasses Flask, whose overhead would dominate these requests.

It serves GETs of segments, playlists and images, and players' POSTs of viewing statistics, with the
same replies as Flask's views. Everything else falls through to Flask: errors, conditional requests,
HEAD, and any Range other than a single `bytes=start-` or `bytes=start-end`.
"""

import re
import socket
import time
from functools import lru_cache
from http import HTTPStatus
from typing import Any

import gevent
from gunicorn import SERVER
from pydantic import ValidationError
from redis import RedisError
from werkzeug.http import http_date

from reelq.base.errors import Fault
from reelq.playback import views
from reelq.settings import settings
from webapp.playback import play, reports
from webapp.playback.replies import Reply
from webapp.server import headers, traffic
from webapp.server.clients import Client, Stalled

_PATH = re.compile(r"/play/([^/]+)/(.+)")
_RANGE = re.compile(r"bytes=(\d{1,15})-(\d{0,15})", re.ASCII)
_NEEDS_FLASK = ("IF-", "CONTENT-LENGTH", "TRANSFER-ENCODING", "EXPECT")
# On Linux, this flag lets the response's headers share a packet with the body.
_MORE_FOLLOWS = getattr(socket, "MSG_MORE", 0)
_date = lru_cache(1)(http_date)


def answer(request: Any, client: Client, peer: str) -> bool:
    """Try to answer a playback request straight on the client's socket, without Flask.

    Return False if nothing was sent, in which case the caller must pass the request to Flask.
    """
    if not (path := _PATH.fullmatch(request.path.removeprefix(settings().path_prefix))):
        return False
    began, address = time.monotonic(), _client_address(request, peer)
    if (request.method, path[2]) == ("POST", views.NAME):
        route, reply = reports.ROUTE, _take_report(request, path[1], address)
    else:
        route, reply = play.ROUTE, _reply_to(request, path)
    if not reply:
        return False

    def head(reply: Reply) -> bytes:
        traffic.note(request.method, route, {"name": path[2]}, reply.status.value, began, address)
        return _head(request, reply)

    # A body in memory, such as a playlist, is sent in full even if the request has a Range header.
    # The Flask route does the same.
    if isinstance(reply.body, bytes):
        client.sendall(head(reply) + reply.body)
        return True
    with reply.body as file:
        ranges = ",".join(value for name, value in request.headers if name == "RANGE")
        if not (part := _part(reply, ranges) if ranges else (0, reply)):
            return False
        start, reply = part
        client.sendall(head(reply), _MORE_FOLLOWS if reply.size else 0)
        client.sendfile(file, start, reply.size)
    return True


def _client_address(request: Any, peer: str) -> str:
    """The client's IP address, picked from X-Forwarded-For as `ProxyFix` does for Flask."""
    if not (hops := settings().proxies):
        return peer
    forwarded = ",".join(value for name, value in request.headers if name == "X-FORWARDED-FOR")
    addresses = forwarded.replace(",", " ").split()
    return addresses[-hops] if hops <= len(addresses) else peer


def _part(whole: Reply, header: str) -> tuple[int, Reply] | None:
    """The offset and the 206 reply for a Range header.

    None unless the header has a single range that starts within the file.
    """
    if not (asked := _RANGE.fullmatch(header)):
        return None
    start, last = int(asked[1]), min(int(asked[2] or whole.size), whole.size - 1)
    if start > last:
        return None
    headers = whole.headers | {"Content-Range": f"bytes {start}-{last}/{whole.size}"}
    return start, Reply(headers, whole.body, last + 1 - start, HTTPStatus.PARTIAL_CONTENT)


def _take_report(request: Any, access: str, address: str) -> Reply | None:
    given = dict(request.headers)
    size = int(given.get("CONTENT-LENGTH", 0))
    if not 0 < size <= reports.MOST_BYTES or "EXPECT" in given:
        return None
    with gevent.Timeout(settings().slow_seconds, Stalled):
        body = request.body.read(size)
    try:
        reports.take(access, body, address)
    except (Fault, ValidationError, RedisError, OSError):
        # Put the body back, so that Flask's view can read it and send the error.
        request.body.buf.write(body)
        return None
    return Reply({"Cache-Control": "no-store"}, b"", 0, HTTPStatus.NO_CONTENT)


def _reply_to(request: Any, path: re.Match[str]) -> Reply | None:
    if request.method != "GET":
        return None
    encodings = []
    for name, value in request.headers:
        if name.startswith(_NEEDS_FLASK):
            return None
        if name == "ACCEPT-ENCODING":
            encodings.append(value)
    try:
        return play.quick_reply(path[1], path[2], request.query, ",".join(encodings))
    except (Fault, OSError):
        return None


def _head(request: Any, reply: Reply) -> bytes:
    fields = {
        "Server": SERVER,
        "Date": _date(int(time.time())),
        "Connection": "close" if request.should_close() else "keep-alive",
        "Content-Length": reply.size,
        **reply.headers,
        **headers.for_path("/play/"),
    }
    lines = "".join([f"{name}: {value}\r\n" for name, value in fields.items()])
    status = f"HTTP/1.{request.version[1]} {reply.status.value} {reply.status.phrase}"
    return f"{status}\r\n{lines}\r\n".encode("latin-1")
