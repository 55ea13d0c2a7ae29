"""Answer a plain GET of a segment or a playlist without Flask, which would take most of its time.

Flask's view sends the same replies. It also gets all the rest: errors, ranges, conditions and HEAD.
"""

import re
import socket
import time
from functools import lru_cache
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
_NEEDS_FLASK = ("RANGE", "IF-", "CONTENT-LENGTH", "TRANSFER-ENCODING", "EXPECT")
_MORE_FOLLOWS = getattr(socket, "MSG_MORE", 0)  # On Linux, it saves the head its own packet.
_date = lru_cache(1)(http_date)


def answer(request: Any, client: Client) -> bool:
    """Takes gunicorn's request. False means that nothing was sent."""
    if not (reply := _reply_to(request)):
        return False
    head = _head(request, reply)
    if isinstance(reply.body, bytes):
        client.sendall(head + reply.body)
        return True
    with reply.body as file:
        client.sendall(head, _MORE_FOLLOWS if reply.size else 0)
        client.sendfile(file, 0, reply.size)
    return True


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
        return play.quick_reply(path[1], path[2], ",".join(encodings))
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
