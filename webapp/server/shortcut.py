"""Answer a plain GET of a segment, playlist or image without Flask, which would take most time.

Flask's view sends the same replies. It also gets all the rest: errors, conditions, HEAD and any
range but a simple one.
"""

import re
import socket
import time
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from gunicorn import SERVER
from werkzeug.http import http_date

from reelq.base.errors import Fault
from reelq.settings import settings
from webapp.playback import play
from webapp.playback.replies import Reply
from webapp.server import headers
from webapp.server.clients import Client

_PATH = re.compile(r"/play/([^/]+)/(.+)")
_RANGE = re.compile(r"bytes=(\d{1,15})-(\d{0,15})", re.ASCII)
_NEEDS_FLASK = ("IF-", "CONTENT-LENGTH", "TRANSFER-ENCODING", "EXPECT")
_MORE_FOLLOWS = getattr(socket, "MSG_MORE", 0)  # On Linux, it saves the head its own packet.
_date = lru_cache(1)(http_date)


def answer(request: Any, client: Client) -> bool:
    """Takes gunicorn's request. False means that nothing was sent."""
    if not (reply := _reply_to(request)):
        return False
    if isinstance(reply.body, bytes):  # Like Flask's view, this ignores a range of a playlist.
        client.sendall(_head(request, reply) + reply.body)
        return True
    with reply.body as file:
        ranges = ",".join(value for name, value in request.headers if name == "RANGE")
        if not (part := _part(reply, ranges) if ranges else (0, reply)):
            return False
        start, reply = part
        client.sendall(_head(request, reply), _MORE_FOLLOWS if reply.size else 0)
        client.sendfile(file, start, reply.size)
    return True


def _part(whole: Reply, header: str) -> tuple[int, Reply] | None:
    """Where a range starts, and its reply. None unless it is one range with a start in the file."""
    if not (asked := _RANGE.fullmatch(header)):
        return None
    start, last = int(asked[1]), min(int(asked[2] or whole.size), whole.size - 1)
    if start > last:
        return None
    headers = whole.headers | {"Content-Range": f"bytes {start}-{last}/{whole.size}"}
    return start, Reply(headers, whole.body, last + 1 - start, HTTPStatus.PARTIAL_CONTENT)


def _reply_to(request: Any) -> Reply | None:
    path = _PATH.fullmatch(request.path.removeprefix(settings().path_prefix))
    if request.method != "GET" or not path:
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
