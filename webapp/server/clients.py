"""Client sockets that yield to other greenlets, and time out when the client stalls."""

import errno
import os
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any, Self
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import gevent
import gevent.socket
from flask import request
from werkzeug.exceptions import RequestTimeout

from reelq.settings import settings

_READ_TURN_BYTES = 2**16
_SEND_TURN_BYTES = 2**20
# The most unsent bytes that the kernel may queue for one client's socket. Without a limit, it
# queues megabytes for each paused download.
_MOST_UNSENT_BYTES = 2**18


draining = threading.Event()  # Set once this process has been told to stop.


def client_has_gone() -> bool:
    """Whether the current request's client has closed its connection. This never waits."""
    client = request.environ.get("gunicorn.socket")
    return isinstance(client, Client) and client.has_gone()


class Stalled(TimeoutError):
    def __init__(self) -> None:
        # With this errno, gunicorn closes the connection and logs no traceback.
        super().__init__(errno.ECONNRESET, "The client has stalled.")


class Client(gevent.socket.socket):
    """A socket that yields to the event loop before each read and between the parts of a reply.

    gevent switches greenlets only when a socket would block. A fast client's socket never does, so
    that client would starve the others.
    """

    # True while the connection waits for its next request. Reads then have no timeout of their own,
    # as gunicorn's `keepalive` setting limits the wait.
    is_idle = True

    @classmethod
    def taking_over(cls, accepted: socket.socket) -> Self:
        client = cls(accepted.family, accepted.type, fileno=accepted.detach())
        client.settimeout(settings().slow_seconds)
        with suppress(OSError):  # Only TCP has this option.
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MOST_UNSENT_BYTES)
        return client

    def recv(self, size: int, flags: int = 0) -> bytes:
        patience = None if self.is_idle else self.gettimeout()
        gevent.socket.wait_read(self.fileno(), patience, Stalled)
        self.is_idle = False
        return super().recv(min(size, _READ_TURN_BYTES), flags)

    def sendall(self, data: Any, flags: int = 0) -> None:
        """Send all of `data`. The timeout is per send, so a slow but steady reader gets it all."""
        left = memoryview(data)
        try:
            while left := left[self.send(left, flags) :]:
                self._wait_for_room()
        except TimeoutError:
            raise Stalled from None

    def sendfile(self, file: IO[bytes], offset: int, count: int) -> int:  # type: ignore[override]
        """Send part of a file with sendfile(2).

        gevent's own method would copy the file through Python, 8 kB at a time.
        """
        end = offset + count
        while True:
            with suppress(BlockingIOError):
                size = min(end - offset, _SEND_TURN_BYTES)
                if not (sent := os.sendfile(self.fileno(), file.fileno(), offset, size)):
                    raise OSError(errno.EIO, "The file is shorter than the Content-Length sent.")
                offset += sent
            if offset == end:
                return count
            self._wait_for_room()

    def _wait_for_room(self) -> None:
        gevent.socket.wait_write(self.fileno(), self.gettimeout(), Stalled)

    def has_gone(self) -> bool:
        patience = self.gettimeout()
        self.settimeout(0)
        try:
            return not super().recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        finally:
            self.settimeout(patience)

    def drop_if_idle(self) -> None:
        if self.is_idle:
            with suppress(OSError):
                self.shutdown(socket.SHUT_RD)


class _TimedBody:
    def __init__(self, body: IO[bytes]) -> None:
        self._body = body

    def read(self, size: int) -> bytes:
        """Read with a timeout that grows with `size`, as gunicorn waits for all `size` bytes."""
        seconds = settings().slow_seconds + size / settings().min_bytes_per_second
        try:
            with gevent.Timeout(seconds, RequestTimeout("The request's body arrived too slowly.")):
                return self._body.read(size)
        except TimeoutError:
            raise RequestTimeout("The request's body stopped arriving.") from None


def limit(app: WSGIApplication) -> WSGIApplication:
    def limited(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ.get("CONTENT_LENGTH") or environ.get("HTTP_TRANSFER_ENCODING"):
            environ["wsgi.input"] = _TimedBody(environ["wsgi.input"])
        return app(environ, start_response)

    return limited
